// Reshapes and transposes. A reshape is free if some pair of layouts gives both shapes the same
// registers, and the cost is then in the relayout before it.

#include <algorithm>
#include <bit>
#include <numeric>

#include "programs/layout/relayout.h"
#include "programs/layout/rules.h"

namespace pallas_sim::layout {
namespace {

using enum Action;

struct Pairing {
  Layout from;
  Layout to;
};

// In the order in which the compiler tries them.
absl::InlinedVector<Form, 3> FormsFor(const Shape& shape) {
  if (shape.size() >= 2) return {Form::kMatrix, Form::kRow, Form::kColumn};
  return {Form::kRow, Form::kColumn};
}

Layout InForm(Layout layout, Form form) {
  layout.form = form;
  return layout;
}

// The reshape only splits or joins whole registers.
std::optional<Pairing> Regrouping(const Target& target, const Vector& vector, const Shape& shape) {
  const Layout& have = vector.layout;
  const Extent from = vector.extent();
  for (const Form form : FormsFor(shape)) {
    if (from.HasPlanesLike(ExtentOf(shape, form))) return Pairing{have, InForm(have, form)};
  }
  const Layout full = target.Full(have.bits, have.form);
  const Layout line = target.Retiled(full, 1);
  const int64_t capacity = target.Columns(line);
  for (const Form form : FormsFor(shape)) {
    const Extent to = ExtentOf(shape, form);
    const bool in_whole_lines = from.columns % capacity == 0 && to.columns % capacity == 0;
    int64_t rows = std::gcd(have.tile_rows, std::gcd(from.rows, to.rows));
    if (from.columns != to.columns) rows = 1;
    const bool can_tile = rows >= have.packing() || rows == have.tile_rows;
    if (can_tile && (from.columns == to.columns || in_whole_lines)) {
      Layout layout = target.Retiled(have, rows);
      layout.row = 0;
      return Pairing{layout, InForm(layout, form)};
    }
    const auto is_stack = [&](const Extent& size) {
      return size.columns == target.lanes && size.rows % full.tile_rows == 0;
    };
    if (target.TileColumns(have) != target.lanes) continue;
    if (is_stack(to) && from.columns % capacity == 0) return Pairing{line, InForm(full, form)};
    if (is_stack(from) && to.columns % capacity == 0) return Pairing{full, InForm(line, form)};
  }
  return std::nullopt;
}

// The layout in which each register holds elements that follow each other, if there is one.
std::optional<Layout> Consecutive(const Target& target, const Shape& shape, int bits) {
  const Layout line = {.bits = bits};
  const int64_t capacity = target.Columns(line);
  if (shape.size() < 2 || shape.back() <= 0) return std::nullopt;
  if (shape.back() % capacity == 0) return line;
  const int64_t rows = capacity / shape.back();
  if (capacity % shape.back() != 0 || rows % line.packing() != 0 || rows > target.FullRows(bits)) {
    return std::nullopt;
  }
  return Layout{.bits = bits, .tile_rows = rows};
}

// The reshape only reorders the rows within each register.
std::optional<Pairing> Reordering(const Target& target, const Vector& vector, const Shape& shape) {
  const Layout line = {.bits = vector.layout.bits};
  const auto from = Consecutive(target, vector.shape, line.bits);
  const auto to = Consecutive(target, shape, line.bits);
  const Extent before = ExtentOf(vector.shape, Form::kMatrix);
  const Extent after = ExtentOf(shape, Form::kMatrix);
  if (from && to) {
    const bool fills_before = before.rows % from->tile_rows == 0;
    const bool fills_after = after.rows % to->tile_rows == 0;
    if (fills_before == fills_after && (fills_before || before.planes == after.planes)) {
      return Pairing{*from, *to};
    }
  }
  const auto as_line = [&](const Shape& of) { return InForm(line, FormsFor(of).front()); };
  if (from && before.rows * before.columns == after.columns) return Pairing{*from, as_line(shape)};
  if (to && after.rows * after.columns == before.columns)
    return Pairing{as_line(vector.shape), *to};
  return std::nullopt;
}

Vector Renamed(Builder& builder, const Vector& vector, const Shape& shape, const Layout& layout) {
  Vector result = vector;
  result.shape = shape;
  result.layout = layout;
  if (!vector.extent().HasPlanesLike(result.extent())) {
    const double all = static_cast<double>(builder.target().Registers(shape, layout).count());
    const bool keeps_columns = vector.extent().columns == result.extent().columns;
    result.repeats = {.columns = keeps_columns ? vector.repeats.columns : 1};
    const double excess = std::min(all, builder.Count(result)) / builder.Count(vector);
    const auto planes = static_cast<double>(std::max<int64_t>(1, result.extent().planes));
    result.repeats.planes = std::clamp(excess, 1.0, planes);
    result.repeats.rows = std::max(1.0, excess / result.repeats.planes);
  }
  return result;
}

Vector SwapLastTwo(Builder& builder, Vector vector) {
  const Target& target = builder.target();
  // Older cross-lane units take no bytes.
  const int bits = vector.layout.bits;
  if (bits == 8 && target.generation < 6) vector = Resized(builder, vector, 16, true);
  vector = builder.In(vector, target.Full(vector.layout.bits));
  const Extent size = vector.extent();
  const auto squares = [&](int64_t length, double repeats) {
    return repeats == Repeats::kAlways ? 1 : CeilDiv(length, target.lanes);
  };
  // The unit always takes a whole square.
  const int64_t registers = builder.Distinct(vector).planes *
                            squares(size.rows, vector.repeats.rows) *
                            squares(size.columns, vector.repeats.columns) *
                            CeilDiv(target.lanes, vector.layout.tile_rows);
  const Input source = vector.AtOnce();
  std::swap(vector.shape[vector.rank() - 1], vector.shape[vector.rank() - 2]);
  vector.repeats = {.planes = vector.repeats.planes};
  vector.step = -1;
  vector = builder.Add(kTranspose, static_cast<double>(registers), vector, {source});
  return Resized(builder, vector, bits, false);
}

// Planes and rows change places in rounds, each of which joins halves of two registers.
Vector SwapPlanesAndRows(Builder& builder, Vector vector) {
  vector = builder.In(vector, {vector.layout.bits, vector.layout.tile_rows});
  const Layout layout = vector.layout;
  const int rank = vector.rank();
  const int64_t rows = vector.shape[rank - 2];
  const int64_t side = layout.tile_rows / layout.packing();
  // For a square of `side` registers, of which `wanted` come out with more than padding.
  const auto shuffles = [&](int64_t wanted) -> int64_t {
    if (side <= 1 || wanted == 0) return 0;
    const int64_t last_round = wanted + RoundUp(wanted, 2);
    if (side == 2) return last_round + side;
    return last_round + side * (side == 4 || 2 * wanted > side ? 3 : 2);
  };
  const int64_t for_each_line = rows / layout.tile_rows * shuffles(side) +
                                shuffles(CeilDiv(rows % layout.tile_rows, layout.packing()));
  std::swap(vector.shape[rank - 2], vector.shape[rank - 3]);
  vector.repeats = {};
  const double lines = builder.Count(vector) / static_cast<double>(std::max<int64_t>(1, rows));
  vector = builder.Add(kShuffleSublanes,
                       lines * static_cast<double>(for_each_line * layout.packing()), vector);
  return builder.Each(kPack, vector, layout.bits == 32 ? 0 : layout.packing());
}

}  // namespace

Vector Reshape(Builder& builder, Vector vector, const Shape& shape) {
  const Target& target = builder.target();
  if (vector.shape == shape) return vector;
  const int bits = vector.layout.bits;
  if (vector.is_splat) {
    vector.shape = shape;
    vector.layout.form = FormsFor(shape).front();
    return builder.Add(kNothing, 0, vector);
  }
  vector = InFirstTile(builder, vector);
  if (const auto pairing = Regrouping(target, vector, shape)) {
    const Vector source = builder.In(vector, pairing->from);
    return builder.Add(kNothing, 0, Renamed(builder, source, shape, pairing->to));
  }
  const Extent to = ExtentOf(shape, Form::kMatrix);
  if (shape.size() >= 2 && to.columns == 1 && to.rows == vector.extent().columns) {
    if (vector.is_mask) builder.Refuse(Limitation::kColumnOfMask);
    if (bits != 32) builder.Refuse(Limitation::kNarrowColumn);
    Layout column = target.Full(bits);
    column.column = kEverywhere;
    vector = builder.In(vector, target.Retiled(vector.layout, column.tile_rows));
    return RowsToColumns(builder, vector, shape, column);
  }
  if (const auto pairing = Reordering(target, vector, shape)) {
    const Vector result = Renamed(builder, builder.In(vector, pairing->from), shape, pairing->to);
    if (bits == 32) return builder.Each(kShuffleSublanes, result);
    // Two unpacks and a pack halve or double the rows of a register.
    const auto [low, high] = std::minmax(pairing->from.tile_rows, pairing->to.tile_rows);
    const bool is_same = low == 1 && high == target.FullRows(bits);
    const int rounds = is_same ? 0 : std::bit_width(static_cast<uint64_t>(high / low)) - 1;
    return builder.Each(kPack, result, 3 * rounds);
  }

  // What is left is put together one row of lanes at a time.
  const Extent from = ExtentOf(vector.shape, Form::kMatrix);
  const bool moves_lanes = from.columns % target.lanes != 0 || to.columns % target.lanes != 0;
  if (moves_lanes || vector.rank() < 2 || shape.size() < 2 || bits < 8 || vector.is_mask) {
    builder.Refuse(Limitation::kReshape);
  }
  vector = builder.In(vector, target.Full(bits, FormsFor(vector.shape).front()));
  const double before = builder.Count(vector);
  vector.shape = shape;
  vector.layout.form = FormsFor(shape).front();
  vector.repeats = {};
  if (moves_lanes)
    vector = builder.Add(kShuffleLanes, std::max(before, builder.Count(vector)), vector);
  const auto rows = static_cast<double>(CeilDiv(ElementCount(shape), target.lanes));
  // Of a register's rotations, one is by nothing.
  const auto sublanes = static_cast<double>(target.sublanes);
  const double rotations = std::min(rows / sublanes, before) * (sublanes - 1);
  vector = builder.Add(kShuffleSublanes, rotations, vector);
  return builder.Add(kAlu, rows, vector);
}

// Any order is made of swaps of the last two dimensions, of the two before the last, and of planes.
Vector Transpose(Builder& builder, Vector vector, const Shape& order) {
  const int rank = vector.rank();
  if (std::ranges::is_sorted(order)) return vector;
  Shape now(rank);
  std::iota(now.begin(), now.end(), 0);
  const auto swap = [&](int a, int b) {
    std::swap(now[a], now[b]);
    if (b == rank - 1) {
      vector = SwapLastTwo(builder, vector);
    } else if (b == rank - 2) {
      vector = SwapPlanesAndRows(builder, vector);
    } else {
      std::swap(vector.shape[a], vector.shape[b]);
    }
  };
  const auto bring_to_rows = [&](int64_t dimension) {
    const auto at = static_cast<int>(std::ranges::find(now, dimension) - now.begin());
    if (at >= rank - 2) return;
    swap(at, rank - 3);
    swap(rank - 3, rank - 2);
  };
  if (now.back() != order.back()) {
    swap(rank - 2, rank - 1);
    if (now.back() != order.back()) {
      bring_to_rows(order.back());
      swap(rank - 2, rank - 1);
    }
  }
  bring_to_rows(order[rank - 2]);
  Shape shape(rank);
  for (int d = 0; d < rank; ++d) {
    shape[d] = vector.shape[std::ranges::find(now, order[d]) - now.begin()];
  }
  vector.shape = shape;
  return builder.Add(kNothing, 0, vector);
}

}  // namespace pallas_sim::layout
