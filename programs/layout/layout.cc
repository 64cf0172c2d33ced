#include "programs/layout/layout.h"

#include <algorithm>

namespace pallas_sim::layout {
namespace {

bool Covers(int64_t have, int64_t want) { return have == kEverywhere || have == want; }

bool CanBecomeAny(const Shape& shape, const Layout& layout, Form wanted) {
  return IsUniform(shape, layout) && (layout.form == Form::kMatrix || wanted != Form::kMatrix);
}

}  // namespace

Extent ExtentOf(const Shape& shape, Form form) {
  const size_t rank = shape.size();
  const int64_t last = rank >= 1 ? std::max<int64_t>(shape[rank - 1], 1) : 1;
  Extent extent = {.columns = last};
  if (form == Form::kColumn) extent = {.rows = last};
  if (form == Form::kMatrix && rank >= 2) extent.rows = std::max<int64_t>(shape[rank - 2], 1);
  extent.planes = ElementCount(shape) / (extent.rows * extent.columns);
  return extent;
}

// After `TpuInfo.get_sublane_tiling` in JAX.
Target::Target(const Chip& chip)
    : generation(chip.generation),
      sublanes(chip.tensor_core.sublanes),
      lanes(chip.tensor_core.lanes),
      mxu_side(chip.tensor_core.mxu_side),
      widest_tall_bits(generation >= 7 ? 16 : 8) {}

Extent Target::Registers(const Shape& shape, const Layout& layout) const {
  const Extent size = ExtentOf(shape, layout.form);
  const auto across = [](int64_t offset, int64_t length, int64_t step) {
    return offset == kEverywhere ? 1 : CeilDiv(offset + length, step);
  };
  return {size.planes, across(layout.row, size.rows, layout.tile_rows),
          across(layout.column, size.columns, Columns(layout))};
}

Layout Target::Retiled(Layout layout, int64_t tile_rows) const {
  layout.tile_rows = std::clamp<int64_t>(tile_rows, 1, FullRows(layout.bits));
  layout.row = Wrapped(layout.row, layout.tile_rows);
  layout.column = Wrapped(layout.column, Columns(layout));
  return layout;
}

int64_t RowOffset(const Shape& shape, const Layout& layout) {
  return layout.tile_rows == 1 && ExtentOf(shape, layout.form).rows == 1 ? kEverywhere : layout.row;
}

bool IsUniform(const Shape& shape, const Layout& layout) {
  return layout.column == kEverywhere && RowOffset(shape, layout) == kEverywhere;
}

bool Serves(const Shape& shape, const Layout& have, const Layout& want, const Target& target) {
  if (have.bits != want.bits || !Covers(have.row, want.row) || !Covers(have.column, want.column)) {
    return false;
  }
  const Extent size = ExtentOf(shape, have.form);
  const bool in_single_rows = have.tile_rows == 1 && want.tile_rows == 1 &&
                              have.form != Form::kColumn && want.form != Form::kColumn;
  if (!in_single_rows && !size.HasPlanesLike(ExtentOf(shape, want.form))) return false;
  // The first tile is in the same place whatever the tiling.
  return have.tile_rows == want.tile_rows ||
         (target.TileColumns(have) == target.TileColumns(want) &&
          OrZero(have.column) + size.columns <= target.lanes &&
          OrZero(have.row) + size.rows <= std::min(have.tile_rows, want.tile_rows));
}

std::optional<Layout> Shared(const Shape& shape, const Layout& a, const Layout& b) {
  if (CanBecomeAny(shape, a, b.form)) return b;
  if (CanBecomeAny(shape, b, a.form)) return a;
  Layout both = a;
  if (a.row == kEverywhere) both.row = b.row;
  if (a.column == kEverywhere) both.column = b.column;
  const bool agree = a.bits == b.bits && a.tile_rows == b.tile_rows && Covers(b.row, both.row) &&
                     Covers(b.column, both.column) &&
                     ExtentOf(shape, a.form).HasPlanesLike(ExtentOf(shape, b.form));
  return agree ? std::optional(both) : std::nullopt;
}

}  // namespace pallas_sim::layout
