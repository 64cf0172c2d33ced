// Integer arithmetic. Where MLIR leaves a result undefined, it is XLA's.

#include <algorithm>
#include <array>
#include <bit>

#include "host/count_ones.h"
#include "programs/ops/compute/elementwise.h"
#include "programs/ops/compute/families.h"

namespace pallas_sim::compute {
namespace {

using I32 = int32_t;
using U32 = uint32_t;
using simd::Kernel;

// A carry can take an undefined bit to any above it.
U32 SpreadUpward(U32 shadow) { return shadow | (0U - shadow); }

template <auto kFunction>
void Sum(const ir::Op& op, OpBuilder& builder) {
  constexpr auto kRule = [](U32, U32, U32 sx, U32 sy) { return SpreadUpward(sx | sy); };
  EmitCheap<kFunction>(op, builder, {.shadow_rule = Kernel::Map(kRule)});
}

void MultiplyWrapping(const ir::Op& op, OpBuilder& builder) {
  constexpr auto kRule = [](U32 x, U32 y, U32 sx, U32 sy) {
    return std::min(x | sx, y | sy) == 0 ? 0 : SpreadUpward(sx | sy);
  };
  EmitCheap<[](U32 x, U32 y) { return x * y; }>(op, builder, {.shadow_rule = Kernel::Map(kRule)});
}

// The results are the product's low and high halves.
template <typename Lane, typename Product>
void MultiplyExtended(const ir::Op& op, OpBuilder& builder) {
  const int bits = BitsOf(op.Result().type.element);
  for (const size_t half : {0, 1}) {
    const auto multiply = [shift = half * bits](Lane x, Lane y) {
      return static_cast<U32>(Product{x} * y >> shift);
    };
    EmitElementwise(op, builder, multiply, {.result_index = half, .result_count = 2});
  }
}

// Division by zero gives all ones, and the one quotient that overflows wraps.
constexpr auto kSignedQuotient = [](I32 x, I32 y) -> I32 {
  if (y == 0) return -1;
  return y == -1 ? static_cast<I32>(0U - x) : x / y;
};

constexpr auto kSignedRemainder = [](I32 x, I32 y) -> I32 {
  if (y == 0) return x;
  return y == -1 ? 0 : x % y;
};

// Vectors are divided as doubles, which hold the quotient well enough and, unlike integers, can be
// divided a host vector at a time. Floats are enough for 16 bits.
template <typename Float, bool kWantsRemainder>
constexpr auto kDivideAsFloats = [](I32 x, I32 y) -> U32 {
  const bool is_plain = static_cast<U32>(y) + 1 > 1;
  const U32 plain = static_cast<I32>(static_cast<Float>(x) / static_cast<Float>(is_plain ? y : 1));
  const U32 quotient = is_plain ? plain : y == 0 ? ~0U : 0U - x;
  return kWantsRemainder ? x - quotient * y : quotient;
};

template <auto kFunction, bool kWantsRemainder>
void SignedDivision(const ir::Op& op, OpBuilder& builder) {
  using Narrow = decltype(kDivideAsFloats<float, kWantsRemainder>);
  EmitElementwise(
      op, builder, kFunction,
      {.kernel = Kernel::Map(kDivideAsFloats<double, kWantsRemainder>),
       .cost = 8,
       .on_elements = simd::OnNarrowElements(op.Result().type.element, &Narrow::operator())});
}

template <auto kFunction, bool kWantsRemainder>
void UnsignedDivision(const ir::Op& op, OpBuilder& builder) {
  const Kernel kernel = Kernel::Map([](U32 x, U32 y) -> U32 {
    // The host converts only signed vectors, and the quotient by 2 or more fits one.
    const auto exactly = [](U32 n) { return static_cast<I32>(n ^ 1U << 31) + 0x1p31; };
    const U32 plain = static_cast<I32>(exactly(x) / exactly(std::max(y, 2U)));
    const U32 quotient = y > 1 ? plain : x | (y - 1);
    return kWantsRemainder ? x - quotient * y : quotient;
  });
  EmitElementwise(op, builder, kFunction, {.kernel = kernel, .cost = 8});
}

template <auto kFunction, auto kRule>
void Bitwise(const ir::Op& op, OpBuilder& builder) {
  using Byte = uint8_t;
  EmitElementwise(op, builder, kFunction,
                  {.kernel = Kernel::Map([](Byte x, Byte y) -> Byte { return kFunction(x, y); }),
                   .shadow_rule = Kernel::Map([](Byte x, Byte y, Byte sx, Byte sy) -> Byte {
                     return kRule(x, y, sx, sy);
                   }),
                   .bytewise = true});
}

// A defined 0 decides an AND, and a defined 1 an OR.
constexpr auto kAndRule = [](U32 x, U32 y, U32 sx, U32 sy) { return (sx & (sy | y)) | (sy & x); };
constexpr auto kOrRule = [](U32 x, U32 y, U32 sx, U32 sy) { return kAndRule(~x, ~y, sx, sy); };
constexpr auto kXorRule = [](U32, U32, U32 sx, U32 sy) { return sx | sy; };

template <auto kFunction>
void Shift(const ir::Op& op, OpBuilder& builder) {
  constexpr auto kRule = [](U32, U32 amount, U32 sx, U32 amount_shadow) {
    return static_cast<U32>(kFunction(sx, amount)) | (amount_shadow != 0 ? ~0U : 0);
  };
  EmitCheap<kFunction>(op, builder, {.shadow_rule = Kernel::Map(kRule)});
}

constexpr auto kShiftLeft = [](U32 x, U32 n) { return (x << (n & 31)) & (n < 32 ? ~0U : 0); };
constexpr auto kShiftRight = [](U32 x, U32 n) { return (x >> (n & 31)) & (n < 32 ? ~0U : 0); };
constexpr auto kShiftRightSigned = [](I32 x, U32 n) { return x >> std::min(n, 31U); };

void CountLeadingZeros(const ir::Op& op, OpBuilder& builder) {
  EmitElementwise(op, builder, [bits = BitsOf(op.Result().type.element)](U32 x) -> U32 {
    return bits - std::bit_width(x);
  });
}

using enum Effect;
using enum Trait;
constexpr auto kIntegerOps = std::to_array<OpDefinition>({
    {"arith.addi", kPure, Sum<[](U32 x, U32 y) { return x + y; }>, cost::Alu<1>,
     kArith | kLimitedWidths | kAdd | kWidens},
    {"arith.subi", kPure, Sum<[](U32 x, U32 y) { return x - y; }>, cost::Alu<1>,
     kArith | kLimitedWidths | kSubtract},
    {"arith.muli", kPure, MultiplyWrapping, cost::Alu<1>, kArith | kLimitedWidths | kMultiply},
    {"arith.mulsi_extended", kPure, MultiplyExtended<I32, int64_t>, cost::Alu<1>, kArith},
    {"arith.mului_extended", kPure, MultiplyExtended<U32, uint64_t>, cost::Alu<1>, kArith},
    {"arith.divsi", kPure, SignedDivision<kSignedQuotient, false>, cost::DivideIntegers,
     kArith | kLimitedWidths | kDivideSigned},
    {"arith.divui", kPure,
     UnsignedDivision<[](U32 x, U32 y) { return y == 0 ? ~0U : x / y; }, false>,
     cost::DivideIntegers, kArith | kLimitedWidths},
    {"arith.remsi", kPure, SignedDivision<kSignedRemainder, true>, cost::DivideIntegers, kArith},
    {"arith.remui", kPure, UnsignedDivision<[](U32 x, U32 y) { return y == 0 ? x : x % y; }, true>,
     cost::DivideIntegers, kArith},
    {"arith.minsi", kPure, CheapLanewise<[](I32 x, I32 y) { return std::min(x, y); }>, cost::Alu<1>,
     kArith | kLimitedWidths},
    {"arith.minui", kPure, CheapLanewise<[](U32 x, U32 y) { return std::min(x, y); }>, cost::Alu<1>,
     kArith | kLimitedWidths},
    {"arith.maxsi", kPure, CheapLanewise<[](I32 x, I32 y) { return std::max(x, y); }>, cost::Alu<1>,
     kArith | kLimitedWidths},
    {"arith.maxui", kPure, CheapLanewise<[](U32 x, U32 y) { return std::max(x, y); }>, cost::Alu<1>,
     kArith | kLimitedWidths},
    {"arith.andi", kPure, Bitwise<[](U32 x, U32 y) { return x & y; }, kAndRule>, cost::Bitwise,
     kArith | kLimitedWidths},
    {"arith.ori", kPure, Bitwise<[](U32 x, U32 y) { return x | y; }, kOrRule>, cost::Bitwise,
     kArith | kLimitedWidths},
    {"arith.xori", kPure, Bitwise<[](U32 x, U32 y) { return x ^ y; }, kXorRule>, cost::Bitwise,
     kArith | kLimitedWidths},
    {"arith.shli", kPure, Shift<kShiftLeft>, cost::Alu<1>, kArith | kLimitedWidths},
    {"arith.shrui", kPure, Shift<kShiftRight>, cost::Alu<1>, kArith | kLimitedWidths},
    {"arith.shrsi", kPure, Shift<kShiftRightSigned>, cost::Alu<1>, kArith | kLimitedWidths},
    {"math.absi", kPure, CheapLanewise<[](I32 x) -> U32 { return x < 0 ? 0U - x : x; }>,
     cost::Alu<1>, kKeepsLayout},
    {"math.ctlz", kPure, CountLeadingZeros, cost::Alu<1>, kKeepsLayout},
    {"math.ctpop", kPure, Lanewise<[](U32 x) { return CountOnes(x); }>, cost::Alu<1>, kKeepsLayout},
});

}  // namespace

std::span<const OpDefinition> IntegerOps() { return kIntegerOps; }

}  // namespace pallas_sim::compute
