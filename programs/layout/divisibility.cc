#include "programs/layout/divisibility.h"

#include <algorithm>
#include <bit>

namespace pallas_sim {
namespace {

constexpr int kAllBits = 32;

}  // namespace

Divisibility::Divisibility(const ir::Module& module, const ir::Op& function, const Shape& grid)
    : zero_bits_(module.values.size(), kAllBits), is_folded_(module.values.size()) {
  const ir::Block& body = function.Region(0);
  for (size_t d = 0; d < grid.size(); ++d) {
    if (grid[d] != 1) zero_bits_[body.arguments[d]->id] = 0;
  }
  ForEachOp(body, [&](const ir::Op& op) {
    if (op.Has(Trait::kFor)) return NoteLoopIndex(ForOp(op));
    if (op.results.size() == 1 && op.Result().type.is_scalar()) {
      zero_bits_[op.Result().id] = std::min(ZeroBitsOfResult(op), kAllBits);
      is_folded_[op.Result().id] =
          op.Has(Trait::kFolds) &&
          std::ranges::all_of(op.operands, [&](const ir::Value* v) { return IsFolded(*v); });
    }
  });
}

int Divisibility::ZeroBitsOfResult(const ir::Op& op) const {
  const auto of = [&](size_t operand) -> int { return zero_bits_[op.Operand(operand).id]; };
  if (const auto constant = ir::ConstantInteger(op.Result())) {
    return std::countr_zero<uint64_t>(*constant);
  }
  if (op.effect() == Effect::kLoad) return 0;
  if (op.Has(Trait::kIndexCast)) return of(0);
  if (op.Has(Trait::kMultiply)) return of(0) + of(1);
  if (op.Has(Trait::kAssumeMultiple)) {
    return std::max(of(0), std::countr_zero<uint64_t>(op.Integer("multiple")));
  }
  // Terms with equally many zeros may cancel.
  const bool is_sum = op.Has(Trait::kAdd | Trait::kSubtract);
  return is_sum && of(0) != of(1) ? std::min(of(0), of(1)) : kAllBits;
}

void Divisibility::NoteLoopIndex(const ForOp& loop) {
  // The compiler replaces a loop of one round with its body.
  if (ir::ConstantInteger(loop.lower) == 0 && ir::ConstantInteger(loop.upper) == 1) return;
  zero_bits_[loop.induction.id] = std::min(zero_bits_[loop.lower.id], zero_bits_[loop.step.id]);
}

}  // namespace pallas_sim
