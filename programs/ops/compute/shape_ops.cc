// Ops that rearrange whole elements.

#include <algorithm>
#include <array>
#include <cstring>
#include <vector>

#include "programs/launch/core_execution.h"
#include "programs/ops/compute/families.h"
#include "programs/ops/compute/movement.h"
#include "programs/ops/compute/values.h"
#include "programs/ops/compute/verify.h"

namespace pallas_sim::compute {
namespace {

using simd::StridedCopy;

// Verifies an op with one operand, whose element type the result keeps.
const ir::Type& SoleSourceOf(const ir::Op& op) {
  RequireValues(op, 1);
  op.Require(op.Operand(0).type.element == op.Result().type.element, "one element type");
  return op.Operand(0).type;
}

int64_t Modulo(int64_t value, int64_t divisor) { return (value % divisor + divisor) % divisor; }

void Reshape(const ir::Op& op, OpBuilder& builder) {
  SoleSourceOf(op);
  EmitAlias(op, builder);
}

void Broadcast(const ir::Op& op, OpBuilder& builder) {
  const ir::Type& source = SoleSourceOf(op);
  const ir::Type& result = op.Result().type;
  op.Require(result.is_vector() && source.rank() <= result.rank(), "a vector of no lower rank");
  Shape strides = StridesOf(source.shape);
  const int added = result.rank() - source.rank();
  for (int d = 0; d < source.rank(); ++d) {
    op.Require(source.shape[d] == 1 || source.shape[d] == result.shape[added + d],
               "each dimension to be 1 or the result's");
    if (source.shape[d] == 1) strides[d] = 0;
  }
  strides.insert(strides.begin(), added, 0);
  OfferRepetition(builder, result.shape, strides);
  if (IsConstantZero(op.Result()) && EmitSharedZeros(op, builder)) return;
  EmitCopy(op, builder, StridedCopy(ValueBytesOf(source.element), result.shape, strides));
}

// Takes the element or the subarray at a position in the leading dimensions.
void Extract(const ir::Op& op, OpBuilder& builder) {
  if (op.operands.size() > 1) op.NotSimulated("a position that is not constant");
  const ir::Type& source = SoleSourceOf(op);
  const Shape position = op.Integers("static_position");
  op.Require(std::ssize(position) <= source.rank(), "no more indices than dimensions");
  RequireResultShape(op, std::span(source.shape).subspan(position.size()));
  const Shape strides = StridesOf(source.shape);
  int64_t offset = 0;
  for (size_t d = 0; d < position.size(); ++d) {
    op.Require(position[d] >= 0 && position[d] < source.shape[d], "a position within the vector");
    offset += position[d] * strides[d];
  }
  const Shape& shape = op.Result().type.shape;
  EmitCopy(op, builder, StridedCopy(ValueBytesOf(source.element), shape, StridesOf(shape)), offset);
}

void ExtractSlice(const ir::Op& op, OpBuilder& builder) {
  const ir::Type& source = SoleSourceOf(op);
  const Shape offsets = op.Integers("offsets");
  const Shape sizes = op.Integers("sizes");
  op.Require(offsets.size() == sizes.size() && std::ssize(sizes) <= source.rank(),
             "an offset for each size, and no more than dimensions");
  op.Require(op.Integers("strides") == Shape(sizes.size(), 1), "strides of 1");
  const Shape strides = StridesOf(source.shape);
  Shape shape = source.shape;
  int64_t offset = 0;
  for (size_t d = 0; d < sizes.size(); ++d) {
    op.Require(offsets[d] >= 0 && sizes[d] > 0 && sizes[d] <= shape[d] - offsets[d],
               "a slice within the vector");
    shape[d] = sizes[d];
    offset += offsets[d] * strides[d];
  }
  RequireResultShape(op, shape);
  EmitCopy(op, builder, StridedCopy(ValueBytesOf(source.element), shape, strides), offset);
}

void Transpose(const ir::Op& op, OpBuilder& builder) {
  const ir::Type& source = SoleSourceOf(op);
  const Shape order = op.Integers("permutation");
  RequireDimensions(op, order, source);
  op.Require(std::ssize(order) == source.rank(), "a permutation of all dimensions");
  Shape shape;
  for (const int64_t d : order) shape.push_back(source.shape[d]);
  RequireResultShape(op, shape);
  EmitCopy(op, builder,
           StridedCopy::Permutation(ValueBytesOf(source.element), source.shape, order));
}

void Concatenate(const ir::Op& op, OpBuilder& builder) {
  RequireVectorsOfOneType(op, op.operands.size());
  const ir::Type& result = op.Result().type;
  const int dimension = DimensionOf(op, "dimension", result);
  const int element_bytes = ValueBytesOf(result.element);
  const Shape strides = StridesOf(result.shape);
  std::vector<std::pair<StridedCopy, int64_t>> parts;
  int64_t length = 0;
  for (const ir::Value* operand : op.operands) {
    const Shape& shape = operand->type.shape;
    Shape stretched = shape;
    if (dimension < std::ssize(shape)) stretched[dimension] = result.shape[dimension];
    op.Require(stretched == result.shape, "shapes that differ in that dimension alone");
    parts.emplace_back(StridedCopy(element_bytes, shape, StridesOf(shape), strides),
                       length * strides[dimension] * element_bytes);
    length += shape[dimension];
  }
  op.Require(length == result.shape[dimension], "operands that add up to the result");
  if (std::ranges::count(op.operands, op.operands[0]) == std::ssize(op.operands)) {
    Shape shape = op.Operand(0).type.shape;
    Shape steps = StridesOf(shape);
    shape.insert(shape.begin() + dimension, std::ssize(op.operands));
    steps.insert(steps.begin() + dimension, 0);
    OfferRepetition(builder, shape, steps);
  }
  EmitMovement(builder, op.Result(), op.operands, {},
               [parts = std::move(parts)](Frame&, Sources sources, std::byte* target) {
                 for (size_t i = 0; i < parts.size(); ++i) {
                   parts[i].first.Run(sources[i], target + parts[i].second);
                 }
               });
}

// Element i moves to i + amount, and further by `stride` for each step along `stride_dimension`.
struct Rotation {
  void operator()(Frame& frame, Sources sources, std::byte* target) const {
    const int64_t slice_bytes = along.inner * element_bytes;
    // The elements of a run share their shift.
    const int64_t run = std::min(along.inner, across.inner);
    for (int64_t line = 0; line < along.lines(); line += run) {
      const int64_t first = along.IndexOf(line, 0);
      const int64_t step = first / across.inner % across.length;
      const int64_t shift = Modulo(frame.Integer(amount) + stride * step, along.length);
      const std::byte* from = sources[0] + first * element_bytes;
      std::byte* to = target + first * element_bytes;
      if (run == along.inner) {
        std::memcpy(to + shift * slice_bytes, from, (along.length - shift) * slice_bytes);
        std::memcpy(to, from + (along.length - shift) * slice_bytes, shift * slice_bytes);
        continue;
      }
      for (int64_t i = 0; i < along.length; ++i) {
        std::memcpy(to + (i + shift) % along.length * slice_bytes, from + i * slice_bytes,
                    run * element_bytes);
      }
    }
  }

  Slot amount;
  int element_bytes;
  AroundDimension along;
  AroundDimension across;
  int64_t stride;
};

void Rotate(const ir::Op& op, OpBuilder& builder) {
  RequireValues(op, 2);
  RequireScalarI32(op, op.Operand(1));
  const ir::Type& type = op.Result().type;
  op.Require(op.Operand(0).type == type, "a result of the operand's type");
  const int dimension = DimensionOf(op, "dimension", type);
  const bool strided = op.Find("stride") != nullptr;
  const int across = strided ? DimensionOf(op, "stride_dimension", type) : dimension;
  op.Require(!strided || across != dimension, "a stride along another dimension");
  const std::span operands(op.operands);
  EmitMovement(builder, op.Result(), operands.first(1), operands.subspan(1),
               Rotation{.amount = builder.SlotOf(op.Operand(1)),
                        .element_bytes = ValueBytesOf(type.element),
                        .along = {type.shape, dimension},
                        .across = {type.shape, across},
                        .stride = op.IntegerOr("stride", 0) % type.shape[dimension]});
}

// Like NumPy's take_along_axis, with indices that wrap around.
struct Gathering {
  void operator()(Frame& frame, Sources sources, std::byte* target) const {
    const HeldBytes lanes = LanesOf(frame, indices, simd::Reading::kSigned);
    simd::WithWord(element_bytes, [&]<typename T>(T) {
      int64_t at = 0;
      for (int64_t outer = 0; outer < to.outer; ++outer) {
        for (int64_t position = 0; position < to.length; ++position) {
          for (int64_t inner = 0; inner < to.inner; ++inner, ++at) {
            int64_t index = simd::LoadAt<int32_t>(lanes.data, at);
            if (index < 0 || index >= length) index = Modulo(index, length);
            const int64_t from = (outer * length + index) * to.inner + inner;
            simd::StoreAt(target, at, simd::LoadAt<T>(sources[0], from));
          }
        }
      }
    });
  }

  Port indices;
  int element_bytes;
  AroundDimension to;
  int64_t length;
};

// JAX promises a fill value or nothing for an index out of range, so what it gives is undefined.
struct WrappedLanes {
  void operator()(Frame& frame) const {
    const HeldBytes lanes = LanesOf(frame, indices, simd::Reading::kSigned);
    const auto index_at = [&](int64_t i) { return simd::LoadAt<uint32_t>(lanes.data, i); };
    uint32_t largest = 0;
    for (int64_t i = 0; i < indices.elements; ++i) largest = std::max(largest, index_at(i));
    if (largest < length) return;
    const Origin origin =
        frame.execution().memory().OriginOf({UndefinedCause::kWrappedIndex, site});
    if (origin == kDefined) return;
    const HeldBytes old = ShadowOf(frame, result);
    SetShadow(frame, result, std::max(origin, frame[result.slot].origin), [&](std::byte* shadow) {
      std::memcpy(shadow, old.data, frame[result.slot].bytes);
      for (int64_t i = 0; i < indices.elements; ++i) {
        if (index_at(i) < length) continue;
        simd::SetBitsAt(shadow, result.element_bytes(), i, simd::AllBitsOf(result.type));
      }
    });
  }

  Port indices;
  Port result;
  int64_t length;
  const Site* site;
};

void Gather(const ir::Op& op, OpBuilder& builder) {
  RequireValues(op, 2);
  const ir::Type& source = op.Operand(0).type;
  const ir::Type& indices = op.Operand(1).type;
  const Shape dimensions = op.Integers("dimensions");
  RequireDimensions(op, dimensions, source);
  if (dimensions.size() != 1) op.NotSimulated("a gather along several dimensions");
  const int dimension = static_cast<int>(dimensions[0]);
  op.Require(IsInteger(indices.element) && indices.rank() == source.rank() &&
                 op.Result().type.element == source.element,
             "integer indices of the source's rank, and a result of its element type");
  Shape shape = source.shape;
  shape[dimension] = indices.shape[dimension];
  op.Require(indices.shape == shape, "shapes that differ in the gathered dimension alone");
  RequireResultShape(op, shape);
  const std::span operands(op.operands);
  EmitMovement(builder, op.Result(), operands.first(1), operands.subspan(1),
               Gathering{.indices = Port(builder, op.Operand(1)),
                         .element_bytes = ValueBytesOf(source.element),
                         .to = {shape, dimension},
                         .length = source.shape[dimension]});
  builder.Emit(WrappedLanes{Port(builder, op.Operand(1)), Port(builder, op.Result()),
                            source.shape[dimension], op.site});
}

using enum Effect;
using enum Trait;
constexpr auto kShapeOps = std::to_array<OpDefinition>({
    {"vector.shape_cast", kPure, Reshape, cost::Free, kReshape},
    {"tpu.reshape", kPure, Reshape, cost::Free, kReshape},
    {"vector.broadcast", kPure, Broadcast, cost::Bitwise, kBroadcast},
    {"vector.extract", kPure, Extract, cost::Extract, kExtract},
    {"vector.extract_strided_slice", kPure, ExtractSlice, cost::Alu<1>, kSliceVector},
    {"vector.transpose", kPure, Transpose, cost::CrossLane, kTranspose},
    {"tpu.transpose", kPure, Transpose, cost::CrossLane, kTranspose},
    {"tpu.concatenate", kPure, Concatenate, cost::Alu<1>, kConcatenate},
    {"tpu.dynamic_rotate", kPure, Rotate, cost::CrossLane, kRotate},
    {"tpu.dynamic_gather", kPure, Gather, cost::CrossLane, kGather},
});

}  // namespace

std::span<const OpDefinition> ShapeOps() { return kShapeOps; }

}  // namespace pallas_sim::compute
