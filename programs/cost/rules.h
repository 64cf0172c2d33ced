#pragma once

#include <cstdint>

#include "programs/cost/demand.h"

// The cost rules that the rows in programs/ops/ choose from. docs/timing-model.md explains them.
// Where programs/layout/ has cut an op into steps, its rule is asked only for its own arithmetic.
namespace pallas_sim::cost {

// The op leaves no instruction on the chip.
OpDefinition::Cost Free;
OpDefinition::Cost ScalarOp;
OpDefinition::Cost Branch;
OpDefinition::Cost StartDma;
OpDefinition::Cost Load;
OpDefinition::Cost Store;

// The op takes so many ALU ops and transcendental ops for each register, or so many scalar ops.
Demand Arithmetic(const ir::Op& op, const Context& context, double alu_ops, double special_ops);
template <int kAluOps, int kSpecialOps = 0>
Demand Alu(const ir::Op& op, const Context& context) {
  return Arithmetic(op, context, kAluOps, kSpecialOps);
}
OpDefinition::Cost Bitwise;
OpDefinition::Cost DivideIntegers;
OpDefinition::Cost DivideFloats;
OpDefinition::Cost CrossLane;
OpDefinition::Cost Extract;

// `batch` products of an m by k matrix and a k by n matrix.
struct ProductShape {
  int64_t batch = 1;
  int64_t m = 1;
  int64_t k = 1;
  int64_t n = 1;
  bool has_transposed_weights = false;
};

// The op's operands are the left matrices, the right ones and the accumulator.
Demand MatrixProduct(const ir::Op& op, const Context& context, const ProductShape& product);
// These three are the steps of a kernel that drives one MXU by hand.
OpDefinition::Cost PushWeights;
OpDefinition::Cost StreamRows;
OpDefinition::Cost PopSums;

}  // namespace pallas_sim::cost
