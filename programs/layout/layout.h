#pragma once

#include <cstdint>
#include <optional>

#include "memory/shape.h"
#include "sim/chip.h"

// How a TensorCore's compiler lays vectors out in registers. docs/compiler.md explains the terms.
namespace pallas_sim::layout {

// Which of a vector's dimensions lie within a register. Each index of the others is a plane.
enum class Form : uint8_t {
  // The last two, down the sublanes and along the lanes.
  kMatrix,
  // The last one, along the lanes.
  kRow,
  // The last one, down the sublanes, as after a reduction across lanes.
  kColumn,
};

// An offset that says that all rows, or all columns, of a register are the same.
inline constexpr int64_t kEverywhere = -1;

struct Layout {
  int packing() const { return 32 / bits; }
  bool operator==(const Layout&) const = default;

  // A mask has the bits of what it selects from.
  int bits = 32;
  // A register holds this many rows. The fewer they are, the more tiles it holds side by side.
  int64_t tile_rows = 1;
  Form form = Form::kMatrix;
  // Where the first element lies in the first register.
  int64_t row = 0;
  int64_t column = 0;
};

// The sizes of a vector, or of the array of its registers.
struct Extent {
  int64_t count() const { return planes * rows * columns; }
  bool HasPlanesLike(const Extent& other) const {
    return rows == other.rows && columns == other.columns;
  }

  int64_t planes = 1;
  int64_t rows = 1;
  int64_t columns = 1;
};

Extent ExtentOf(const Shape& shape, Form form);

constexpr int64_t OrZero(int64_t offset) { return offset == kEverywhere ? 0 : offset; }
constexpr int64_t Wrapped(int64_t offset, int64_t size) {
  return offset == kEverywhere ? offset : offset % size;
}

// What the layouts of one chip depend on.
struct Target {
  explicit Target(const Chip& chip);

  int64_t FullRows(int bits) const { return sublanes * (32 / bits); }
  // Each register is one tile.
  Layout Full(int bits, Form form = Form::kMatrix) const { return {bits, FullRows(bits), form}; }
  bool IsFull(const Layout& layout) const { return layout.tile_rows == FullRows(layout.bits); }
  // Whether XLA gives arrays of this width tiles of a whole register, and not of eight rows.
  bool HasTallTiles(int bits) const { return bits <= widest_tall_bits; }

  // How many columns one register holds, and one tile.
  int64_t Columns(const Layout& layout) const {
    return FullRows(layout.bits) / layout.tile_rows * lanes;
  }
  int64_t TileColumns(const Layout& layout) const {
    return layout.tile_rows == 1 ? lanes * layout.packing() : lanes;
  }
  Extent Registers(const Shape& shape, const Layout& layout) const;
  // The same offsets, as far as they fall within a register of the new tiling.
  Layout Retiled(Layout layout, int64_t tile_rows) const;

  int generation;
  int64_t sublanes;
  int64_t lanes;
  int64_t mxu_side;
  int widest_tall_bits;
};

// One row in tiles of one row fills them, and so counts as lying everywhere.
int64_t RowOffset(const Shape& shape, const Layout& layout);
// Whether all elements of a plane are the same.
bool IsUniform(const Shape& shape, const Layout& layout);
// Whether registers in the layout `have` already are in the layout `want`.
bool Serves(const Shape& shape, const Layout& have, const Layout& want, const Target& target);
// A layout that both serve, if there is one.
std::optional<Layout> Shared(const Shape& shape, const Layout& a, const Layout& b);

}  // namespace pallas_sim::layout
