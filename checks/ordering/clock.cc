#include "checks/ordering/clock.h"

#include <algorithm>

namespace pallas_sim {

Shared<Clock::Block>& Clock::WritableSlot(size_t i) {
  if (table_ == nullptr) {
    table_ = new Table;
  } else if (table_->use_count() > 1) {
    table_ = new Table(*table_);
  }
  if (i >= table_->blocks.size()) table_->blocks.resize(i + 1);
  return table_->blocks[i];
}

Clock::Block& Clock::WritableBlock(size_t i) {
  Shared<Block>& block = WritableSlot(i);
  if (block == nullptr) {
    block = new Block;
  } else if (block->use_count() > 1) {
    block = new Block(*block);
  }
  return *block;
}

void Clock::Raise(Stamp stamp) {
  if (Covers(stamp)) return;
  WritableBlock(stamp.core / kBlockSize).steps[stamp.core % kBlockSize] = stamp.step;
}

void Clock::JoinBlock(size_t i, Block& theirs) {
  const Block* mine = FindBlock(i);
  // Sign bits, since these vectorise on every instruction set and 64-bit comparisons do not.
  int64_t they_lead = mine == nullptr ? -1 : 0;
  int64_t we_lead = 0;
  if (mine != nullptr) {
    for (unsigned k = 0; k < kBlockSize; ++k) {
      they_lead |= mine->steps[k] - theirs.steps[k];
      we_lead |= theirs.steps[k] - mine->steps[k];
    }
  }
  if (they_lead >= 0) return;
  if (we_lead >= 0) {
    WritableSlot(i) = &theirs;
    return;
  }
  Block& joined = WritableBlock(i);
  for (unsigned k = 0; k < kBlockSize; ++k) {
    joined.steps[k] = std::max(joined.steps[k], theirs.steps[k]);
  }
}

void Clock::Join(const Clock& other) {
  if (Covers(other.own_)) return;
  for (size_t i = 0; i < other.block_count(); ++i) {
    Block* theirs = other.FindBlock(i);
    if (theirs != nullptr && theirs != FindBlock(i)) JoinBlock(i, *theirs);
  }
  Raise(other.own_);
}

void Clock::ForEachAheadOf(const Clock& other, absl::FunctionRef<void(Stamp)> visit) const {
  if (other.Covers(own_)) return;
  visit(own_);
  for (size_t i = 0; i < block_count(); ++i) {
    const Block* mine = FindBlock(i);
    const Block* theirs = other.FindBlock(i);
    if (mine == nullptr || mine == theirs) continue;
    for (unsigned k = 0; k < kBlockSize; ++k) {
      if (mine->steps[k] <= (theirs == nullptr ? 0 : theirs->steps[k])) continue;
      const Stamp stamp{static_cast<int>(i * kBlockSize + k), mine->steps[k]};
      if (stamp.core != own_.core && !other.Covers(stamp)) visit(stamp);
    }
  }
}

}  // namespace pallas_sim
