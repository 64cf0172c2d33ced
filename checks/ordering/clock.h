#pragma once

#include <array>
#include <cstdint>

#include "absl/container/inlined_vector.h"
#include "absl/functional/function_ref.h"
#include "checks/ordering/shared.h"

namespace pallas_sim {

// One step of one core. Steps count from 1, and `core` is Core::index.
struct Stamp {
  int core = -1;
  int64_t step = 0;

  bool operator==(const Stamp&) const = default;
};

// A vector clock: how many steps of each core are known to come before this point of one core.
//
// A copy costs one pointer. The table behind it, and each block of that table, is shared until it
// changes, so that a join skips the cores that both sides have heard the same about.
class Clock {
 public:
  explicit Clock(int core = -1) : own_{.core = core} {}

  Stamp stamp() const { return own_; }
  int64_t Of(int core) const { return core == own_.core ? own_.step : InTable(core); }
  // To cover a step is to cover all that its core knew then.
  bool Covers(Stamp stamp) const {
    return stamp.core == own_.core || InTable(stamp.core) >= stamp.step;
  }

  void Tick() { ++own_.step; }
  void Raise(Stamp stamp);
  void Join(const Clock& other);

  // Visits the entries that `other` does not cover.
  void ForEachAheadOf(const Clock& other, absl::FunctionRef<void(Stamp)> visit) const;

 private:
  static constexpr unsigned kBlockSize = 32;
  struct Block : Shareable<Block> {
    std::array<int64_t, kBlockSize> steps{};
  };
  struct Table : Shareable<Table> {
    // Null stands for zeros.
    absl::InlinedVector<Shared<Block>, 3> blocks;
  };

  size_t block_count() const { return table_ == nullptr ? 0 : table_->blocks.size(); }
  Block* FindBlock(size_t i) const { return i < block_count() ? table_->blocks[i].get() : nullptr; }
  int64_t InTable(int core) const {
    const Block* block = FindBlock(static_cast<unsigned>(core) / kBlockSize);
    return block == nullptr ? 0 : block->steps[static_cast<unsigned>(core) % kBlockSize];
  }
  Shared<Block>& WritableSlot(size_t i);
  Block& WritableBlock(size_t i);
  void JoinBlock(size_t i, Block& theirs);

  // The table's own entry may lag behind this.
  Stamp own_;
  Shared<Table> table_;
};

}  // namespace pallas_sim
