// A relayout changes the tiling first, then the form, and then the offsets.

#include "programs/layout/relayout.h"

#include <algorithm>

namespace pallas_sim::layout {
namespace {

using enum Action;

Vector With(Vector vector, const Layout& layout) {
  vector.layout = layout;
  return vector;
}

Vector Spread(Vector vector) {
  vector.layout.row = OrZero(vector.layout.row);
  vector.layout.column = OrZero(vector.layout.column);
  return vector;
}

// A change of tiling can move a vector by whole registers of the smaller size at no cost.
Layout Toward(const Target& target, const Layout& from, int64_t tile_rows, const Layout& hint) {
  Layout to = target.Retiled(from, tile_rows);
  const Layout wish = target.Retiled({from.bits, 1, from.form, hint.row, hint.column}, tile_rows);
  const auto take = [](int64_t& offset, int64_t wanted, int64_t step) {
    if (offset != kEverywhere && wanted != kEverywhere && (wanted - offset) % step == 0) {
      offset = wanted;
    }
  };
  take(to.row, wish.row, std::min(from.tile_rows, to.tile_rows));
  take(to.column, wish.column, std::min(target.Columns(from), target.Columns(to)));
  return to;
}

// Each round halves or doubles the tiles: it joins halves of two registers, and sorts the sublanes.
Vector RetiledInRounds(Builder& builder, Vector vector, const Layout& to) {
  const Target& target = builder.target();
  const bool grows = to.tile_rows > vector.layout.tile_rows;
  bool is_sorted = target.IsFull(to) || target.IsFull(vector.layout);
  while (vector.layout.tile_rows != to.tile_rows) {
    const Vector before = vector;
    const int64_t rows = vector.layout.tile_rows;
    vector.layout = Toward(target, vector.layout, grows ? 2 * rows : rows / 2, to);
    const Extent from = builder.Distinct(before);
    const Extent into = builder.Distinct(vector);
    // A register without a partner is its own first half.
    const int64_t lone = grows ? from.rows % 2 * from.columns : from.columns % 2 * from.rows;
    const double sorts =
        std::exchange(is_sorted, false) ? 0 : builder.Count(grows ? vector : before);
    vector = builder.Add(kShuffleSublanes,
                         static_cast<double>(into.count() - into.planes * lone) + sorts, vector);
  }
  return vector;
}

Vector RetiledByRotations(Builder& builder, const Vector& vector, const Layout& to) {
  const Target& target = builder.target();
  const Extent from = builder.Distinct(vector);
  const Vector result = With(vector, to);
  const Extent into = builder.Distinct(result);
  const int64_t tiles = CeilDiv(to.column + vector.extent().columns, target.lanes);
  const int64_t moved = std::max<int64_t>(0, tiles - into.columns);
  const int64_t rotations = from.rows * moved + (into.rows - from.rows) * into.columns;
  const Vector rotated =
      builder.Add(kShuffleSublanes, static_cast<double>(into.planes * rotations), result);
  return builder.Add(kAlu, static_cast<double>(into.planes * into.rows * moved), rotated);
}

Vector Retiled(Builder& builder, Vector vector, int64_t tile_rows, const Layout& hint) {
  const Target& target = builder.target();
  if (vector.layout.tile_rows == tile_rows) return vector;
  vector.layout.row = RowOffset(vector.shape, vector.layout);
  const Layout from = vector.layout;
  Layout to = Toward(target, from, tile_rows, hint);
  if (IsUniform(vector.shape, from)) return With(vector, to);

  const int packing = from.packing();
  const int64_t lower = std::min(from.tile_rows, tile_rows);
  const int64_t higher = std::max(from.tile_rows, tile_rows);
  const bool grows = tile_rows == higher;
  if (packing > 1 && lower == 1) {
    if (higher > packing) {
      return Retiled(builder, Retiled(builder, vector, packing, hint), tile_rows, hint);
    }
    return builder.Each(kPack, With(builder.Repacked(vector, 32, 1), to));
  }
  // One gather makes each register where rows or columns repeat.
  const bool gathers_well = target.generation >= 5;
  const bool is_one_row = from.row == kEverywhere || (packing == 1 && vector.extent().rows == 1);
  if (grows && is_one_row && (gathers_well || hint.row == kEverywhere)) {
    to.row = kEverywhere;
    return builder.Each(kShuffleSublanes, With(vector, to));
  }
  if (!grows && from.column == kEverywhere && (gathers_well || hint.column == kEverywhere)) {
    return builder.Each(kShuffleSublanes, With(vector, to));
  }
  if (packing > 1 && from.bits != 4 && lower == target.sublanes &&
      higher == target.FullRows(from.bits)) {
    if (vector.unpacked >= 0) {
      vector.step = vector.unpacked;
    } else {
      vector = builder.Repacked(vector, 32, lower);
    }
    Vector result = builder.Each(kPack, With(vector, to));
    result.unpacked = vector.step;
    return result;
  }
  vector = Spread(vector);
  to = Toward(target, vector.layout, tile_rows, hint);
  if (target.generation >= 6) return RetiledInRounds(builder, vector, to);
  if (target.generation == 5 && !grows && vector.layout.row < tile_rows) {
    return RetiledByRotations(builder, vector, target.Retiled(vector.layout, tile_rows));
  }
  // Stores and loads are never merged, so each register goes through memory.
  vector.repeats = {};
  return builder.Each(kLoad, With(builder.Each(kStore, vector), to));
}

// Each row gets registers of its own, and is rotated to its place in them.
Vector RowsApart(Builder& builder, Vector vector, int64_t row) {
  const Layout from = vector.layout;
  const int64_t rows = vector.extent().rows;
  vector.layout.form = Form::kRow;
  if (from.row == kEverywhere) {
    vector.repeats.planes *= static_cast<double>(rows);
    return vector;
  }
  vector.layout.row = row;
  vector.repeats.rows = 1;
  const double packing = from.packing();
  return builder.Each(kShuffleSublanes, vector, 2 - 1 / packing);
}

// Each row is rotated to its place, and all but the first of a register are selected into it.
Vector RowsTogether(Builder& builder, Vector vector, int64_t row) {
  const Target& target = builder.target();
  const double rows = builder.Count(vector) * static_cast<double>(target.Columns(vector.layout)) /
                      static_cast<double>(target.lanes);
  vector.layout.form = Form::kMatrix;
  vector.layout.row = row;
  vector.repeats = {.columns = vector.repeats.columns};
  vector = builder.Add(kShuffleSublanes, rows, vector);
  return builder.Add(kAlu, rows - builder.Count(vector), vector);
}

// Each register of the column is gathered into the lanes, and selected into the row.
Vector ColumnsToRows(Builder& builder, Vector vector, int64_t column) {
  const Target& target = builder.target();
  if (vector.layout.column != kEverywhere) vector = builder.Each(kShuffleLanes, vector);
  const bool is_uniform = vector.layout.row == kEverywhere;
  const Extent pieces = builder.Distinct(vector);
  vector.layout = {32, target.sublanes, Form::kRow, kEverywhere, is_uniform ? kEverywhere : column};
  vector.repeats = {.planes = vector.repeats.planes};
  if (is_uniform) return vector;
  const auto gathers = static_cast<double>(pieces.count());
  const auto patterns = static_cast<double>(std::min(pieces.rows, target.lanes / target.sublanes));
  vector = builder.Add(kShuffleSublanes, gathers, vector);
  return builder.Add(kAlu, gathers - builder.Count(vector) + patterns - 1, vector);
}

bool HasFormForFree(const Vector& vector, Form form, const Target& target) {
  Layout other = vector.layout;
  other.form = form;
  return Serves(vector.shape, vector.layout, other, target);
}

Vector Reformed(Builder& builder, Vector vector, const Layout& want) {
  const Target& target = builder.target();
  const Layout from = vector.layout;
  if (from.form == want.form || HasFormForFree(vector, want.form, target)) {
    vector.layout.form = want.form;
    return vector;
  }
  if (from.form == Form::kMatrix && want.form == Form::kRow) {
    return RowsApart(builder, vector, OrZero(want.row));
  }
  if (from.bits == 32 && from.form == Form::kRow && want.form == Form::kMatrix) {
    return RowsTogether(builder, vector, OrZero(want.row));
  }
  const Layout wide = target.Retiled({32, 1, want.form, want.row, want.column}, target.sublanes);
  if (from.bits == 32 && target.IsFull(from)) {
    if (want.form == Form::kColumn) return RowsToColumns(builder, vector, vector.shape, wide);
    return Reformed(builder, ColumnsToRows(builder, vector, OrZero(wide.column)), want);
  }
  // The rest is done on whole registers of 32-bit values.
  const int64_t tile_rows = std::max(from.tile_rows, target.sublanes);
  vector = Retiled(builder, vector, tile_rows, want);
  if (from.bits < 32) vector = builder.Repacked(vector, 32, target.sublanes);
  vector = Reformed(builder, vector, wide);
  if (from.bits < 32) vector = builder.Repacked(vector, from.bits, tile_rows);
  return Retiled(builder, vector, from.tile_rows, want);
}

// How many registers of a line have data on both sides of `split`.
int64_t Straddling(int64_t offset, int64_t length, int64_t size, int64_t split) {
  if (split == 0) return 0;
  const int64_t first = offset < split ? 0 : 1;
  return std::max<int64_t>(0, (offset + length - 1 + size - split) / size - first);
}

Vector ShiftedRows(Builder& builder, Vector vector, int64_t row) {
  const Target& target = builder.target();
  const Layout from = vector.layout;
  const int64_t rows = vector.extent().rows;
  const int64_t shift = (row - from.row + from.tile_rows) % from.tile_rows;
  // Rows that share a word with others take two shifts and two rotations, which are then joined.
  const bool splits_words = shift % from.packing() != 0;
  vector = builder.Each(kShuffleSublanes, vector, !splits_words ? 1 : rows == 1 ? 2 : 5);
  vector.layout.row = row;
  const Extent into = builder.Distinct(vector);
  const int64_t blends = std::min(into.rows, Straddling(row, rows, from.tile_rows, shift));
  const int64_t returns = target.IsFull(from) ? 0 : into.rows - (row < shift ? 0 : 1);
  return builder.Add(kAlu, static_cast<double>(into.planes * into.columns * (blends + returns)),
                     vector);
}

Vector ShiftedColumns(Builder& builder, Vector vector, int64_t column) {
  const Target& target = builder.target();
  const int64_t width = target.Columns(vector.layout);
  const int64_t columns = vector.extent().columns;
  const int64_t shift = (column - vector.layout.column + width) % width;
  const int64_t lanes = shift % target.lanes;
  if (lanes != 0) vector = builder.Each(kShuffleLanes, vector);
  // Columns that move on to another tile move down the sublanes too.
  const int64_t tiles = shift / target.lanes;
  const bool reaches_left = lanes != 0 && (column % target.lanes < lanes ||
                                           column % target.lanes + columns > target.lanes);
  const bool reaches_right = lanes == 0 || column % target.lanes + columns > lanes;
  const int rotations =
      (reaches_right && tiles != 0) + (reaches_left && (tiles + 1) * target.lanes != width);
  vector = builder.Each(kShuffleSublanes, vector, rotations);
  vector.layout.column = column;
  const Extent into = builder.Distinct(vector);
  int64_t blends = Straddling(column, columns, width, shift);
  if (width > target.lanes && reaches_left && reaches_right) {
    blends = into.columns + (tiles == 0 || (tiles + 1) * target.lanes == width ? 1 : 2) *
                                (shift < width / 2 || into.columns > 1 ? into.columns - 1 : 0);
  }
  return builder.Add(kAlu, static_cast<double>(into.planes * into.rows * blends), vector);
}

Vector Shifted(Builder& builder, Vector vector, const Layout& want) {
  const auto moves = [](int64_t from, int64_t to) {
    return from != to && from != kEverywhere && to != kEverywhere;
  };
  if (moves(vector.layout.row, want.row)) vector = ShiftedRows(builder, vector, want.row);
  if (moves(vector.layout.column, want.column)) {
    // A packed line is shifted as the first row of a matrix.
    const bool is_packed_line = want.bits < 32 && want.tile_rows == 1;
    if (is_packed_line) vector = Retiled(builder, vector, want.packing(), want);
    vector = ShiftedColumns(builder, vector, want.column % builder.target().Columns(vector.layout));
    if (is_packed_line) vector = Retiled(builder, vector, 1, want);
  }
  return With(vector, want);
}

Vector Rearranged(Builder& builder, Vector vector, const Layout& want) {
  const Target& target = builder.target();
  const Layout& have = vector.layout;
  if (Serves(vector.shape, have, want, target)) return With(vector, want);
  if (HasFormForFree(vector, want.form, target)) vector.layout.form = want.form;
  vector = Retiled(builder, vector, want.tile_rows, want);
  return Shifted(builder, Reformed(builder, vector, want), want);
}

// Masks cannot be moved, so they become numbers and are compared with zero afterwards.
Vector MovedMask(Builder& builder, const Vector& mask, const Layout& want) {
  if (mask.layout == want) return mask;
  return builder.Each(kAlu, Rearranged(builder, builder.Each(kAlu, mask), want));
}

Vector ResizedMask(Builder& builder, Vector mask, const Layout& want) {
  const Target& target = builder.target();
  const Layout from = mask.layout;
  if (target.TileColumns(from) != target.lanes || target.TileColumns(want) != target.lanes) {
    builder.Refuse(Limitation::kMaskOfPackedLine);
  }
  const int64_t tile_rows =
      std::max<int64_t>({std::min(from.tile_rows, want.tile_rows), from.packing(), want.packing()});
  Layout middle = target.Retiled(from, tile_rows);
  middle.form = want.form;
  mask = MovedMask(builder, mask, middle);
  if (from.bits == 32 && want.bits == 16 && target.IsFull(middle)) {
    mask = builder.Repacked(mask, want.bits, tile_rows);
  } else {
    mask = builder.Each(kAlu, builder.Repacked(builder.Each(kAlu, mask), want.bits, tile_rows));
  }
  return MovedMask(builder, mask, want);
}

}  // namespace

Vector RowsToColumns(Builder& builder, Vector vector, const Shape& shape, const Layout& want) {
  const Vector source = vector;
  const auto rows = static_cast<double>(source.extent().rows);
  const bool has_one_row = source.layout.row == kEverywhere;
  // Each row is first spread over the sublanes.
  if (!has_one_row) {
    const Extent registers = builder.Distinct(source);
    vector = builder.Add(kShuffleSublanes,
                         static_cast<double>(registers.planes * registers.columns) * rows, vector);
  }
  vector.shape = shape;
  vector.layout = want;
  vector.repeats = {.planes = source.repeats.planes * (has_one_row ? rows : 1),
                    .rows = source.repeats.columns,
                    .columns = Repeats::kAlways};
  return builder.Each(kShuffleLanes, vector, source.layout.column == kEverywhere ? 0 : 1);
}

Vector Relayout(Builder& builder, Vector vector, const Layout& want) {
  const Layout& have = vector.layout;
  const bool is_free =
      IsUniform(vector.shape, have) && (have.form == Form::kMatrix || want.form != Form::kMatrix);
  if (vector.is_splat || (is_free && have.bits == want.bits)) {
    vector.repeats.rows = vector.repeats.columns = Repeats::kAlways;
    if (have.form == Form::kMatrix && want.form != Form::kMatrix) {
      vector.repeats.planes *= static_cast<double>(vector.extent().rows);
    }
    return With(vector, want);
  }
  if (have.bits != want.bits) return ResizedMask(builder, vector, want);
  return vector.is_mask ? MovedMask(builder, vector, want) : Rearranged(builder, vector, want);
}

}  // namespace pallas_sim::layout
