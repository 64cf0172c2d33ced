#include "programs/compile/divisibility.h"

#include <algorithm>
#include <bit>

#include "programs/compile/kernel_context.h"

namespace pallas_sim {
namespace {

constexpr int kAllBits = 32;

}  // namespace

Divisibility::Divisibility(const ir::Module& module, const ir::Op& function, const Shape& grid)
    : zero_bits_(module.values.size(), kAllBits) {
  const ir::Block& body = function.Region(0);
  for (size_t d = 0; d < grid.size(); ++d) {
    if (grid[d] != 1) zero_bits_[body.arguments[d]->id] = 0;
  }
  ForEachOp(body, [&](const ir::Op& op) {
    if (op.name == "scf.for") return NoteLoopIndex(op);
    if (op.results.size() == 1 && op.Result().type.is_scalar()) {
      zero_bits_[op.Result().id] = std::min(ZeroBitsOfResult(op), kAllBits);
    }
  });
}

int Divisibility::ZeroBitsOfResult(const ir::Op& op) const {
  const auto of = [&](size_t operand) -> int { return zero_bits_[op.Operand(operand).id]; };
  if (const auto constant = ir::ConstantInteger(op.Result())) {
    return std::countr_zero<uint64_t>(*constant);
  }
  if (op.name == "memref.load") return 0;
  if (op.name == "arith.index_cast") return of(0);
  if (op.name == "arith.muli") return of(0) + of(1);
  if (op.name == "tpu.assume_multiple") {
    return std::max(of(0), std::countr_zero<uint64_t>(op.Integer("multiple")));
  }
  // Terms with equally many zeros may cancel.
  const bool is_sum = op.name == "arith.addi" || op.name == "arith.subi";
  return is_sum && of(0) != of(1) ? std::min(of(0), of(1)) : kAllBits;
}

void Divisibility::NoteLoopIndex(const ir::Op& loop) {
  // The compiler replaces a loop of one round with its body.
  if (ir::ConstantInteger(loop.Operand(0)) == 0 && ir::ConstantInteger(loop.Operand(1)) == 1)
    return;
  zero_bits_[loop.Region(0).arguments[0]->id] =
      std::min(zero_bits_[loop.Operand(0).id], zero_bits_[loop.Operand(2).id]);
}

}  // namespace pallas_sim
