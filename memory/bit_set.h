#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "absl/functional/function_ref.h"

namespace pallas_sim {

// A set of the numbers below a size, worked on by ranges. It takes no memory while it is empty or
// full, and looks at single bits only in the pages that are neither. Ranges are [begin, end).
class BitSet {
 public:
  BitSet(int64_t size, bool full) : size_(size), count_(full ? size : 0) {}

  bool empty() const { return count_ == 0; }
  void Assign(int64_t begin, int64_t end, bool member);
  bool Intersects(int64_t begin, int64_t end) const { return Find(begin, end, true) < end; }
  // Visits each longest range of members.
  void ForEachRange(int64_t begin, int64_t end,
                    absl::FunctionRef<void(int64_t, int64_t)> visit) const;

 private:
  bool is_uniform() const { return count_ == 0 || count_ == size_; }
  int64_t SizeOfPage(int64_t page) const;
  void AssignInPage(int64_t page, int64_t begin, int64_t end, bool member);
  // The first number that is, or is not, a member; `end` if there is none.
  int64_t Find(int64_t begin, int64_t end, bool member) const;

  int64_t size_;
  int64_t count_;
  // The members of each page, unless the set is uniform.
  std::vector<uint16_t> page_counts_;
  // Valid for the pages that are neither empty nor full.
  std::unique_ptr<uint64_t[]> words_;  // NOLINT(*-avoid-c-arrays)
};

}  // namespace pallas_sim
