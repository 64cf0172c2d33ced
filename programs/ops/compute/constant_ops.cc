// Values that depend on no operand.

#include <sys/mman.h>

#include <array>
#include <vector>

#include "programs/ops/compute/families.h"
#include "programs/ops/compute/movement.h"
#include "programs/ops/compute/values.h"
#include "programs/ops/compute/verify.h"
#include "programs/simd/float_format.h"
#include "programs/simd/strided_copy.h"

namespace pallas_sim::compute {
namespace {

using Bytes = std::vector<std::byte>;
using Kind = ir::Attribute::Kind;

// A larger vector that repeats itself is made anew each time, rather than kept.
constexpr int64_t kMaxResidentBytes = 1024;
constexpr int64_t kSharedZeroBytes = int64_t{64} << 20;

// Never written, so the system backs all of it with one page. Null if it could not be mapped.
const std::byte* SharedZeros() {
  static void* const zeros =
      mmap(nullptr, kSharedZeroBytes, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  return zeros == MAP_FAILED ? nullptr : static_cast<const std::byte*>(zeros);
}

void EmitResident(const ir::Op& op, OpBuilder& builder, Bytes value) {
  builder.Emit([result = builder.SlotOf(op.Result()), value = std::move(value)](Frame& frame) {
    frame.AliasConstant(result, value.data());
  });
}

// The result is `table`, read with `strides`.
void EmitRepeated(const ir::Op& op, OpBuilder& builder, Bytes table, const Shape& strides) {
  const ir::Type& type = op.Result().type;
  const simd::StridedCopy copy = simd::StridedCopy(ValueBytesOf(type.element), type.shape, strides)
                                     .ElementByElement(builder.options().reference);
  OfferRepetition(builder, type.shape, strides, table);
  if (type.value_bytes() <= kMaxResidentBytes) {
    Bytes value(type.value_bytes());
    copy.Run(table.data(), value.data());
    EmitResident(op, builder, std::move(value));
    return;
  }
  builder.Emit([result = builder.SlotOf(op.Result()), copy, table = std::move(table)](
                   Frame& frame) { copy.Run(table.data(), frame.Allocate(result)); });
}

uint32_t BitsOfNumber(const ir::Op& op, const ir::Attribute& number) {
  const ElementType type = op.Result().type.element;
  if (number.kind == Kind::kInteger) return number.integer & simd::AllBitsOf(type);
  op.Require(number.kind == Kind::kFloat && IsFloat(type), "a number of the result's type");
  return simd::Narrow(type, simd::Reading::kFloat,
                      simd::BitsOfFloat(static_cast<float>(number.real)));
}

// The hexadecimal form has whole bytes for an element, except that it may pack masks.
uint32_t BitsInHexadecimal(const ir::Op& op, const std::string& text, int64_t index) {
  const ir::Type& type = op.Result().type;
  const std::byte* bytes = simd::BytesOf(text.data());
  const int64_t stride = std::ssize(text) / type.elements();
  if (type.element == ElementType::kI1 && std::ssize(text) == CeilDiv(type.elements(), 8)) {
    return simd::BitsAt(bytes, 1, index / 8) >> (index % 8) & 1;
  }
  op.Require(stride >= ValueBytesOf(type.element), "a number for each element");
  return simd::BitsAt(bytes + index * stride, ValueBytesOf(type.element), 0) &
         simd::AllBitsOf(type.element);
}

Bytes TableOf(ElementType type, int64_t count, absl::FunctionRef<uint32_t(int64_t)> bits) {
  Bytes table(count * ValueBytesOf(type));
  for (int64_t i = 0; i < count; ++i) simd::SetBitsAt(table.data(), ValueBytesOf(type), i, bits(i));
  return table;
}

void Constant(const ir::Op& op, OpBuilder& builder) {
  RequireValues(op, 0);
  const ir::Type& type = op.Result().type;
  const ir::Attribute& value = op.Get("value");
  if (type.is_scalar()) {
    builder.Preset(op.Result(), BitsOfNumber(op, value));
    return;
  }
  op.Require(value.kind == Kind::kDense, "a dense value");
  if (IsConstantZero(op.Result()) && EmitSharedZeros(op, builder)) return;
  const auto bits = [&](int64_t i) {
    if (value.items.empty()) return BitsInHexadecimal(op, value.text, i);
    op.Require(i < std::ssize(value.items), "a number for each element");
    return BitsOfNumber(op, value.items[i]);
  };
  if (value.items.size() == 1) {
    EmitRepeated(op, builder, TableOf(type.element, 1, bits), Shape(type.rank(), 0));
  } else {
    EmitResident(op, builder, TableOf(type.element, type.elements(), bits));
  }
}

// Counts along `dimensions`, taken together in row-major order.
void Iota(const ir::Op& op, OpBuilder& builder) {
  RequireValues(op, 0);
  const ir::Type& type = op.Result().type;
  op.Require(type.is_vector() && IsInteger(type.element), "a vector of integers");
  const Shape dimensions = op.Integers("dimensions");
  RequireDimensions(op, dimensions, type);
  Shape strides(type.rank(), 0);
  int64_t count = 1;
  for (auto d = dimensions.rbegin(); d != dimensions.rend(); ++d) {
    strides[*d] = count;
    count *= type.shape[*d];
  }
  const auto bits = [&](int64_t i) -> uint32_t { return i & simd::AllBitsOf(type.element); };
  EmitRepeated(op, builder, TableOf(type.element, count, bits), strides);
}

using enum Effect;
using enum Trait;
constexpr auto kConstantOps = std::to_array<OpDefinition>({
    {"arith.constant", kPure, Constant, cost::Free, kArith | kConstant},
    {"tpu.iota", kPure, Iota, cost::Bitwise, kIota},
});

}  // namespace

bool EmitSharedZeros(const ir::Op& op, OpBuilder& builder) {
  const std::byte* zeros = SharedZeros();
  if (zeros == nullptr || op.Result().type.value_bytes() > kSharedZeroBytes) return false;
  builder.Emit([result = builder.SlotOf(op.Result()), zeros](Frame& frame) {
    frame.AliasConstant(result, zeros);
  });
  return true;
}

std::span<const OpDefinition> ConstantOps() { return kConstantOps; }

}  // namespace pallas_sim::compute
