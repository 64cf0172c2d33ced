#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "absl/container/inlined_vector.h"
#include "sim/time.h"

namespace pallas_sim::traces {

// The chain of work and waits that kept a core from being any earlier, as a count for each of a
// launch's numbered steps. It is carried forward: a signal takes a copy of its sender's path, and
// the core that it wakes continues from that. So no history is kept, and memory stays flat.
//
// A copy costs a pointer, because paths share their past.
class Path {
 public:
  struct Entry {
    uint32_t step = 0;
    int64_t count = 0;
  };
  using Entries = absl::InlinedVector<Entry, 6>;

  explicit Path(Cycles origin) : origin_(origin) {}

  // When it begins.
  Cycles origin() const { return origin_; }
  void Append(Entries entries);
  // By step. Steps past its end have no count.
  std::vector<int64_t> Counts() const;

 private:
  struct Node;

  Cycles origin_;
  std::shared_ptr<const Node> last_;
};

}  // namespace pallas_sim::traces
