#include "programs/layout/tiling.h"

#include <algorithm>
#include <bit>

namespace pallas_sim::layout {
namespace {

Tiling TilingOfArray(const ir::Type& type, bool is_argument, const Target& target) {
  const int bits = std::max(BitsOf(type.element), 2);
  const int64_t packing = 32 / bits;
  const Extent size = ExtentOf(type.shape, Form::kMatrix);
  const bool is_line = type.rank() < 2;
  const bool has_plain_rows = !is_line && size.columns <= target.lanes;
  if (has_plain_rows && bits == 32) return {1, true};

  const int64_t rows = is_line ? CeilDiv(size.columns, target.lanes) : size.rows;
  // XLA lays out the arguments, and Mosaic the rest.
  const bool is_tall =
      target.HasTallTiles(bits) || (bits == 16 && !is_argument && target.generation >= 6);
  if (!is_line && is_tall && rows % target.FullRows(bits) == 0) {
    return {target.FullRows(bits), has_plain_rows};
  }
  const int64_t lowest = packing * (target.generation < 4 ? 2 : 1);
  const auto fitting = static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(rows)));
  return {std::max(lowest, std::min(fitting, target.sublanes)), has_plain_rows};
}

}  // namespace

Tiling TilingOf(const ir::Value& ref, const Target& target) {
  const ir::Value* array = &ref;
  const ir::Value* last_reshaped = nullptr;
  while (array->definition != nullptr && !array->definition->operands.empty()) {
    const ir::Value& source = array->definition->Operand(0);
    if (last_reshaped == nullptr && !array->IsFrom(Trait::kSliceRef | Trait::kSqueezeRef) &&
        array->type.shape != source.type.shape) {
      last_reshaped = array;
    }
    array = &source;
  }
  Tiling tiling = TilingOfArray(array->type, array->definition == nullptr, target);
  tiling.rows =
      std::max<int64_t>(1, tiling.rows * BitsOf(array->type.element) / BitsOf(ref.type.element));
  if (last_reshaped != nullptr) {
    tiling.has_plain_rows = ExtentOf(last_reshaped->type.shape, Form::kRow).columns <= target.lanes;
  }
  return tiling;
}

}  // namespace pallas_sim::layout
