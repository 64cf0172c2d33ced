// Loads and stores. A value keeps the tiling of its ref, unless the access can change it for free.

#include <algorithm>
#include <array>

#include "programs/layout/rules.h"
#include "programs/layout/tiling.h"

namespace pallas_sim::layout {
namespace {

class Access {
 public:
  explicit Access(Builder& builder)
      : builder_(builder),
        target_(builder.target()),
        access_(builder.op()),
        tiling_(TilingOf(access_.ref, target_)),
        bits_(std::max(2, BitsOf(access_.value.type.element))),
        size_(ExtentOf(access_.value.type.shape, Form::kMatrix)),
        ref_size_(ExtentOf(access_.ref.type.shape, Form::kMatrix)) {}

  const LoadOrStoreOp& op() const { return access_; }

  // A store to plain rows can begin at any sublane, and so takes `stored_row` as it is.
  Layout Pick(int64_t stored_row = 0) const {
    if (access_.value.type.rank() < 2 || access_.indices.size() < 2) return OfLine();
    if (builder_.op().Has(Trait::kStridedAccess)) return OfStridedRows();
    Layout layout = target_.Retiled({.bits = bits_}, tiling_.rows);
    layout.column = Offset(1, target_.lanes, Limitation::kUnalignedLanes);
    const bool is_word_row = bits_ == 32 && size_.rows == 1;
    if (is_word_row && size_.columns > target_.lanes) return target_.Retiled(layout, 1);
    const bool is_wide = size_.rows >= target_.sublanes && size_.columns > target_.lanes;
    const int64_t row = Offset(
        2, tiling_.rows, is_wide ? Limitation::kUnalignedRows : Limitation::kFewUnalignedRows);
    if (bits_ < 32 || (!is_word_row && ref_size_.columns > target_.lanes)) layout.row = row;
    if (bits_ == 32 && tiling_.has_plain_rows && (access_.is_store || ref_size_.rows > 1)) {
      layout.tile_rows = target_.sublanes;
      layout.row = OrZero(stored_row) % target_.sublanes;
    } else if (is_word_row && !access_.is_store && target_.IsFull(layout)) {
      layout.row = kEverywhere;
    }
    return layout;
  }

 private:
  // Where in a tile the access begins, in the dimension that is so many from the end.
  int64_t Offset(size_t from_end, int64_t tile, Limitation if_unaligned) const {
    if (access_.indices.size() < from_end) return 0;
    const ir::Value& index = *access_.indices[access_.indices.size() - from_end];
    const Divisibility& divisibility = builder_.divisibility();
    if (const auto constant = ir::ConstantInteger(index)) return (*constant % tile + tile) % tile;
    if (!divisibility.IsFolded(index) && !divisibility.MayBeMultiple(index, tile)) {
      builder_.Refuse(if_unaligned);
    }
    return 0;
  }

  Layout OfLine() const {
    Layout layout = {.bits = bits_, .form = Form::kRow};
    // A line that is cut from a matrix has the tiles of one row.
    const int64_t tile = target_.lanes * tiling_.rows;
    const int64_t width = target_.TileColumns(layout);
    const size_t refused = builder_.Here().refusals;
    layout.column = Offset(1, target_.lanes, Limitation::kUnalignedLanes);
    if (builder_.Here().refusals == refused) {
      layout.column = Offset(1, std::max(tile, width), Limitation::kUnalignedLine) % width;
    }
    if (builder_.op().Has(Trait::kStridedAccess)) CheckLaneStride();
    return layout;
  }

  Layout OfStridedRows() const {
    CheckLaneStride();
    if (bits_ != 32) builder_.Refuse(Limitation::kNarrowStridedAccess);
    if (!tiling_.has_plain_rows || ir::ConstantInteger(*access_.indices.back()) != 0) {
      builder_.Refuse(Limitation::kStridedAccessWidth);
    }
    return target_.Full(bits_);
  }

  void CheckLaneStride() const {
    const Shape strides = builder_.op().Integers("strides");
    if (!strides.empty() && strides.back() != 1) builder_.Refuse(Limitation::kLaneStride);
  }

  Builder& builder_;
  const Target& target_;
  LoadOrStoreOp access_;
  Tiling tiling_;
  int bits_;
  Extent size_;
  Extent ref_size_;
};

// The part [begin, end) of a register's rows or columns that so many registers have.
struct Span {
  int64_t begin = 0;
  int64_t end = 0;
  int64_t registers = 0;
};

// The first register of a line, those in the middle, and the last.
std::array<Span, 3> SpansOf(int64_t offset, int64_t length, int64_t size, int64_t registers) {
  if (offset == kEverywhere) return {{{0, size, 1}}};
  const int64_t end = (offset + length - 1) % size + 1;
  if (offset + length <= size) return {{{offset, end, 1}}};
  const int64_t first = offset == 0 ? 0 : 1;
  const int64_t last = end == size ? 0 : 1;
  return {{{offset, size, first},
           {0, size, std::max<int64_t>(0, registers - first - last)},
           {0, end, last}}};
}

}  // namespace

Edges EdgesOf(const Builder& builder, const Vector& vector, bool masks_sublanes) {
  const Target& target = builder.target();
  const Layout& layout = vector.layout;
  const Extent size = vector.extent();
  const Extent registers = builder.Distinct(vector);
  const int64_t width = target.Columns(layout);
  Edges edges;
  for (const Span& rows : SpansOf(layout.row, size.rows, layout.tile_rows, registers.rows)) {
    for (const Span& columns : SpansOf(layout.column, size.columns, width, registers.columns)) {
      const auto count = static_cast<double>(registers.planes * rows.registers * columns.registers);
      const bool is_whole =
          rows.end - rows.begin == layout.tile_rows && columns.end - columns.begin == width;
      if (count == 0 || is_whole) continue;
      edges.partial += count;
      if (layout.tile_rows == 1) {
        edges.mask_ops += 3;
        continue;
      }
      const bool splits = rows.begin % layout.packing() != 0 || rows.end % layout.packing() != 0;
      const bool masks_lanes = columns.begin % target.lanes != 0 || columns.end % target.lanes != 0;
      const int64_t tiles = CeilDiv(columns.end, target.lanes) - columns.begin / target.lanes;
      if (splits) edges.split_words += count;
      if (splits || masks_lanes || masks_sublanes) {
        edges.mask_ops += static_cast<double>((splits ? 2 : 1) * tiles - 1);
      }
    }
  }
  return edges;
}

Vector Load(Builder& builder) {
  const Access access(builder);
  Vector result = builder.Result(access.Pick());
  result = builder.Each(Action::kLoad, result);
  if (access.op().mask != nullptr) builder.AddInput(result, {builder.Of(*access.op().mask).step});
  return result;
}

void Store(Builder& builder) {
  const Access access(builder);
  const Vector& given = builder.Of(access.op().value);
  const Layout layout = access.Pick(given.layout.row);
  Vector value = builder.In(given, layout);
  const ir::Value* mask = access.op().mask;
  const Input masked = {mask != nullptr ? builder.In(builder.Of(*mask), layout).step : -1};
  const int64_t word_columns = builder.target().TileColumns(layout);
  if (layout.bits < 32 && layout.tile_rows == 1 &&
      (layout.column != 0 || value.extent().columns % word_columns != 0)) {
    builder.Refuse(Limitation::kPartOfPackedLine);
  }
  // A store masks whole words, so one that it shares with other data is read and blended.
  value.repeats = {};
  Edges edges = EdgesOf(builder, value, /*masks_sublanes=*/false);
  if (edges.mask_ops > 0 && !builder.HasNewEdges(value)) edges.mask_ops = 0;
  const double added = builder.op().Flag("add") ? builder.Count(value) : 0;
  if (edges.split_words + added > 0) {
    value = builder.Add(Action::kLoad, edges.split_words + added, value);
  }
  if (edges.split_words + added + edges.mask_ops > 0) {
    value = builder.Add(Action::kAlu, edges.split_words + added + edges.mask_ops, value);
  }
  builder.Add(Action::kStore, builder.Count(value), value, {masked});
}

}  // namespace pallas_sim::layout
