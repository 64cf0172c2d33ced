// Ops that repeat, cut, join or permute a vector's elements.

#include <algorithm>
#include <bit>

#include "absl/container/flat_hash_set.h"
#include "programs/layout/rules.h"

namespace pallas_sim::layout {
namespace {

using enum Action;

enum class Axis : uint8_t { kPlanes, kRows, kColumns };

Axis AxisOf(int64_t dimension, int rank) {
  return dimension == rank - 1   ? Axis::kColumns
         : dimension == rank - 2 ? Axis::kRows
                                 : Axis::kPlanes;
}

template <typename Triple>
auto& Along(Triple& triple, Axis axis) {
  return axis == Axis::kColumns ? triple.columns
         : axis == Axis::kRows  ? triple.rows
                                : triple.planes;
}

// A slice is some of its source's registers, with other offsets.
Vector Cut(Builder& builder, const Vector& source, Shape starts, const Shape& shape) {
  starts.resize(source.shape.size());
  Vector result = source;
  result.shape = shape;
  result.step = -1;
  Layout& layout = result.layout;
  const auto advance = [&](int64_t& offset, size_t from_end, int64_t size) {
    if (offset != kEverywhere && starts.size() >= from_end) {
      offset = (offset + starts[starts.size() - from_end]) % size;
    }
  };
  if (layout.form != Form::kRow) {
    advance(layout.row, layout.form == Form::kMatrix ? 2 : 1, layout.tile_rows);
  }
  if (layout.form != Form::kColumn) advance(layout.column, 1, builder.target().Columns(layout));
  const Extent before = builder.Distinct(source);
  const Extent all = builder.target().Registers(shape, layout);
  for (const Axis axis : {Axis::kPlanes, Axis::kRows, Axis::kColumns}) {
    double& repeats = Along(result.repeats, axis);
    if (repeats == Repeats::kAlways) continue;
    repeats = std::max(
        1.0, static_cast<double>(Along(all, axis)) / static_cast<double>(Along(before, axis)));
  }
  const double share = builder.Count(result) / builder.Count(source);
  return builder.Add(kNothing, 0, result, {{source.step, share}});
}

}  // namespace

Vector Broadcast(Builder& builder, Vector vector, const Shape& shape) {
  const Target& target = builder.target();
  // A mask is broadcast as numbers.
  if (vector.is_mask) {
    vector = builder.In(vector, vector.layout.bits == 32 ? vector.layout : target.Full(32));
    vector.is_mask = false;
    vector = builder.Each(kAlu, Broadcast(builder, builder.Each(kAlu, vector), shape));
    vector.is_mask = true;
    return vector;
  }
  Shape padded = vector.shape;
  padded.insert(padded.begin(), shape.size() - padded.size(), 1);
  vector = Reshape(builder, vector, padded);
  if (ElementCount(padded) == ElementCount(shape)) return vector;

  Layout layout = vector.layout;
  Layout as_matrix = layout;
  as_matrix.form = Form::kMatrix;
  if (vector.rank() > 1 && Serves(padded, layout, as_matrix, target)) layout = as_matrix;
  const Extent from = ExtentOf(padded, layout.form);
  const Extent to = ExtentOf(shape, layout.form);
  if (from.rows != to.rows && layout.row != kEverywhere) {
    if (layout.tile_rows == 1 && layout.bits == 32) layout.row = kEverywhere;
    layout = target.Retiled(layout, target.FullRows(layout.bits));
  }
  vector = builder.In(vector, layout);
  const bool spreads_rows = from.rows != to.rows && layout.row != kEverywhere;
  const bool spreads_columns = from.columns != to.columns && layout.column != kEverywhere;
  if (spreads_rows && spreads_columns) builder.Refuse(Limitation::kBroadcastBothWays);
  if (spreads_columns && target.TileColumns(layout) != target.lanes) {
    builder.Refuse(Limitation::kBroadcastOfPackedLine);
  }
  if (spreads_rows) {
    const int within_word = layout.bits == 32 ? 0 : layout.row % layout.packing() == 0 ? 1 : 2;
    vector = builder.Each(kShuffleSublanes, vector, 1 + within_word);
  }
  if (spreads_columns) {
    vector = builder.Each(kShuffleLanes, vector);
    if (!target.IsFull(layout)) vector = builder.Each(kShuffleSublanes, vector);
  }
  if (from.rows != to.rows) vector.layout.row = kEverywhere;
  if (from.columns != to.columns) vector.layout.column = kEverywhere;
  vector.repeats.planes *=
      static_cast<double>(std::max<int64_t>(1, to.planes / std::max<int64_t>(1, from.planes)));
  vector.shape = shape;
  const Input source = {.step = std::exchange(vector.step, -1),
                        .is_needed_at_once = from.rows != to.rows || from.planes != to.planes};
  return builder.Add(kNothing, 0, vector, {source});
}

Vector Slice(Builder& builder) {
  const ir::Op& op = builder.op();
  return Cut(builder, builder.Operand(0), op.Integers("offsets"), op.Result().type.shape);
}

Vector Extract(Builder& builder) {
  const ir::Op& op = builder.op();
  const Shape position = op.Integers("static_position");
  Vector source = InFirstTile(builder, builder.Operand(0));
  Shape sizes = source.shape;
  std::fill_n(sizes.begin(), std::min(position.size(), sizes.size()), 1);
  const auto is_dynamic = [](int64_t index) { return index < 0; };
  const Shape starts = std::ranges::any_of(position, is_dynamic) ? Shape() : position;
  if (op.Result().type.is_vector()) {
    return Reshape(builder, Cut(builder, source, starts, sizes), op.Result().type.shape);
  }
  // One element is rotated to the corner of its register, and taken from there.
  if (source.layout.bits != 32) builder.Refuse(Limitation::kNarrowExtraction);
  Layout layout = source.layout;
  layout.row = layout.column = 0;
  Vector element = Cut(builder, builder.In(source, layout), starts, sizes);
  if (element.layout.row != 0) element = builder.Each(kShuffleSublanes, element);
  if (element.layout.column != 0) element = builder.Each(kShuffleLanes, element);
  return builder.Add(kWholeOp, 1, {.step = element.step});
}

// Each part is shifted to where it will lie, and a selection joins two that share a register.
Vector Concatenate(Builder& builder) {
  const Target& target = builder.target();
  const ir::Op& op = builder.op();
  const int rank = op.Result().type.rank();
  const int64_t dimension = op.Integer("dimension");
  const Axis axis = AxisOf(dimension, rank);
  Layout layout = InFirstTile(builder, builder.Operand(0)).layout;
  if (axis != Axis::kPlanes) {
    layout = target.Retiled(layout, rank == 1 ? 1 : target.FullRows(layout.bits));
    layout.form = rank == 1 ? Form::kRow : Form::kMatrix;
  }
  layout.row = axis == Axis::kRows ? 0 : OrZero(layout.row);
  layout.column = axis == Axis::kColumns ? 0 : OrZero(layout.column);
  Vector result = builder.Result(layout);
  result.repeats = {Repeats::kAlways, Repeats::kAlways, Repeats::kAlways};

  const int64_t size = axis == Axis::kRows ? layout.tile_rows : target.Columns(layout);
  std::vector<Vector> parts;
  absl::flat_hash_set<int> seen;
  double blends = 0;
  double different = 0;
  int64_t length = 0;
  for (const ir::Value* operand : op.operands) {
    Layout own = layout;
    const int64_t offset = axis == Axis::kPlanes ? 0 : length % size;
    if (axis != Axis::kPlanes) (axis == Axis::kRows ? own.row : own.column) = offset;
    if (own.column >= target.TileColumns(own)) builder.Refuse(Limitation::kOffsetPastFirstTile);
    const Vector part = builder.In(builder.Of(*operand), own);
    const Extent registers = builder.Distinct(part);
    const int64_t lines = registers.count() / Along(registers, axis);
    if (offset != 0) blends += static_cast<double>(lines);
    if (seen.insert(part.step).second) {
      parts.push_back(part);
      different += static_cast<double>(Along(registers, axis));
    } else if (offset != 0) {
      different += 1;
    }
    result.repeats = {std::min(result.repeats.planes, part.repeats.planes),
                      std::min(result.repeats.rows, part.repeats.rows),
                      std::min(result.repeats.columns, part.repeats.columns)};
    length += operand->type.shape[dimension];
  }
  const Extent all = target.Registers(result.shape, layout);
  Along(result.repeats, axis) = std::max(1.0, static_cast<double>(Along(all, axis)) / different);
  const auto joined = [&](double count, int Vector::*step) {
    const Vector whole = builder.Add(kAlu, count, result);
    for (const Vector& part : parts) builder.AddInput(whole, {part.*step});
    return whole;
  };
  const bool was_unpacked = blends == 0 && std::ranges::all_of(parts, [](const Vector& part) {
                              return part.unpacked >= 0;
                            });
  const int unpacked = was_unpacked ? joined(0, &Vector::unpacked).step : -1;
  result = joined(blends, &Vector::step);
  result.unpacked = unpacked;
  return result;
}

// Each register is rotated, and takes from its neighbour what has wrapped around.
Vector Rotate(Builder& builder) {
  const Target& target = builder.target();
  const ir::Op& op = builder.op();
  Vector vector = builder.Operand(0);
  if (vector.layout.bits != 32) builder.Refuse(Limitation::kNarrowRotation);
  if (vector.rank() < 2) builder.Refuse(Limitation::kRotationOfLine);
  vector = builder.In(
      vector, target.Full(vector.layout.bits, vector.rank() < 2 ? Form::kRow : Form::kMatrix));
  const int64_t dimension = op.Integer("dimension");
  const Axis axis = AxisOf(dimension, vector.rank());
  const int64_t length = std::max<int64_t>(1, vector.shape[dimension]);
  const int64_t size = axis == Axis::kColumns ? target.lanes
                       : axis == Axis::kRows  ? vector.layout.tile_rows
                                              : 1;
  const std::optional<int64_t> amount = ir::ConstantInteger(op.Operand(1));
  const int64_t shift = (amount.value_or(1) % length + length) % length;
  const bool is_strided = op.IntegerOr("stride", 0) != 0;
  const Action rotation = axis == Axis::kColumns ? kShuffleLanes : kShuffleSublanes;
  const int64_t registers = CeilDiv(length, size);
  const double lines = builder.Count(vector) / static_cast<double>(registers);
  if (is_strided) vector.repeats = {};

  if (length % size != 0) {
    if (!amount || is_strided) builder.Refuse(Limitation::kRaggedRotation);
    // The start is put after the end, and the result begins wherever its first element then lies.
    (axis == Axis::kRows ? vector.layout.row : vector.layout.column) = (length - shift) % size;
    const int64_t last = (2 * length - shift - 1) / size;
    const int64_t moved = std::min(last + 2 - registers, registers);
    const int64_t wrapped = moved == registers ? 1 : 0;
    vector = builder.Add(rotation, lines * static_cast<double>(moved + wrapped), vector);
    return builder.Add(kAlu, lines * static_cast<double>(moved + wrapped), vector);
  }
  if (size > 1 && (!amount || is_strided || shift % size != 0)) {
    vector = builder.Each(rotation, vector);
    if (builder.Count(vector) > lines)
      vector = builder.Add(kAlu, builder.Count(vector) + 1, vector);
  }
  // Whole registers move by one selection for each bit of an amount that is not known.
  const int rounds = amount ? 0 : std::bit_width(static_cast<uint64_t>(registers - 1));
  return builder.Add(kAlu, rounds * (builder.Count(vector) + 1), vector);
}

Vector Gather(Builder& builder) {
  const Target& target = builder.target();
  const Vector given = builder.Operand(0);
  const Shape dimensions = builder.op().Integers("dimensions");
  const int64_t dimension = dimensions.empty() ? 0 : dimensions.back();
  const Axis axis = AxisOf(dimension, given.rank());
  const Layout layout = target.Full(given.layout.bits);
  const int64_t size = axis == Axis::kColumns ? target.lanes : layout.tile_rows;
  const int64_t sources = given.rank() == 0 ? 1 : CeilDiv(given.shape[dimension], size);
  if (dimensions.size() != 1 || axis == Axis::kPlanes || sources > 1) {
    builder.Refuse(Limitation::kGatherAcrossRegisters);
  }
  const int index_bits = builder.Operand(1).layout.bits;
  if (index_bits != layout.bits || layout.bits < 8 || (layout.bits < 32 && axis != Axis::kRows)) {
    builder.Refuse(Limitation::kNarrowGather);
  }
  const Vector source = builder.In(given, layout);
  Vector indices = builder.In(builder.Operand(1), target.Full(index_bits));
  // Narrow elements are gathered as bytes, whose indices have their bits in another order.
  if (layout.bits < 32) indices = builder.Each(kAlu, indices, layout.bits == 16 ? 6 : 3);
  Vector result = builder.Result(layout);
  const double count = builder.Count(result);
  result =
      builder.Add(axis == Axis::kColumns ? kShuffleLanes : kShuffleSublanes,
                  count * static_cast<double>(sources), result, {{source.step}, {indices.step}});
  return builder.Add(kAlu, count * static_cast<double>(sources - 1), result);
}

}  // namespace pallas_sim::layout
