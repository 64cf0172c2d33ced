#include "programs/cost/layout.h"

#include <algorithm>

namespace pallas_sim::cost {
namespace {

constexpr int kLookBack = 3;

int64_t LastSize(const ir::Type& type) { return type.shape.empty() ? 1 : type.shape.back(); }
bool IsOneRow(const ir::Type& type) { return type.elements() == LastSize(type); }

}  // namespace

bool NamesDimension(const ir::Op& op, std::string_view attribute, int dim) {
  const ir::Attribute* found = op.Find(attribute);
  if (found == nullptr) return false;
  if (found->kind == ir::Attribute::Kind::kInteger) return found->integer == dim;
  return std::ranges::find(found->items, dim, &ir::Attribute::integer) != found->items.end();
}

bool ReducesLanes(const ir::Op& op) {
  const int last = op.Operand(0).type.rank() - 1;
  return NamesDimension(op, "reduction_dims", last) || NamesDimension(op, "axis", last) ||
         NamesDimension(op, "dim", last) || NamesDimension(op, "dimensions", last);
}

Layouts::Layouts(const Chip& chip, CoreKind core)
    : sublanes_(core == CoreKind::kTensorCore ? chip.tensor_core.sublanes : 1),
      lanes_(core == CoreKind::kTensorCore ? chip.tensor_core.lanes
                                           : std::max(1, chip.sparse_core.lanes)) {}

void Layouts::Define(const ir::Op& op) {
  for (const ir::Value* result : op.results) {
    if (result->type.is_vector()) known_.emplace(result, Infer(op, kLookBack));
  }
}

Layout Layouts::Of(const ir::Value& value) const { return Find(value, kLookBack); }

Layout Layouts::Find(const ir::Value& value, int depth) const {
  if (!value.type.is_vector()) return {.same_rows = true, .same_lanes = true};
  if (const auto found = known_.find(&value); found != known_.end()) return found->second;
  if (value.definition == nullptr || depth == 0) return {};
  return Infer(*value.definition, depth - 1);
}

Layout Layouts::Infer(const ir::Op& op, int depth) const {
  const ir::Type& type = op.Result().type;
  if (op.Has(Trait::kConstant)) {
    const ir::Attribute* value = op.Find("value");
    const bool splat = value != nullptr && value->items.size() == 1;
    return {.same_rows = splat, .same_lanes = splat};
  }
  if (op.Has(Trait::kIota)) {
    const bool along_lanes = NamesDimension(op, "dimensions", type.rank() - 1);
    return {.same_rows = along_lanes, .same_lanes = !along_lanes};
  }
  if (op.operands.empty()) return {};
  if (op.Has(Trait::kKeepsLayout)) {
    Layout layout = {.same_rows = true, .same_lanes = true};
    for (const ir::Value* operand : op.operands) {
      const Layout other = Find(*operand, depth);
      layout = {layout.same_rows && other.same_rows, layout.same_lanes && other.same_lanes,
                layout.column || other.column};
    }
    return layout;
  }
  const ir::Value& source = op.Operand(0);
  if (op.Has(Trait::kBroadcast)) {
    if (!source.type.is_vector()) return Find(source, depth);
    const Layout from = Find(source, depth);
    return {.same_rows = from.same_rows || IsOneRow(source.type),
            .same_lanes = from.same_lanes || LastSize(source.type) == 1};
  }
  if (op.Has(Trait::kReduction)) {
    const bool lanes = ReducesLanes(op);
    return {.same_lanes = lanes, .column = lanes && type.rank() < source.type.rank()};
  }
  if (op.Has(Trait::kReshape) && source.type.is_vector()) {
    const Layout from = Find(source, depth);
    if (from.same_rows && from.same_lanes) return {.same_rows = true, .same_lanes = true};
    if (LastSize(type) == 1) return {.same_lanes = from.same_lanes};
    if (LastSize(source.type) == 1) return {.same_lanes = from.same_lanes, .column = true};
  }
  return {};
}

double Layouts::Registers(const ir::Type& type, Layout layout) const {
  if (!type.is_vector() || type.elements() == 0) return 0;
  // A mask has the layout of what it selects from.
  const int packing = type.element == ElementType::kI1 ? 1 : 32 / BitsOf(type.element);
  if (sublanes_ == 1) return static_cast<double>(CeilDiv(type.elements(), lanes_ * packing));

  const int64_t columns = layout.column ? 1 : LastSize(type);
  int64_t rows = LastSize(type);
  if (!layout.column) rows = type.rank() >= 2 ? type.shape[type.rank() - 2] : 1;
  const int64_t across = layout.same_lanes ? 1 : CeilDiv(columns, lanes_);
  if (layout.same_rows) return static_cast<double>(across);
  const int64_t planes = type.elements() / (rows * columns);
  return static_cast<double>(planes * CeilDiv(rows, sublanes_ * packing) * across);
}

}  // namespace pallas_sim::cost
