#include "memory/bit_set.h"

#include <algorithm>
#include <bit>

namespace pallas_sim {
namespace {

constexpr uint64_t kAll = ~uint64_t{0};

}  // namespace

void BitSet::Assign(int64_t begin, int64_t end, bool member) {
  if (begin >= end || count_ == (member ? size_ : 0)) return;
  if (end - begin == size_) {
    count_ = member ? size_ : 0;
    words_.clear();
    return;
  }
  if (words_.empty()) words_.assign((size_ + 63) / 64, member ? 0 : kAll);
  const int64_t first = begin / 64;
  const int64_t last = (end - 1) / 64;
  const uint64_t wanted = member ? kAll : 0;
  int64_t flipped = 0;
  for (int64_t w = first; w <= last; ++w) {
    uint64_t flips = words_[w] ^ wanted;
    if (w == first) flips &= kAll << (begin % 64);
    if (w == last) flips &= kAll >> (63 - (end - 1) % 64);
    if (flips == 0) continue;
    flipped += flips == kAll ? 64 : std::popcount(flips);
    words_[w] ^= flips;
  }
  count_ += member ? flipped : -flipped;
  if (count_ == 0 || count_ == size_) words_.clear();
}

int64_t BitSet::Find(int64_t begin, int64_t end, bool member) const {
  if (words_.empty()) return (count_ != 0) == member ? begin : end;
  const uint64_t invert = member ? 0 : kAll;
  for (int64_t at = begin; at < end; at = (at / 64 + 1) * 64) {
    const uint64_t found = (words_[at / 64] ^ invert) >> (at % 64);
    if (found != 0) return std::min(at + std::countr_zero(found), end);
  }
  return end;
}

void BitSet::ForEachRange(int64_t begin, int64_t end,
                          absl::FunctionRef<void(int64_t, int64_t)> visit) const {
  for (int64_t at = Find(begin, end, true); at < end;) {
    const int64_t stop = Find(at, end, false);
    visit(at, stop);
    at = Find(stop, end, true);
  }
}

}  // namespace pallas_sim
