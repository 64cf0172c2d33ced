#include "memory/bit_set.h"

#include <algorithm>
#include <bit>

namespace pallas_sim {
namespace {

constexpr uint64_t kAll = ~uint64_t{0};
constexpr int64_t kPageWords = 32;
constexpr int64_t kPage = 64 * kPageWords;

}  // namespace

int64_t BitSet::SizeOfPage(int64_t page) const { return std::min(kPage, size_ - page * kPage); }

void BitSet::Assign(int64_t begin, int64_t end, bool member) {
  if (begin >= end || count_ == (member ? size_ : 0)) return;
  if (end - begin == size_) {
    count_ = member ? size_ : 0;
    return;
  }
  if (is_uniform()) {
    page_counts_.assign((size_ + kPage - 1) / kPage, member ? 0 : kPage);
    if (!member) page_counts_.back() = SizeOfPage(std::ssize(page_counts_) - 1);
  }
  for (int64_t page = begin / kPage; page * kPage < end; ++page) {
    const int64_t before = page_counts_[page];
    const int64_t size = SizeOfPage(page);
    if (before == (member ? size : 0)) continue;
    const int64_t from = std::max(begin, page * kPage);
    const int64_t to = std::min(end, page * kPage + size);
    if (to - from == size) {
      page_counts_[page] = member ? size : 0;
    } else {
      AssignInPage(page, from, to, member);
    }
    count_ += page_counts_[page] - before;
  }
}

void BitSet::AssignInPage(int64_t page, int64_t begin, int64_t end, bool member) {
  if (words_ == nullptr) {
    words_ = std::make_unique_for_overwrite<uint64_t[]>(  // NOLINT(*-avoid-c-arrays)
        page_counts_.size() * kPageWords);
  }
  const uint64_t wanted = member ? kAll : 0;
  if (page_counts_[page] == (member ? 0 : SizeOfPage(page))) {
    std::fill_n(&words_[page * kPageWords], kPageWords, ~wanted);
  }
  const int64_t first = begin / 64;
  const int64_t last = (end - 1) / 64;
  int64_t flipped = 0;
  for (int64_t w = first; w <= last; ++w) {
    uint64_t flips = words_[w] ^ wanted;
    if (w == first) flips &= kAll << (begin % 64);
    if (w == last) flips &= kAll >> (63 - (end - 1) % 64);
    if (flips == 0) continue;
    flipped += flips == kAll ? 64 : std::popcount(flips);
    words_[w] ^= flips;
  }
  page_counts_[page] += member ? flipped : -flipped;
}

int64_t BitSet::Find(int64_t begin, int64_t end, bool member) const {
  if (is_uniform()) return (count_ != 0) == member ? begin : end;
  const uint64_t invert = member ? 0 : kAll;
  for (int64_t at = begin; at < end;) {
    const int64_t page = at / kPage;
    const int64_t count = page_counts_[page];
    if (count == 0 || count == SizeOfPage(page)) {
      if ((count != 0) == member) return at;
      at = (page + 1) * kPage;
      continue;
    }
    const uint64_t found = (words_[at / 64] ^ invert) >> (at % 64);
    if (found != 0) return std::min(at + std::countr_zero(found), end);
    at = (at / 64 + 1) * 64;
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
