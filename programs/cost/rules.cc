#include "programs/cost/rules.h"

#include <algorithm>

namespace pallas_sim::cost {
namespace {

// No core divides integers in one op.
constexpr double kScalarDivideOps = 8;
constexpr double kVectorDivideOps = 24;
constexpr double kSubcoreCrossLaneLatency = 8;

// The scalar unit does nothing else for `cycles`.
Demand Stall(Cycles cycles, const Context& context) {
  return OnUnit(Unit::kScalar, static_cast<double>(cycles * context.chip.tensor_core.scalar_slots),
                0);
}

double OnTensorCore(Cycles latency, const Context& context) {
  return context.core == CoreKind::kTensorCore ? static_cast<double>(latency)
                                               : kSubcoreCrossLaneLatency;
}

}  // namespace

Demand Free(const ir::Op&, const Context&) { return {}; }
Demand ScalarOp(const ir::Op&, const Context&) { return OnUnit(Unit::kScalar, 1, 1); }

// The bundles after a branch still run, and have room for other ops.
Demand Branch(const ir::Op&, const Context& context) {
  return OnUnit(Unit::kScalar, 1, static_cast<double>(1 + context.chip.overheads.branch));
}

Demand StartDma(const ir::Op&, const Context& context) {
  return Stall(context.chip.overheads.dma_issue, context);
}

Demand Arithmetic(const ir::Op&, const Context& context, double alu_ops, double special_ops) {
  if (context.registers == 0) {
    return OnUnit(Unit::kScalar, alu_ops + special_ops, alu_ops + special_ops);
  }
  const Chip::TensorCore& core = context.chip.tensor_core;
  // Each transcendental op is issued from an ALU's slot.
  Demand demand = OnUnit(Unit::kVector, context.registers * (alu_ops + special_ops),
                         alu_ops * static_cast<double>(core.alu_latency) +
                             special_ops * static_cast<double>(core.transcendental_latency));
  demand[Unit::kTranscendental] = context.registers * special_ops * core.transcendental_cycles;
  return demand;
}

Demand Bitwise(const ir::Op& op, const Context& context) {
  return context.registers == 0 ? ScalarOp(op, context)
                                : OnUnit(Unit::kVector, context.registers, 1);
}

Demand DivideIntegers(const ir::Op& op, const Context& context) {
  const ir::Value* divisor = &op.Operand(1);
  if (divisor->IsFrom(Trait::kBroadcast)) divisor = &divisor->definition->Operand(0);
  // Division by a constant is a shift, or a multiplication and a few corrections.
  if (divisor->IsFrom(Trait::kConstant)) return Arithmetic(op, context, 3, 0);
  return Arithmetic(op, context, context.registers > 0 ? kVectorDivideOps : kScalarDivideOps, 0);
}

// A division is a reciprocal, which ALUs refine, and a multiplication. A broadcast divisor needs
// only one reciprocal.
Demand DivideFloats(const ir::Op& op, const Context& context) {
  Demand demand = Arithmetic(op, context, 1, 1);
  if (context.registers == 0) return demand;
  const double refinement = context.chip.tensor_core.division_ops;
  const double reciprocals = std::min(context.last_operand_registers, context.registers);
  demand[Unit::kVector] = context.registers + reciprocals * (1 + refinement);
  demand[Unit::kTranscendental] *= reciprocals / context.registers;
  // About half of those ops depend on one another.
  demand.latency += refinement / 2 * static_cast<double>(context.chip.tensor_core.alu_latency);
  return demand;
}

Demand Load(const ir::Op&, const Context& context) {
  const Chip::TensorCore& core = context.chip.tensor_core;
  return context.registers == 0
             ? OnUnit(Unit::kScalar, 1, static_cast<double>(core.smem_latency))
             : OnUnit(Unit::kLoad, context.registers, static_cast<double>(core.load_latency));
}

Demand Store(const ir::Op& op, const Context& context) {
  return context.registers == 0 ? ScalarOp(op, context)
                                : OnUnit(Unit::kStore, context.registers, 1);
}

Demand CrossLane(const ir::Op&, const Context& context) {
  const Chip::TensorCore& core = context.chip.tensor_core;
  const double each = context.core == CoreKind::kTensorCore ? core.cross_lane_cycles : 1;
  return OnUnit(Unit::kCrossLane, context.registers * each,
                OnTensorCore(core.cross_lane_latency, context));
}

Demand Extract(const ir::Op& op, const Context& context) {
  if (op.Result().type.is_vector()) return {};
  return OnUnit(Unit::kScalar, 1,
                OnTensorCore(context.chip.tensor_core.vector_to_scalar_latency, context));
}

}  // namespace pallas_sim::cost
