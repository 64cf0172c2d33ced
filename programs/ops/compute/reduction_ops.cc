// Reductions. An undefined element makes undefined just the results that it is part of.

#include <algorithm>
#include <array>
#include <cmath>
#include <vector>

#include "programs/launch/core_execution.h"
#include "programs/ops/compute/families.h"
#include "programs/ops/compute/reduction.h"
#include "programs/ops/compute/verify.h"

namespace pallas_sim::compute {
namespace {

using simd::LoadAt;
using simd::Reading;
using simd::StoreAt;

struct Reduction {
  void operator()(Frame& frame) const {
    const bool has_initial = operands.size() > 1;
    const Origin origin = OriginOf(frame, operands);
    const bool is_plain = reducer.fast() != nullptr && result.element_bytes() == simd::kLaneBytes &&
                          !frame[result.slot].is_scalar && !frame[operands[0].slot].is_scalar;
    if (is_plain && origin == kDefined) return ReduceInJob(frame);
    for (const Port& operand : operands) frame.Await(operand.slot);
    const HeldBytes input = LanesOf(frame, operands[0], reading);
    const HeldBytes initial = has_initial ? LanesOf(frame, operands[1], reading) : HeldBytes();
    SetLanes(frame, result, reading,
             [&](std::byte* output) { reducer.Run(frame, input.data, initial.data, output); });

    if (origin == kDefined) return;
    const HeldBytes flags = has_initial ? UndefinedFlagsOf(frame, operands[1]) : HeldBytes();
    SetUndefinedWhere(
        frame, result, origin,
        reach.Of(frame, UndefinedFlagsOf(frame, operands[0]).data, flags.data).data());
  }

  void ReduceInJob(Frame& frame) const {
    constexpr int64_t kLanesPerNanosecond = 4;
    std::byte* const output = frame.Allocate(result.slot);
    const PooledBytes scratch = frame.Scratch(reducer.fast()->scratch_bytes());
    const std::array bytes = {frame.BytesRead(operands[0].slot),
                              operands.size() > 1 ? frame.BytesRead(operands[1].slot) : HostBytes(),
                              HostBytes::Written(output, frame[result.slot].bytes),
                              HostBytes::Written(scratch.data(), reducer.fast()->scratch_bytes())};
    frame.execution().Compute(
        bytes, operands[0].elements / kLanesPerNanosecond,
        [this, input = bytes[0].begin, initial = bytes[1].begin, output, room = scratch.data()](
            ThreadPool& threads) { reducer.fast()->Run(input, initial, output, room, &threads); });
  }

  // The input, and perhaps the results' initial values.
  std::vector<Port> operands;
  Port result;
  Reading reading;
  LaneReducer reducer;
  UndefinedReach reach;
};

Shape ReducedShape(const Shape& shape, std::span<const int64_t> dimensions, bool keeps_rank) {
  Shape reduced;
  for (int64_t d = 0; d < std::ssize(shape); ++d) {
    const bool is_reduced = std::ranges::count(dimensions, d) != 0;
    if (keeps_rank || !is_reduced) reduced.push_back(is_reduced ? 1 : shape[d]);
  }
  return reduced;
}

void EmitReduction(const ir::Op& op, OpBuilder& builder, const Shape& dimensions, bool keeps_rank) {
  const ir::Type& input = op.Operand(0).type;
  RequireDimensions(op, dimensions, input);
  RequireResultShape(op, ReducedShape(input.shape, dimensions, keeps_rank));
  op.Require(op.Result().type.element == input.element, "one element type");
  const ReductionKind kind = ReductionKindOf(op, input.element);
  builder.AwaitsOperandsItself();
  builder.Emit(Reduction{.operands = PortsOf(builder, op.operands),
                         .result = Port(builder, op.Result()),
                         .reading = kind.reading,
                         .reducer = {builder, kind.combiner, input.shape, dimensions},
                         .reach = {builder, input.shape, dimensions}});
}

void MultiReduction(const ir::Op& op, OpBuilder& builder) {
  RequireValues(op, 2);
  op.Require(op.Operand(1).type == op.Result().type, "an accumulator of the result's type");
  EmitReduction(op, builder, op.Integers("reduction_dims"), /*keeps_rank=*/false);
}

void Reduce(const ir::Op& op, OpBuilder& builder) {
  RequireValues(op, 1);
  EmitReduction(op, builder, op.Integers("dimensions"), /*keeps_rank=*/true);
}

// Finds the first of the largest or the smallest elements of each line. A NaN beats every number.
void FindExtremes(AroundDimension around, float sign, const std::byte* lanes, std::byte* indices) {
  for (int64_t line = 0; line < around.lines(); ++line) {
    const int64_t first = around.IndexOf(line, 0);
    int32_t index = 0;
    float best = sign * LoadAt<float>(lanes, first);
    for (int32_t i = 1; i < around.length && !std::isnan(best); ++i) {
      const float value = sign * LoadAt<float>(lanes, first + i * around.inner);
      if (value <= best) continue;
      best = value;
      index = i;
    }
    StoreAt(indices, line, index);
  }
}

// Counts a mask's set elements or finds the first, and gives that to every element of the result.
struct MaskSummary {
  void operator()(Frame& frame) const {
    const Register& input = frame[mask.slot];
    const std::byte* end = input.data + mask.elements;
    const int64_t summary = finds_first ? std::find(input.data, end, std::byte{1}) - input.data
                                        : std::count(input.data, end, std::byte{1});
    SetValue(frame, result, [&](std::byte* output) {
      for (int64_t i = 0; i < result.elements; ++i) StoreAt<int32_t>(output, i, summary);
    });

    if (input.origin == kDefined) return;
    const int64_t decisive = finds_first ? std::min(summary + 1, mask.elements) : mask.elements;
    if (std::count(input.shadow, input.shadow + decisive, std::byte{0}) == decisive) return;
    SetWhollyUndefined(frame, result, input.origin);
  }

  Port mask;
  Port result;
  bool finds_first;
};

void ReduceIndex(const ir::Op& op, OpBuilder& builder) {
  RequireValues(op, 1);
  const ir::Type& type = op.Operand(0).type;
  const Shape axis = {DimensionOf(op, "axis", type)};
  RequireResultShape(op, ReducedShape(type.shape, axis, op.Flag("keeps_rank")));
  const std::string_view kind = op.Word("kind");
  if (kind == "find_first_set") {
    op.Require(type.element == ElementType::kI1 && op.Result().type.element == ElementType::kI32,
               "a mask, and a result of i32");
    if (op.Result().type.elements() != 1) op.NotSimulated("a search of several rows");
    return builder.Emit(
        MaskSummary{Port(builder, op.Operand(0)), Port(builder, op.Result()), true});
  }
  op.Require(IsFloat(type.element) && IsInteger(op.Result().type.element), "indices of floats");
  op.Require(kind == "arg_max" || kind == "arg_min", "the kind arg_max or arg_min");
  builder.Emit([input = Port(builder, op.Operand(0)), result = Port(builder, op.Result()),
                around = AroundDimension(type.shape, static_cast<int>(axis[0])),
                sign = kind == "arg_max" ? 1.0F : -1.0F,
                reach = UndefinedReach(builder, type.shape, axis)](Frame& frame) {
    SetLanes(frame, result, Reading::kUnsigned, [&](std::byte* indices) {
      FindExtremes(around, sign, LanesOf(frame, input, Reading::kFloat).data, indices);
    });
    const Origin origin = frame[input.slot].origin;
    if (origin == kDefined) return;
    SetUndefinedWhere(frame, result, origin,
                      reach.Of(frame, UndefinedFlagsOf(frame, input).data).data());
  });
}

void AllReduce(const ir::Op& op, OpBuilder& builder) {
  RequireValues(op, 1);
  const ir::Type& mask = op.Operand(0).type;
  if (mask.element != ElementType::kI1 || mask.rank() != 1) {
    op.NotSimulated("an operand other than a mask of one dimension");
  }
  const std::string_view kind = op.Word("kind");
  op.Require(kind == "sum" || kind == "find_first_set", "the kind sum or find_first_set");
  op.Require(op.Result().type.element == ElementType::kI32, "a result of i32");
  builder.Emit(
      MaskSummary{Port(builder, op.Operand(0)), Port(builder, op.Result()), kind != "sum"});
}

using enum Effect;
using enum Trait;
constexpr auto kReductionOps = std::to_array<OpDefinition>({
    {"vector.multi_reduction", kPure, MultiReduction, cost::CrossLane, kReduction},
    {"tpu.reduce", kPure, Reduce, cost::CrossLane, kReduction},
    {"tpu.reduce_index", kPure, ReduceIndex, cost::CrossLane, kReduction | kIndexReduction},
    {"tpu.all_reduce", kPure, AllReduce, cost::CrossLane},
});

}  // namespace

std::span<const OpDefinition> ReductionOps() { return kReductionOps; }

}  // namespace pallas_sim::compute
