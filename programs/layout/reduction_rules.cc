// Reductions and matmuls.

#include <algorithm>
#include <bit>

#include "programs/layout/rules.h"
#include "programs/ops/compute/matmul_sides.h"
#include "programs/ops/compute/values.h"

namespace pallas_sim::layout {
namespace {

using enum Action;

bool Has(const Shape& dimensions, int64_t dimension) {
  return std::ranges::count(dimensions, dimension) > 0;
}

Shape Without(const Shape& shape, const Shape& dimensions) {
  Shape rest;
  for (int64_t d = 0; d < std::ssize(shape); ++d) {
    if (!Has(dimensions, d)) rest.push_back(shape[d]);
  }
  return rest;
}

// The registers of a vector, folded into one for each register of the result.
struct Fold {
  Vector vector;
  bool rows = false;
  bool columns = false;
  // The source's layout.
  Layout from;
  double source_registers = 0;
};

// Padding is replaced with a neutral value, and each further register takes `ops` ops of an ALU.
Fold Folded(Builder& builder, Vector source, const Shape& dimensions, double ops) {
  const Target& target = builder.target();
  const int last = source.rank() - 1;
  const Shape shape = Without(source.shape, dimensions);
  Layout layout = InFirstTile(builder, source).layout;
  // What is left of a line has to have the form of a matrix's.
  if (layout.form != Form::kMatrix && Has(dimensions, last) && !shape.empty() &&
      shape.back() != 1) {
    layout = layout.form == Form::kRow
                 ? Layout{layout.bits, layout.tile_rows, Form::kMatrix, OrZero(layout.row),
                          layout.column}
                 : Layout{layout.bits, layout.tile_rows, Form::kMatrix, 0, layout.row};
  }
  Fold fold = {.rows = layout.form != Form::kRow &&
                       Has(dimensions, layout.form == Form::kMatrix ? last - 1 : last),
               .columns = layout.form != Form::kColumn && Has(dimensions, last)};
  if (fold.rows || fold.columns) layout = target.Retiled(layout, target.FullRows(layout.bits));
  source = builder.In(source, layout);
  fold.from = layout;

  Vector result = source;
  result.shape = shape.empty() ? Shape{1} : shape;
  result.is_splat = result.is_constant = false;
  if (fold.rows) result.layout.row = kEverywhere;
  if (fold.columns) result.layout.column = kEverywhere;
  const bool keeps_a_line = layout.form == Form::kMatrix && fold.rows != fold.columns;
  if (fold.rows || fold.columns) {
    result.layout.form = keeps_a_line && fold.columns ? Form::kColumn : Form::kRow;
  }
  if (fold.rows && fold.columns && (shape.empty() || shape.back() != 1)) {
    builder.Refuse(Limitation::kReductionToScalar);
  }
  const auto all = [&](const Vector& vector) {
    return static_cast<double>(target.Registers(vector.shape, vector.layout).count());
  };
  fold.source_registers = all(source) / std::max(1.0, all(result));
  const Edges edges = EdgesOf(builder, source, /*masks_sublanes=*/true);
  const Input input = {
      .step = std::exchange(result.step, -1),
      .is_needed_at_once = dimensions.size() != 1 || dimensions[0] != last || !fold.columns};
  const double count = builder.Count(result) * (fold.source_registers - 1) * ops;
  fold.vector = builder.Add(kAlu, count + edges.partial + edges.mask_ops, result, {input});
  return fold;
}

Vector Reduced(Builder& builder, const Vector& source, const Shape& dimensions, bool is_sum) {
  const Fold fold = Folded(builder, source, dimensions, 1);
  Vector result = fold.vector;
  // Equal elements need no reduction, and their sum is a product.
  const auto within = [&](Action action, int64_t offset) {
    if (offset != kEverywhere) {
      result = builder.Each(action, result);
      return;
    }
    if (fold.from.bits != 32) builder.Refuse(Limitation::kReductionOfNarrowBroadcast);
    if (is_sum) result = builder.Each(kAlu, result);
  };
  if (fold.columns) within(kReduceLanes, fold.from.column);
  if (fold.rows) {
    if (fold.from.bits < 32) result = builder.Each(kPack, result, 2 * fold.from.packing());
    within(kReduceSublanes, fold.from.row);
  }
  return result;
}

int64_t SizeOf(const Shape& shape, const Shape& dimensions) {
  int64_t size = 1;
  for (const int64_t d : dimensions) size *= shape[d];
  return size;
}

// A matmul's operand as a stack of matrices, with the contracted dimension last if `depth_is_last`.
// Without `must_be`, either order will do.
Vector AsMatrices(Builder& builder, Vector vector, const compute::Side& side, bool depth_is_last,
                  bool must_be) {
  const auto order = [&](bool last) {
    Shape all = side.batch;
    for (const Shape* part :
         {last ? &side.free : &side.contracted, last ? &side.contracted : &side.free}) {
      all.insert(all.end(), part->begin(), part->end());
    }
    return all;
  };
  const bool is_other_way = !std::ranges::is_sorted(order(depth_is_last)) &&
                            std::ranges::is_sorted(order(!depth_is_last));
  const bool last = depth_is_last != is_other_way;
  Shape shape = {SizeOf(vector.shape, side.batch), SizeOf(vector.shape, side.free),
                 SizeOf(vector.shape, side.contracted)};
  if (!last) std::swap(shape[1], shape[2]);
  vector = Reshape(builder, Transpose(builder, vector, order(last)), shape);
  return is_other_way && must_be ? Transpose(builder, vector, {0, 2, 1}) : vector;
}

// What the MXU cannot take as it is becomes floats.
int MatmulBits(ElementType type, ElementType other, int generation) {
  const int bits = BitsOf(type);
  if (generation == 7 && IsInteger(type) && bits < 32) return 2 * bits;
  if (generation == 7 && bits == 4) return 8;
  return IsInteger(type) && IsFloat(other) ? 32 : bits;
}

}  // namespace

Vector Reduce(Builder& builder, bool wants_full_tiles) {
  const ir::Op& op = builder.op();
  const ir::Type& type = op.Result().type;
  const Shape dimensions =
      op.Integers(op.Find("reduction_dims") != nullptr ? "reduction_dims" : "dimensions");
  const bool is_sum = op.Word("kind") == "add" || op.Word("kind") == "sum";
  Vector vector = builder.Operand(0);
  const int bits = vector.layout.bits;
  const int working = bits == 16 && builder.target().generation < 6 ? 32 : bits;
  if (ElementCount(vector.shape) == type.elements()) {
    if (!type.is_vector()) return builder.Add(kWholeOp, 1, {.step = vector.step});
    vector = Reshape(builder, vector, type.shape);
    if (!is_sum || !IsFloat(type.element)) return vector;
    vector = builder.Each(kAlu, Resized(builder, vector, working, false));
    return Resized(builder, vector, bits, wants_full_tiles);
  }
  if (!type.is_vector()) builder.Refuse(Limitation::kReductionToScalar);
  const bool is_known_type = bits == 32 || type.element == ElementType::kBF16;
  if (!is_known_type || vector.is_mask || op.Word("kind").ends_with("ui") ||
      op.Word("kind") == "mul") {
    builder.Refuse(Limitation::kReductionType);
  }
  vector = Resized(builder, vector, working, false);
  // So that the order of a sum does not depend on where its terms happen to lie.
  if (is_sum && IsFloat(type.element)) {
    const int last = vector.rank() - 1;
    Layout layout = builder.target().Retiled(InFirstTile(builder, vector).layout,
                                             builder.target().FullRows(working));
    if (layout.form == Form::kColumn) layout = builder.target().Full(working);
    layout.form = last > 0 ? Form::kMatrix : Form::kRow;
    if (last > 0 && vector.layout.form == Form::kRow && vector.shape[last - 1] > 1) layout.row = 0;
    if (Has(dimensions, last - 1)) layout.row = 0;
    if (Has(dimensions, last)) layout.column = 0;
    vector = builder.In(vector, layout);
  }
  vector = Reduced(builder, vector, dimensions, is_sum);
  vector = Resized(builder, vector, bits, wants_full_tiles);
  return type.is_vector() ? Reshape(builder, vector, type.shape) : vector;
}

// Each step compares, and selects both a value and an index.
Vector ReduceIndex(Builder& builder) {
  const Target& target = builder.target();
  const ir::Op& op = builder.op();
  Vector source = builder.Operand(0);
  const int64_t axis = op.Integer("axis");
  if (source.rank() < 2 || op.Operand(0).type.element != ElementType::kF32) {
    builder.Refuse(Limitation::kIndexReduction);
  }
  source = Resized(builder, source, 32, true);
  if (source.rank() >= 2 && axis >= source.rank() - 2) source = builder.In(source, target.Full(32));
  const Fold fold = Folded(builder, source, {axis}, 3);
  Vector result = fold.vector;
  const bool has_several = fold.source_registers > 1;
  if (fold.rows || fold.columns) result = builder.Add(kAlu, fold.source_registers - 1, result);
  if (fold.columns) {
    result = builder.Each(kShuffleLanes, builder.Each(kReduceLanes, result), has_several ? 1 : 0);
  } else if (fold.rows) {
    const int rounds = std::bit_width(static_cast<uint64_t>(target.sublanes)) - 1;
    result = builder.Each(kAlu, result, 5 * rounds - 1);
    result.layout.row = 0;
  }
  const ir::Type& type = op.Result().type;
  return type.is_vector() ? Reshape(builder, result, type.shape) : result;
}

Vector Matmul(Builder& builder) {
  const Target& target = builder.target();
  const ir::Op& op = builder.op();
  auto [left, right] = compute::SidesOf(op);
  const ElementType lhs_type = op.Operand(0).type.element;
  const ElementType rhs_type = op.Operand(1).type.element;
  const Shape& lhs_shape = op.Operand(0).type.shape;
  const int64_t batches = SizeOf(lhs_shape, left.batch);
  const int64_t m = SizeOf(lhs_shape, left.free);
  const int64_t k = SizeOf(lhs_shape, left.contracted);
  const int64_t n = SizeOf(op.Operand(1).type.shape, right.free);
  if (left.contracted.size() != 1 || left.batch.size() > 1 || left.free.empty()) {
    builder.Refuse(Limitation::kMatmulDimensions);
  }
  const bool mixes_integers = IsInteger(lhs_type) && IsInteger(rhs_type) && lhs_type != rhs_type;
  if (BitsOf(op.Result().type.element) != 32 || (mixes_integers && target.generation != 7)) {
    builder.Refuse(Limitation::kMatmulTypes);
  }

  Vector lhs = AsMatrices(builder, builder.Operand(0), left, /*depth_is_last=*/true, true);
  Vector rhs = builder.Operand(1);
  if (compute::IsTransposedByMxu(op.Operand(1))) {
    rhs = builder.Of(op.Operand(1).definition->Operand(0));
    std::swap(right.free, right.contracted);
  }
  const bool rhs_ends_in_depth = Has(right.contracted, rhs.rank() - 1);
  rhs = AsMatrices(builder, rhs, right, /*depth_is_last=*/rhs_ends_in_depth, false);
  const Shape& result_shape = op.Result().type.shape;
  if (n == 1 && rhs_ends_in_depth && lhs_type == ElementType::kF32 && rhs_type == lhs_type) {
    // A product with one vector is left to the ALUs.
    lhs = builder.In(lhs, target.Full(32));
    rhs = builder.In(Broadcast(builder, rhs, lhs.shape), lhs.layout);
    const Vector products = builder.Add(kAlu, builder.Count(lhs), lhs, {rhs.AtOnce()});
    return Reshape(builder, Reduced(builder, products, {2}, true), result_shape);
  }

  const auto prepared = [&](Vector vector, ElementType type, ElementType other,
                            bool ends_in_depth) {
    vector = Resized(builder, vector, MatmulBits(type, other, target.generation), true);
    if (IsInteger(type) && vector.layout.bits == 32 && IsFloat(other)) {
      vector = builder.Each(kAlu, vector);
    }
    vector = builder.In(vector, target.Full(vector.layout.bits));
    // Padding along the contracted dimension is set to zero.
    const Extent registers = builder.Distinct(vector);
    if (k % (ends_in_depth ? target.lanes : vector.layout.tile_rows) == 0) return vector;
    const int64_t edge = registers.planes * (ends_in_depth ? registers.rows : registers.columns);
    return builder.Add(kAlu, static_cast<double>(edge), vector);
  };
  lhs = prepared(lhs, lhs_type, rhs_type, true);
  rhs = prepared(rhs, rhs_type, lhs_type, rhs_ends_in_depth);
  const int64_t depth = target.mxu_side * (lhs.layout.bits < 8 && rhs.layout.bits < 8 ? 2 : 1);
  const int64_t registers = batches * CeilDiv(m, lhs.layout.tile_rows) *
                            CeilDiv(RoundUp(k, depth), target.lanes) * CeilDiv(n, target.mxu_side);
  Vector result = {.shape = {batches, m, n}, .layout = target.Full(32)};
  const Input addend = {
      compute::IsConstantZero(op.Operand(2))
          ? -1
          : builder.In(Reshape(builder, builder.Operand(2), result.shape), result.layout).step};
  result = builder.Add(kMatmul, static_cast<double>(registers), result,
                       {{lhs.step}, rhs.AtOnce(), addend});
  if (target.generation == 7 && IsInteger(op.Result().type.element)) {
    result = builder.Each(kAlu, result);
  }
  return Reshape(builder, result, result_shape);
}

}  // namespace pallas_sim::layout
