#include "programs/schedule/step_demand.h"

#include <algorithm>
#include <cmath>

#include "programs/cost/rules.h"
#include "programs/ops/typed_ops.h"

namespace pallas_sim::schedule {
namespace {

using cost::Demand;
using cost::OnUnit;

// One unit transposes a square of so many rows.
constexpr double kRowsOfSquare = 128;

Demand OfWholeOp(const ir::Op& op, const Chip& chip, CoreKind core) {
  double registers = 0;
  for (const auto* values : {&op.operands, &op.results}) {
    for (const ir::Value* value : *values) {
      registers = std::max(registers, PlainRegisters(value->type, chip, core));
    }
  }
  return op.row->cost(op, {chip, core, registers, registers});
}

// A transpose goes a row at a time, so narrow types are no quicker unless the unit takes them
// packed.
Demand OfTranspose(const layout::Step& step, const Chip::TensorCore& core) {
  const int packing = 32 / std::clamp(BitsOf(step.op->Operand(0).type.element), 8, 32);
  const double each = core.transpose_cycles * (core.packed_arithmetic ? 1 : packing);
  const double square = std::min(step.count, kRowsOfSquare / core.sublanes / packing) * each;
  const double spread = step.count * each / core.cross_lane_units;
  return OnUnit(Unit::kCrossLane, step.count * each,
                static_cast<double>(core.transpose_latency) + std::max(0.0, square - spread));
}

double SlotsOfAccess(const layout::Step& step, const Chip::TensorCore& core) {
  const ir::Op& op = *step.op;
  const bool is_plain =
      !step.is_relayout && op.Has(Trait::kAlignedAccess) && LoadOrStoreOp(op).mask == nullptr;
  return step.count * (is_plain || op.Has(Trait::kConstant) ? 1 : core.shuffled_access_cycles);
}

}  // namespace

Demand DemandOf(const layout::Step& step, const layout::RegisterCode& code, const Chip& chip,
                CoreKind core) {
  using enum layout::Action;
  const ir::Op& op = *step.op;
  const double last_input = step.inputs.empty() ? 0 : code.steps[step.inputs.back().step].registers;
  const cost::Context context = {chip, core, step.count, last_input};
  if (step.count == 0) return {};
  switch (step.action) {
    case kNothing:
      return {};
    case kWholeOp:
      // What is left whole of a TensorCore's reduction only moves its result to the scalar unit.
      return op.Has(Trait::kReduction) && core == CoreKind::kTensorCore ? cost::Extract(op, context)
                                                                        : OfWholeOp(op, chip, core);
    case kCompute:
    case kMatmul:
      return op.row->cost(op, context);
    case kLoad:
      return cost::Load(op, {chip, core, SlotsOfAccess(step, chip.tensor_core)});
    case kStore:
      return cost::Store(op, {chip, core, SlotsOfAccess(step, chip.tensor_core)});
    case kAccumulate:
      return chip.matrix.accumulates ? Demand() : cost::Alu<1>(op, context);
    case kSplat:
    case kAlu:
    case kPack:
    case kShuffleSublanes:
      return cost::Alu<1>(op, context);
    // Each halving is a rotation and the reduction's own op.
    case kReduceSublanes:
      return cost::Arithmetic(op, context, 2 * std::log2(chip.tensor_core.sublanes), 0);
    case kShuffleLanes:
    case kReduceLanes:
      return cost::CrossLane(op, context);
    case kTranspose:
      return OfTranspose(step, chip.tensor_core);
  }
  return {};
}

double UnitsOf(Unit unit, const Chip& chip, CoreKind core) {
  const Chip::TensorCore& units = chip.tensor_core;
  if (unit == Unit::kScalar) return units.scalar_slots;
  if (core != CoreKind::kTensorCore) {
    return unit == Unit::kVector ? std::max(1, chip.sparse_core.vector_alus) : 1;
  }
  switch (unit) {
    case Unit::kVector:
      return units.vector_alus * units.slot_efficiency;
    case Unit::kLoad:
      return units.vector_loads * units.slot_efficiency;
    case Unit::kStore:
      return units.vector_stores * units.slot_efficiency;
    case Unit::kCrossLane:
      return units.cross_lane_units;
    case Unit::kMatrix:
      return units.mxus;
    default:
      return 1;
  }
}

double PlainRegisters(const ir::Type& type, const Chip& chip, CoreKind core) {
  if (!type.is_vector() || type.elements() == 0) return 0;
  const int bits = type.element == ElementType::kI1 ? 32 : BitsOf(type.element);
  if (core != CoreKind::kTensorCore) {
    return static_cast<double>(
        CeilDiv(type.elements() * bits, std::max(1, chip.sparse_core.lanes) * 32));
  }
  const layout::Target target(chip);
  return static_cast<double>(target.Registers(type.shape, target.Full(std::min(bits, 32))).count());
}

}  // namespace pallas_sim::schedule
