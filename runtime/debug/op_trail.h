#pragma once

#include <cstdint>
#include <deque>
#include <memory>
#include <optional>
#include <vector>

#include "runtime/debug/cursor.h"

namespace pallas_sim::debug {

// One execution of an op, with its results and with what made its operands.
struct OpRecord {
  struct Operand {
    // Expired if that is too long ago, or if no op has made it, as with an index of the grid.
    std::weak_ptr<const OpRecord> maker;
    int result = 0;
    // A scalar and a ref are kept here, and a vector only by its maker.
    std::optional<ValueCopy> scalar;
    std::optional<DetachedRef> ref;
  };

  const SteppedOp* op = nullptr;
  int64_t moment = 0;
  // How many accesses there have been, its own included.
  int64_t accesses = 0;
  std::vector<Operand> operands;
  std::vector<ValueCopy> results;
};

// The latest ops of one core, as far as they fit into a fixed amount of memory.
class OpTrail {
 public:
  std::shared_ptr<const OpRecord> Add(Frame& frame, const SteppedOp& op, const Cursor& cursor,
                                      const Progress& progress);
  void Move(Slot source, Slot target) {
    Holder moved = holders_[source];
    holders_[target] = std::move(moved);
  }
  OpRecord::Operand OperandIn(Frame& frame, const ValueReader& reader, const Cursor& cursor);

 private:
  struct Holder {
    std::weak_ptr<const OpRecord> maker;
    int result = 0;
    // A small value stays known for as long as its slot holds it, however long a loop runs.
    std::shared_ptr<const OpRecord> kept;
  };

  absl::flat_hash_map<Slot, Holder> holders_;
  // Each with its size.
  std::deque<std::pair<std::shared_ptr<const OpRecord>, size_t>> latest_;
  size_t bytes_ = 0;
};

DetachedRef Detach(const View& view, const Cursor& cursor);

}  // namespace pallas_sim::debug
