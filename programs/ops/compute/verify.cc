#include "programs/ops/compute/verify.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"

namespace pallas_sim::compute {
namespace {

bool HoldsNumbers(const ir::Value* value) {
  const ir::Type& type = value->type;
  return (type.is_scalar() || type.is_vector()) && !IsSemaphore(type.element) &&
         std::ranges::all_of(type.shape, [](int64_t size) { return size > 0; });
}

}  // namespace

void RequireValues(const ir::Op& op, size_t operands, size_t results) {
  if (op.operands.size() != operands || op.results.size() != results) {
    op.Require(false, absl::StrCat(operands, " operands and ", results, " results"));
  }
  op.Require(std::ranges::all_of(op.operands, HoldsNumbers) &&
                 std::ranges::all_of(op.results, HoldsNumbers),
             "scalars or non-empty vectors of numbers");
}

void RequireVectorsOfOneType(const ir::Op& op, size_t operands) {
  RequireValues(op, operands);
  const ir::Type& result = op.Result().type;
  const auto matches = [&](const ir::Value* value) {
    return value->type.rank() > 0 && value->type.element == result.element;
  };
  op.Require(result.rank() > 0 && std::ranges::all_of(op.operands, matches),
             "vectors of one element type");
}

void RequireResultShape(const ir::Op& op, std::span<const int64_t> shape) {
  if (std::ranges::equal(op.Result().type.shape, shape)) return;
  op.Require(false, absl::StrCat("a result of shape [", absl::StrJoin(shape, ", "), "]"));
}

void RequireScalarI32(const ir::Op& op, const ir::Value& value) {
  op.Require(value.type.is_scalar() && value.type.element == ElementType::kI32, "an i32 scalar");
}

void RequireDimensions(const ir::Op& op, std::span<const int64_t> dimensions,
                       const ir::Type& type) {
  for (const int64_t d : dimensions) {
    op.Require(d >= 0 && d < type.rank() && std::ranges::count(dimensions, d) == 1,
               "distinct dimensions within the rank");
  }
}

int DimensionOf(const ir::Op& op, std::string_view attribute, const ir::Type& type) {
  const int64_t dimension = op.Integer(attribute);
  RequireDimensions(op, {&dimension, 1}, type);
  return static_cast<int>(dimension);
}

Shape IntegersOf(const ir::Op& op, const ir::Attribute& list) {
  op.Require(list.kind == ir::Attribute::Kind::kList, "a list of integers");
  Shape integers;
  for (const ir::Attribute& item : list.items) {
    op.Require(item.kind == ir::Attribute::Kind::kInteger, "a list of integers");
    integers.push_back(item.integer);
  }
  return integers;
}

ElementType ElementTypeOf(const ir::Op& op, std::string_view attribute) {
  const ir::Attribute& named = op.Get(attribute);
  op.Require(named.kind == ir::Attribute::Kind::kType && named.type.is_scalar() &&
                 !IsSemaphore(named.type.element),
             "an attribute that names an element type");
  return named.type.element;
}

}  // namespace pallas_sim::compute
