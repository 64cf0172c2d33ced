#include "programs/cost/rules.h"

#include <algorithm>
#include <cmath>

#include "programs/cost/layout.h"

namespace pallas_sim::cost {
namespace {

constexpr double kAluLatency = 2;
// No core divides integers in one op.
constexpr double kScalarDivideOps = 8;
constexpr double kVectorDivideOps = 24;
// Without packed arithmetic a 16-bit op unpacks both operands, works twice and packs again.
constexpr double kUnpackedOps = 3;
constexpr double kSubcoreCrossLaneLatency = 8;

// Whether the compiler works this scalar out. Python's `//` and `%` lower to many such ops.
bool IsFolded(const ir::Value& value, int depth = 4) {
  const ir::Op* op = value.definition;
  if (op == nullptr || depth == 0 || !value.type.is_scalar() || !op->Has(Trait::kFolds)) {
    return false;
  }
  return std::ranges::all_of(op->operands,
                             [&](const ir::Value* input) { return IsFolded(*input, depth - 1); });
}

double WidestRegisters(const ir::Op& op, const Context& context) {
  double most = 0;
  for (const ir::Value* value : op.operands)
    most = std::max(most, context.layouts.Registers(*value));
  for (const ir::Value* value : op.results)
    most = std::max(most, context.layouts.Registers(*value));
  return most;
}

void AddCrossLane(double registers, const Context& context, Demand& demand) {
  const Chip::TensorCore& core = context.chip.tensor_core;
  const bool tensor_core = context.core == CoreKind::kTensorCore;
  demand[Unit::kCrossLane] += registers * (tensor_core ? core.cross_lane_cycles : 1);
  demand.latency +=
      tensor_core ? static_cast<double>(core.cross_lane_latency) : kSubcoreCrossLaneLatency;
}

Demand OnUnit(Unit unit, double slots, double latency) {
  Demand demand;
  demand[unit] = slots;
  demand.latency = latency;
  return demand;
}

// The scalar unit does nothing else for `cycles`.
Demand Stall(Cycles cycles, const Context& context) {
  return OnUnit(Unit::kScalar, static_cast<double>(cycles * context.chip.tensor_core.scalar_slots),
                0);
}

// Moving whole registers is free. Anything else shifts each register of the result into place.
Demand Realign(const ir::Op& op, const Context& context, bool lanes_move, bool rows_move) {
  if (!lanes_move && !rows_move) return {};
  const double registers = context.layouts.Registers(op.Result());
  Demand demand = OnUnit(Unit::kVector, registers * (rows_move ? 2 : 1), kAluLatency);
  if (lanes_move) AddCrossLane(registers, context, demand);
  return demand;
}

// ALUs fold the registers together. What is left in one register is folded by a cross-lane unit
// along the lanes, and by rotations along the sublanes.
Demand Reduction(const ir::Op& op, const Context& context, double ops_per_step) {
  const ir::Type& source = op.Operand(0).type;
  const double packing = std::max(1, 32 / std::max(8, BitsOf(source.element)));
  const double registers = context.layouts.Registers(source) * packing;
  Demand demand = OnUnit(Unit::kVector, registers * ops_per_step, kAluLatency);
  const double left = std::min(
      registers, context.layouts.Registers(op.Result().type,
                                           {.column = context.layouts.Of(op.Result()).column}) *
                     packing);
  if (ReducesLanes(op)) {
    demand[Unit::kVector] -= left;
    AddCrossLane(left, context, demand);
  }
  if (NamesDimension(op, "reduction_dims", source.rank() - 2)) {
    const double steps = 2 * std::log2(context.chip.tensor_core.sublanes);
    demand[Unit::kVector] += steps * left;
    demand.latency += steps * kAluLatency;
  }
  return demand;
}

}  // namespace

Demand Free(const ir::Op&, const Context&) { return {}; }
Demand ScalarOp(const ir::Op&, const Context&) { return OnUnit(Unit::kScalar, 1, 1); }

Demand Branch(const ir::Op&, const Context& context) {
  return Stall(context.chip.overheads.branch, context);
}

Demand StartDma(const ir::Op&, const Context& context) {
  return Stall(context.chip.overheads.dma_issue, context);
}

Demand Arithmetic(const ir::Op& op, const Context& context, double alu_ops, double special_ops) {
  if (op.results.empty() || !op.Result().type.is_vector()) {
    const double ops = alu_ops + special_ops;
    return OnUnit(Unit::kScalar, ops, ops);
  }
  const Chip::TensorCore& core = context.chip.tensor_core;
  const int bits = BitsOf(op.Result().type.element);
  const bool unpacks = bits > 1 && bits < (core.packed_arithmetic ? 16 : 32);
  const double registers = WidestRegisters(op, context) * (unpacks ? 32 / bits : 1);
  Demand demand = OnUnit(Unit::kVector, registers * (alu_ops + (unpacks ? kUnpackedOps - 1 : 0)),
                         kAluLatency * alu_ops);
  // Each transcendental op is issued from an ALU's slot.
  demand[Unit::kVector] += registers * special_ops;
  demand[Unit::kTranscendental] = registers * special_ops * core.transcendental_cycles;
  demand.latency += special_ops * static_cast<double>(core.transcendental_latency);
  return demand;
}

// A bitwise op takes one slot for each register, whatever the register holds.
Demand Bitwise(const ir::Op& op, const Context& context) {
  const double registers = WidestRegisters(op, context);
  return registers == 0 ? ScalarOp(op, context) : OnUnit(Unit::kVector, registers, 1);
}

// One pack or unpack makes each register of the result; a conversion of 32-bit values is one op.
Demand Convert(const ir::Op& op, const Context& context) {
  if (!op.Result().type.is_vector()) return ScalarOp(op, context);
  const bool changes_kind =
      IsFloat(op.Operand(0).type.element) != IsFloat(op.Result().type.element);
  const double result = context.layouts.Registers(op.Result());
  const double source = context.layouts.Registers(op.Operand(0));
  double ops = std::max(result, source - result);
  if (changes_kind && source != result) ops += std::max(source, result);
  return OnUnit(Unit::kVector, ops, kAluLatency);
}

Demand DivideIntegers(const ir::Op& op, const Context& context) {
  const bool vector = op.Result().type.is_vector();
  const ir::Value* divisor = &op.Operand(1);
  if (divisor->IsFrom(Trait::kBroadcast)) divisor = &divisor->definition->Operand(0);
  // Division by a constant is a shift, or a multiplication and a few corrections.
  if (divisor->IsFrom(Trait::kConstant) || IsFolded(*divisor)) return Arithmetic(op, context, 3, 0);
  return Arithmetic(op, context, vector ? kVectorDivideOps : kScalarDivideOps, 0);
}

// A division is a reciprocal and a multiplication. A broadcast divisor needs only one reciprocal.
Demand DivideFloats(const ir::Op& op, const Context& context) {
  Demand demand = Arithmetic(op, context, 1, 1);
  if (op.Result().type.is_vector()) {
    demand[Unit::kTranscendental] *=
        context.layouts.Registers(op.Operand(1)) / std::max(1.0, WidestRegisters(op, context));
  }
  return demand;
}

// A subcore's indexed access, or a TensorCore's strided one, takes as long as a plain one.
Demand Load(const ir::Op& op, const Context& context) {
  const auto latency = static_cast<double>(context.chip.tensor_core.smem_latency);
  if (!op.Result().type.is_vector()) return OnUnit(Unit::kScalar, 1, latency);
  return OnUnit(Unit::kLoad, context.layouts.Registers(op.Result().type), kAluLatency);
}

Demand Store(const ir::Op& op, const Context& context) {
  for (const ir::Value* operand : op.operands) {
    if (operand->type.is_vector()) {
      return OnUnit(Unit::kStore, context.layouts.Registers(operand->type), 1);
    }
  }
  return ScalarOp(op, context);
}

Demand Broadcast(const ir::Op& op, const Context& context) {
  const ir::Value& source = op.Operand(0);
  const ir::Type& result = op.Result().type;
  Demand demand = OnUnit(Unit::kVector, 1, 1);
  if (!source.type.is_vector() || source.type.rank() == 0) return demand;
  const double registers = context.layouts.Registers(source);
  if (source.type.shape.back() == result.shape.back()) {
    demand[Unit::kVector] = registers;
  } else if (!context.layouts.Of(source).same_lanes) {
    AddCrossLane(registers, context, demand);
  }
  return demand;
}

Demand Reduce(const ir::Op& op, const Context& context) { return Reduction(op, context, 1); }

// Each step compares, and then selects both a value and an index.
Demand ReduceIndex(const ir::Op& op, const Context& context) { return Reduction(op, context, 3); }

Demand Transpose(const ir::Op& op, const Context& context) {
  const ir::Type& source = op.Operand(0).type;
  const Shape order = op.Integers("permutation");
  const int last = source.rank() - 1;
  Demand demand;
  if (last >= 1 && order[last] != last) {
    AddTranspose(source, context, demand);
  } else if (last >= 1 && order[last - 1] != last - 1) {
    // Sublanes move between registers, with a rotation and a selection for each halving.
    const double steps = 2 * std::log2(context.chip.tensor_core.sublanes);
    demand = OnUnit(Unit::kVector, steps * WidestRegisters(op, context), steps);
  }
  return demand;
}

Demand CrossLane(const ir::Op& op, const Context& context) {
  Demand demand;
  AddCrossLane(WidestRegisters(op, context), context, demand);
  return demand;
}

// A rotation or a gather along the lanes needs a cross-lane unit.
Demand Permute(const ir::Op& op, const Context& context) {
  const int last = op.Operand(0).type.rank() - 1;
  Demand demand = OnUnit(Unit::kVector, 2 * WidestRegisters(op, context), kAluLatency);
  if (NamesDimension(op, "dimension", last) || NamesDimension(op, "dimensions", last)) {
    demand[Unit::kVector] /= 2;
    AddCrossLane(WidestRegisters(op, context), context, demand);
  }
  return demand;
}

Demand Slice(const ir::Op& op, const Context& context) {
  // One element is on its way to the scalar unit, and pays there.
  if (op.Result().type.elements() == 1) return {};
  const Chip::TensorCore& core = context.chip.tensor_core;
  Shape offsets = op.Integers("offsets");
  const int rank = op.Operand(0).type.rank();
  offsets.resize(rank);
  return Realign(op, context, rank >= 1 && offsets[rank - 1] % core.lanes != 0,
                 rank >= 2 && offsets[rank - 2] % core.sublanes != 0);
}

Demand Concatenate(const ir::Op& op, const Context& context) {
  const Chip::TensorCore& core = context.chip.tensor_core;
  const int rank = op.Result().type.rank();
  const auto ragged = [&](int dim, int64_t tile) {
    return dim >= 0 && NamesDimension(op, "dimension", dim) &&
           std::ranges::any_of(op.operands, [&](const ir::Value* part) {
             return part->type.shape[dim] % tile != 0;
           });
  };
  return Realign(op, context, ragged(rank - 1, core.lanes), ragged(rank - 2, core.sublanes));
}

Demand Reshape(const ir::Op& op, const Context& context) {
  const ir::Value& source = op.Operand(0);
  const ir::Value& result = op.Result();
  if (context.core != CoreKind::kTensorCore || source.type.rank() == 0 || result.type.rank() == 0) {
    return {};
  }
  const int64_t from = source.type.shape.back();
  const int64_t to = result.type.shape.back();
  const int64_t lanes = context.chip.tensor_core.lanes;
  const double before = context.layouts.Registers(source);
  const double after = context.layouts.Registers(result);
  if (before == after && (from == to || from == 1 || to == 1)) return {};
  Demand demand = OnUnit(Unit::kVector, 2 * std::max(before, after), kAluLatency);
  if (from != to && (from % lanes != 0 || to % lanes != 0)) {
    AddCrossLane(std::max(before, after), context, demand);
  }
  return demand;
}

Demand Extract(const ir::Op& op, const Context& context) {
  if (op.Result().type.is_vector()) return {};
  const bool tensor_core = context.core == CoreKind::kTensorCore;
  return OnUnit(Unit::kScalar, 1,
                tensor_core ? static_cast<double>(context.chip.tensor_core.vector_to_scalar_latency)
                            : kSubcoreCrossLaneLatency);
}

Demand Iota(const ir::Op& op, const Context& context) {
  return OnUnit(Unit::kVector, context.layouts.Registers(op.Result()), 1);
}

void AddTranspose(const ir::Type& type, const Context& context, Demand& demand) {
  const Chip::TensorCore& core = context.chip.tensor_core;
  ir::Type turned = type;
  if (type.rank() >= 2) std::swap(turned.shape[type.rank() - 1], turned.shape[type.rank() - 2]);
  const double registers =
      std::max(context.layouts.Registers(type), context.layouts.Registers(turned));
  const bool unpacks = BitsOf(type.element) < 32 && !core.packed_arithmetic;
  AddCrossLane(registers * (unpacks ? 2 : 1), context, demand);
}

Demand DemandOf(const ir::Op& op, const Context& context) {
  if (op.results.size() == 1 && IsFolded(op.Result())) return {};
  return op.row->cost(op, context);
}

}  // namespace pallas_sim::cost
