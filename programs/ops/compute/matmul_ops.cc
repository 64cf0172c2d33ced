// tpu.matmul: a general dot product, added to an accumulator.

#include <algorithm>
#include <array>
#include <cstring>

#include "programs/launch/core_execution.h"
#include "programs/ops/compute/families.h"
#include "programs/ops/compute/matmul_sides.h"
#include "programs/ops/compute/product.h"
#include "programs/ops/compute/verify.h"

namespace pallas_sim::compute {
namespace {

using simd::StridedCopy;

Shape Joined(std::initializer_list<Shape> parts) {
  Shape joined;
  for (const Shape& part : parts) joined.insert(joined.end(), part.begin(), part.end());
  return joined;
}

Shape SizesOf(const ir::Type& type, const Shape& dimensions) {
  Shape sizes;
  for (const int64_t d : dimensions) sizes.push_back(type.shape[d]);
  return sizes;
}

struct Matmul {
  void operator()(Frame& frame) const {
    const Origin origin = OriginOf(frame, operands);
    if (is_plain && origin == kDefined) return MultiplyInJob(frame);
    for (const Port& operand : operands) frame.Await(operand.slot);
    const simd::Reading reading = SumReadingOf(gemm.spec());
    const HeldBytes lhs = InOrder(frame, 0, {frame[operands[0].slot].data});
    const HeldBytes rhs = InOrder(frame, 1, {frame[operands[1].slot].data});
    const HeldBytes addend = starts_at_zero ? HeldBytes() : LanesOf(frame, operands[2], reading);
    SetLanes(frame, result, reading, [&](std::byte* output) {
      Multiply(frame, gemm, {lhs.data, rhs.data, addend.data, output}, result.reference);
    });

    if (origin == kDefined) return;
    const PooledBytes flags = frame.Scratch(result.elements * simd::kLaneBytes);
    simd::Convert({}, UndefinedFlagsOf(frame, operands[2]).data, flags.data(), result.elements);
    FlagUndefinedProducts(gemm.spec(), InOrder(frame, 0, ShadowOf(frame, operands[0])).data,
                          InOrder(frame, 1, ShadowOf(frame, operands[1])).data, flags.data());
    SetUndefinedWhere(frame, result, origin, flags.data());
  }

  void MultiplyInJob(Frame& frame) const {
    constexpr int64_t kProductsPerNanosecond = 100;
    const simd::Gemm::Arrays arrays = {frame[operands[0].slot].data, frame[operands[1].slot].data,
                                       starts_at_zero ? nullptr : frame[operands[2].slot].data,
                                       frame.Allocate(result.slot)};
    const size_t scratch_bytes = gemm.ScratchBytes(frame.threads());
    const PooledBytes scratch = frame.Scratch(scratch_bytes);
    const std::array bytes = {frame.BytesRead(operands[0].slot), frame.BytesRead(operands[1].slot),
                              frame.BytesRead(operands[2].slot),
                              HostBytes::Written(arrays.output, frame[result.slot].bytes),
                              HostBytes::Written(scratch.data(), scratch_bytes)};
    frame.execution().Compute(bytes, result.elements * gemm.spec().depth / kProductsPerNanosecond,
                              [this, arrays, room = scratch.data()](ThreadPool& threads) {
                                gemm.Run(arrays, room, threads);
                              });
  }

  HeldBytes InOrder(Frame& frame, size_t side, HeldBytes data) const {
    return Rearranged(frame, orders[side], std::move(data), frame[operands[side].slot].bytes);
  }

  std::vector<Port> operands;
  Port result;
  std::array<StridedCopy, 2> orders;
  simd::Gemm gemm;
  bool starts_at_zero;
  // Nothing has to be rearranged or converted before the product, or after.
  bool is_plain;
};

StridedCopy InOrderOf(const ir::Op& op, const ir::Type& type, std::initializer_list<Shape> parts) {
  const Shape order = Joined(parts);
  RequireDimensions(op, order, type);
  op.Require(type.is_vector() && std::ssize(order) == type.rank(), "a role for each dimension");
  return StridedCopy::Permutation(ValueBytesOf(type.element), type.shape, order);
}

void CompileMatmul(const ir::Op& op, OpBuilder& builder) {
  RequireValues(op, 3);
  const ir::Type& lhs = op.Operand(0).type;
  const ir::Type& rhs = op.Operand(1).type;
  const auto [left, right] = SidesOf(op);
  const StridedCopy lhs_order = InOrderOf(op, lhs, {left.batch, left.free, left.contracted});
  const StridedCopy plain = InOrderOf(op, rhs, {right.batch, right.contracted, right.free});
  const StridedCopy transposed = InOrderOf(op, rhs, {right.batch, right.free, right.contracted});
  const Shape batches = SizesOf(lhs, left.batch);
  const Shape depths = SizesOf(lhs, left.contracted);
  op.Require(batches == SizesOf(rhs, right.batch) && depths == SizesOf(rhs, right.contracted),
             "operands that agree in their batch and contracted dimensions");
  RequireResultShape(op, Joined({batches, SizesOf(lhs, left.free), SizesOf(rhs, right.free)}));
  op.Require(op.Operand(2).type == op.Result().type, "an accumulator of the result's type");

  simd::GemmSpec spec =
      TypedProduct(op, builder, lhs.element, rhs.element, op.Result().type.element);
  spec.batches = ElementCount(batches);
  spec.rows = ElementCount(SizesOf(lhs, left.free));
  spec.columns = ElementCount(SizesOf(rhs, right.free));
  spec.depth = ElementCount(depths);
  spec.rhs_transposed = transposed.is_plain_copy();
  const StridedCopy& rhs_order = spec.rhs_transposed ? transposed : plain;
  const bool reference = builder.options().reference;
  builder.AwaitsOperandsItself();
  builder.Emit(Matmul{
      .operands = PortsOf(builder, op.operands),
      .result = Port(builder, op.Result()),
      .orders = {lhs_order.ElementByElement(reference), rhs_order.ElementByElement(reference)},
      .gemm = simd::Gemm(spec),
      .starts_at_zero = IsConstantZero(op.Operand(2)),
      .is_plain = !reference && lhs_order.is_plain_copy() && rhs_order.is_plain_copy() &&
                  op.Result().type.is_vector() &&
                  ValueBytesOf(op.Result().type.element) == simd::kLaneBytes});
}

cost::Demand MatmulCost(const ir::Op& op, const cost::Context& context) {
  const ir::Type& lhs = op.Operand(0).type;
  const ir::Value& rhs = op.Operand(1);
  const auto [left, right] = SidesOf(op);
  const bool ends_in_depth = std::ranges::count(right.contracted, rhs.type.rank() - 1) > 0;
  return cost::MatrixProduct(op, context,
                             {.batch = ElementCount(SizesOf(lhs, left.batch)),
                              .m = ElementCount(SizesOf(lhs, left.free)),
                              .k = ElementCount(SizesOf(lhs, left.contracted)),
                              .n = ElementCount(SizesOf(rhs.type, right.free)),
                              .has_transposed_weights = ends_in_depth != IsTransposedByMxu(rhs)});
}

using enum Effect;
using enum Trait;
constexpr auto kMatmulOps = std::to_array<OpDefinition>({
    {"tpu.matmul", kPure, CompileMatmul, MatmulCost, kMatrixProduct | kMatmul},
});

}  // namespace

std::array<Side, 2> SidesOf(const ir::Op& op) {
  const ir::Attribute* numbers = op.Find("dimension_numbers");
  if (numbers == nullptr) {
    const int64_t lhs = op.Flag("transpose_lhs") ? 0 : 1;
    const int64_t rhs = op.Flag("transpose_rhs") ? 1 : 0;
    return {Side{{}, {1 - lhs}, {lhs}}, Side{{}, {1 - rhs}, {rhs}}};
  }
  op.Require(numbers->items.size() == 7, "seven lists of dimensions");
  const auto list = [&](size_t index) { return IntegersOf(op, numbers->items[index]); };
  const Side lhs = {.batch = list(5), .free = list(2), .contracted = list(0)};
  const Side rhs = {.batch = list(6), .free = list(3), .contracted = list(1)};
  Shape usual_order;
  for (const int64_t d : Joined({lhs.batch, lhs.free}))
    usual_order.insert(usual_order.end(), {0, d});
  for (const int64_t d : rhs.free) usual_order.insert(usual_order.end(), {1, d});
  if (list(4) != usual_order) op.NotSimulated("a transposed result");
  return {lhs, rhs};
}

bool IsTransposedByMxu(const ir::Value& weights) {
  return weights.IsFrom(Trait::kTranspose) && weights.uses == 1 &&
         weights.definition->Integers("permutation") == Shape{1, 0};
}

std::span<const OpDefinition> MatmulOps() { return kMatmulOps; }

}  // namespace pallas_sim::compute
