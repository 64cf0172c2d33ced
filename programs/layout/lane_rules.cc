// Ops whose elements stay in their lanes: arithmetic, conversions, and ops without operands.

#include <algorithm>

#include "programs/layout/rules.h"
#include "programs/ops/compute/values.h"

namespace pallas_sim::layout {
namespace {

using enum Action;
using Vectors = absl::InlinedVector<Vector, 3>;

int BitsInRegisters(ElementType type) { return type == ElementType::kI1 ? 32 : BitsOf(type); }

Form FormOf(const Shape& shape) { return shape.size() >= 2 ? Form::kMatrix : Form::kRow; }

// The first operand decides, as far as the others cannot be had in its layout for free.
Layout CommonLayout(Builder& builder, const Vectors& operands, int bits) {
  std::optional<Layout> common;
  for (const Vector& operand : operands) {
    if (operand.layout.bits != bits) continue;
    if (const auto both = Shared(operand.shape, operand.layout, common.value_or(operand.layout))) {
      common = both;
    } else {
      common->row = OrZero(common->row);
      common->column = OrZero(common->column);
    }
  }
  Layout layout = common.value_or(builder.target().Full(bits, FormOf(operands[0].shape)));
  if (layout.column >= builder.target().TileColumns(layout)) layout.column = 0;
  // A mask of another width keeps the result from being the same everywhere, unless it is too.
  for (const Vector& operand : operands) {
    if (operand.layout.row != kEverywhere && operand.layout.bits != bits)
      layout.row = OrZero(layout.row);
    if (operand.layout.column != kEverywhere && operand.layout.bits != bits) {
      layout.column = OrZero(layout.column);
    }
  }
  return layout;
}

Vector Combined(Builder& builder, Action action, Vectors operands, int bits) {
  const Layout layout = CommonLayout(builder, operands, bits);
  Vector result = builder.Result(layout);
  result.repeats = {Repeats::kAlways, Repeats::kAlways, Repeats::kAlways};
  result.is_splat = result.is_constant = true;
  for (Vector& operand : operands) {
    operand = builder.In(operand, layout);
    result.repeats = {std::min(result.repeats.planes, operand.repeats.planes),
                      std::min(result.repeats.rows, operand.repeats.rows),
                      std::min(result.repeats.columns, operand.repeats.columns)};
    result.is_splat &= operand.is_splat;
    result.is_constant &= operand.is_constant;
  }
  result =
      builder.Each(action, result, result.is_constant && builder.op().Has(Trait::kFolds) ? 0 : 1);
  for (const Vector& operand : operands) builder.AddInput(result, {operand.step});
  return result;
}

// The width in which the chip does the op, if its operands have `bits`.
int WorkingBits(const ir::Op& op, int bits, int generation) {
  if (op.Has(Trait::kSelect)) return generation >= 5 ? std::max(bits, 8) : 32;
  const bool compares_floats =
      op.Result().type.element == ElementType::kI1 && IsFloat(op.Operand(0).type.element);
  const int first_generation = op.Has(Trait::kWidens) ? 6 : compares_floats ? 5 : 0;
  return bits == 16 && generation < first_generation ? 32 : bits;
}

bool IsOne(const ir::Value& value) {
  const ir::Value& scalar = value.IsFrom(Trait::kBroadcast) ? value.definition->Operand(0) : value;
  return ir::ConstantInteger(scalar) == 1;
}

// The operand that an op on integers hands on unchanged, if there is one.
const ir::Value* Unchanged(const ir::Op& op) {
  if (!op.Has(Trait::kAdd | Trait::kSubtract | Trait::kMultiply)) return nullptr;
  const auto is_neutral = op.Has(Trait::kMultiply) ? IsOne : compute::IsConstantZero;
  if (is_neutral(op.Operand(1))) return &op.Operand(0);
  return !op.Has(Trait::kSubtract) && is_neutral(op.Operand(0)) ? &op.Operand(1) : nullptr;
}

bool IsAccumulation(const ir::Op& op) {
  const ir::Value& product = op.Operand(0);
  return op.Has(Trait::kAdd | Trait::kAddFloats) && product.IsFrom(Trait::kMatmul) &&
         product.uses == 1 && compute::IsConstantZero(product.definition->Operand(2));
}

bool IsFloat8(ElementType type) {
  return type == ElementType::kF8E5M2 || type == ElementType::kF8E4M3FN;
}

// Whether one pack or unpack does it, with no stop at 32 bits.
bool ConvertsDirectly(ElementType from, ElementType to, int generation) {
  using enum ElementType;
  const auto is_small_integer = [](ElementType type) { return type == kI8 || type == kI4; };
  const auto between = [&](const auto& is_narrow, ElementType wide) {
    return (is_narrow(from) && to == wide) || (from == wide && is_narrow(to));
  };
  if (IsFloat(from) == IsFloat(to) && (IsInteger(from) || from == kF32 || to == kF32)) return true;
  if (generation >= 6 && between(is_small_integer, kBF16)) return true;
  return generation >= 7 && (between(IsFloat8, kBF16) || (from == kF32 && is_small_integer(to)) ||
                             (from == kF4E2M1FN && IsFloat8(to)));
}

}  // namespace

Vector InFirstTile(Builder& builder, const Vector& vector) {
  Layout layout = vector.layout;
  if (layout.column >= builder.target().TileColumns(layout)) layout.column = 0;
  return builder.In(vector, layout);
}

Vector Splat(Builder& builder) {
  const ir::Op& op = builder.op();
  const ir::Type& type = op.Result().type;
  Layout layout = builder.target().Full(BitsInRegisters(type.element), FormOf(type.shape));
  const bool is_table = op.Has(Trait::kConstant) && op.Get("value").items.size() != 1;
  if (is_table) return builder.Each(kLoad, builder.Result(layout));
  layout.row = layout.column = kEverywhere;
  Vector result = builder.Result(layout);
  result.repeats.planes = Repeats::kAlways;
  result.is_splat = true;
  result.is_constant = op.operands.empty() || builder.divisibility().IsFolded(op.Operand(0));
  result = builder.Each(kSplat, result);
  return result.is_mask && !result.is_constant ? builder.Each(kAlu, result) : result;
}

// The chip counts within one register, and each of the others adds a constant to that.
Vector Iota(Builder& builder) {
  const ir::Type& type = builder.op().Result().type;
  const Shape dimensions = builder.op().Integers("dimensions");
  const int bits = BitsInRegisters(type.element);
  if (bits < 16) builder.Refuse(Limitation::kIotaType);
  if (type.rank() < 2) builder.Refuse(Limitation::kIotaOfLine);
  Vector result = builder.Result(builder.target().Full(bits, FormOf(type.shape)));
  result.layout.row = result.layout.column = kEverywhere;
  result.repeats.planes = static_cast<double>(result.extent().planes);
  for (const int64_t dimension : dimensions) {
    if (dimension == type.rank() - 1) {
      result.layout.column = 0;
    } else if (dimension == type.rank() - 2) {
      result.layout.row = 0;
    } else {
      result.repeats.planes /= static_cast<double>(std::max<int64_t>(1, type.shape[dimension]));
    }
  }
  const bool counts_within = !IsUniform(result.shape, result.layout);
  result = builder.Add(kSplat, counts_within ? 1 : builder.Count(result), result);
  return builder.Add(kAlu, counts_within ? builder.Count(result) - 1 : 0, result);
}

Vector Resized(Builder& builder, Vector vector, int bits, bool wants_full_tiles) {
  const Target& target = builder.target();
  if (vector.layout.bits == bits) return vector;
  if (vector.is_constant) {
    vector.layout = {bits, target.FullRows(bits), vector.layout.form, kEverywhere, kEverywhere};
    return vector;
  }
  vector = InFirstTile(builder, vector);
  Layout from = vector.layout;
  int64_t tile_rows = target.sublanes;
  if (bits < from.bits) {
    from = target.Retiled(from, target.FullRows(from.bits));
    const bool is_tall =
        wants_full_tiles || target.HasTallTiles(bits) || (bits == 16 && target.generation >= 6);
    tile_rows = is_tall ? target.FullRows(bits) : from.tile_rows;
  } else if (target.IsFull(from)) {
    tile_rows = target.FullRows(bits);
    from.row = Wrapped(from.row, tile_rows);
  } else if (bits == 32 && from.tile_rows <= target.sublanes && from.tile_rows > 1) {
    tile_rows = from.tile_rows;
  } else {
    from = target.Retiled(from, target.sublanes);
    from.column = Wrapped(from.column, target.lanes);
  }
  return builder.Repacked(builder.In(vector, from), bits, tile_rows);
}

Vector Lanewise(Builder& builder, bool wants_full_tiles) {
  const ir::Op& op = builder.op();
  if (const ir::Value* same = Unchanged(op)) return builder.Of(*same);
  Vectors operands;
  int bits = 0;
  for (const ir::Value* operand : op.operands) {
    if (operand->type.is_vector()) operands.push_back(builder.Of(*operand));
    if (operand->type.element != ElementType::kI1) bits = BitsOf(operand->type.element);
  }
  if (operands.empty()) return builder.Each(kCompute, builder.Result(builder.target().Full(32)));
  if (bits == 0) bits = operands[0].layout.bits;
  if (op.Has(Trait::kAdd) && bits < 16) builder.Refuse(Limitation::kNarrowAddition);
  const int working = WorkingBits(op, bits, builder.target().generation);
  for (Vector& operand : operands) {
    if (!operand.is_mask) operand = Resized(builder, operand, working, false);
  }
  const Action action = op.Has(Trait::kBitcast) ? kNothing
                        : IsAccumulation(op)    ? kAccumulate
                                                : kCompute;
  const Vector result = Combined(builder, action, std::move(operands), working);
  return result.is_mask ? result : Resized(builder, result, bits, wants_full_tiles);
}

Vector Convert(Builder& builder, bool wants_full_tiles) {
  const ir::Op& op = builder.op();
  const ElementType from = op.Operand(0).type.element;
  const ElementType to = op.Result().type.element;
  const int generation = builder.target().generation;
  const int bits = BitsInRegisters(to);
  Vector vector = builder.Operand(0);
  if (from == ElementType::kI1) return Combined(builder, kAlu, {vector}, bits);
  if (to == ElementType::kI1) return Combined(builder, kAlu, {vector}, vector.layout.bits);
  if (IsFloat(to) && bits == 4 && generation < 7) builder.Refuse(Limitation::kConversion);

  const auto alu = [&](int ops) {
    if (!vector.is_constant) vector = builder.Each(kAlu, InFirstTile(builder, vector), ops);
  };
  // The second operand has the random bits of a stochastic rounding.
  if (op.operands.size() == 2) vector = Combined(builder, kAlu, {vector, builder.Operand(1)}, 32);
  const bool to_integer = IsFloat(from) && IsInteger(to);
  if (!ConvertsDirectly(from, to, generation)) {
    vector = Resized(builder, vector, 32, false);
    // A narrow integer is clamped to its range first.
    if (IsFloat(from) != IsFloat(to)) alu(to_integer && bits < 32 ? 3 : 1);
  } else if (to_integer) {
    alu(1);
  }
  const bool clears_sign = op.Has(Trait::kUnsigned) && IsInteger(from) && bits > BitsOf(from);
  vector = Resized(builder, vector, bits, wants_full_tiles);
  if (clears_sign) alu(1);
  return vector;
}

// Narrow rows share words, so the registers stay as they are.
Vector BitcastRows(Builder& builder) {
  const Target& target = builder.target();
  Vector vector = InFirstTile(builder, builder.Operand(0));
  const int bits = BitsInRegisters(builder.op().Result().type.element);
  Layout layout = target.Retiled(vector.layout, target.FullRows(vector.layout.bits));
  if (bits != layout.bits) {
    if (vector.rank() < 2) builder.Refuse(Limitation::kBitcastOfLine);
    layout.form = FormOf(vector.shape);
    const bool stays_everywhere = layout.row == kEverywhere && bits > layout.bits;
    if (!stays_everywhere && (layout.row == kEverywhere || layout.row * layout.bits % bits != 0)) {
      layout.row = 0;
    }
  }
  vector = builder.In(vector, layout);
  if (layout.row != kEverywhere) vector.layout.row = layout.row * layout.bits / bits;
  vector.layout.bits = bits;
  vector.layout.tile_rows = target.FullRows(bits);
  vector.shape = builder.op().Result().type.shape;
  vector.is_splat = vector.is_constant = vector.is_constant && bits == layout.bits;
  return builder.Add(kNothing, 0, vector);
}

}  // namespace pallas_sim::layout
