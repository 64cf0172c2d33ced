#include "programs/compile/block_pieces.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "programs/cost/block_cost.h"

namespace pallas_sim {
namespace {

// Deals out `total` in proportion to weights that come one at a time, with no cycle lost to
// rounding.
class Dealer {
 public:
  Dealer(Cycles total, Cycles all_weights) : total_(total), all_weights_(all_weights) {}

  Cycles Deal(Cycles weight) {
    weights_ += weight;
    const double share = static_cast<double>(weights_) / static_cast<double>(all_weights_);
    const Cycles due = std::llround(share * static_cast<double>(total_));
    return due - std::exchange(dealt_, due);
  }

 private:
  Cycles total_;
  Cycles all_weights_;
  Cycles weights_ = 0;
  Cycles dealt_ = 0;
};

}  // namespace

void ChargeBlock(std::span<const BlockPiece> pieces, const Chip& chip, CoreKind core) {
  const auto* const first = pieces.front().ops.data();
  const Work whole =
      CostOfBlock({first, pieces.back().ops.data() + pieces.back().ops.size()}, chip, core);
  Cycles apart = 0;
  for (const BlockPiece& piece : pieces) {
    if (pieces.size() > 1) *piece.work = CostOfBlock(piece.ops, chip, core);
    apart += piece.work->cycles;
  }
  if (apart == 0 || whole.cycles == 0) {
    for (const BlockPiece& piece : pieces) *piece.work = {};
    *pieces.back().work = whole;
    return;
  }
  Dealer dealer(whole.cycles, apart);
  for (const BlockPiece& piece : pieces) {
    Work& work = *piece.work;
    work.cycles = 0;
    for (Work::Line& line : work.lines) work.cycles += line.cycles = dealer.Deal(line.cycles);
    const double share = static_cast<double>(work.cycles) / static_cast<double>(whole.cycles);
    for (size_t unit = 0; unit < kUnitCount; ++unit) work.busy[unit] = whole.busy[unit] * share;
    work.useful_matrix_cycles = whole.useful_matrix_cycles * share;
  }
}

void TimeAccesses(std::span<const BlockPiece> pieces, AccessTimes& times) {
  const auto is_ref = [](const ir::Value* value) { return value->type.is_memref(); };
  for (const BlockPiece& piece : pieces) {
    // The lines are in the order of their first ops.
    auto line = piece.work->lines.begin();
    Cycles offset = 0;
    for (const ir::Op* op : piece.ops) {
      if (offset > 0 && std::ranges::any_of(op->operands, is_ref)) {
        times.offsets.try_emplace(op->site, offset);
      }
      if (line != piece.work->lines.end() && line->site == op->site) offset += line++->cycles;
    }
  }
}

}  // namespace pallas_sim
