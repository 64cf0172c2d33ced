// Conversions between element types.

#include <algorithm>
#include <array>
#include <cmath>

#include "programs/ops/compute/elementwise.h"
#include "programs/ops/compute/families.h"
#include "programs/ops/compute/movement.h"
#include "programs/ops/compute/verify.h"
#include "programs/simd/float_format.h"

namespace pallas_sim::compute {
namespace {

using I32 = int32_t;
using U32 = uint32_t;
using simd::Reading;

// Extends as `Lane` reads, and truncates.
template <typename Lane>
void ResizeInteger(const ir::Op& op, OpBuilder& builder) {
  RequireValues(op, 1);
  if (op.Operand(0).type == op.Result().type) {
    EmitAlias(op, builder);
    return;
  }
  EmitElementwise(op, builder, [](Lane x) { return x; },
                  {.typing = Typing::kConverting,
                   .shadow_rule = simd::Kernel::Map([](U32, U32 shadow) { return shadow; })});
}

// Quantised weights and caches come this way. A bf16 holds them exactly, so nothing is rounded.
simd::Kernel QuickWidening(const ir::Op& op) {
  const ElementType from = op.Operand(0).type.element;
  if (op.Result().type.element != ElementType::kBF16 || !IsFloat(from) || BitsOf(from) > 8 ||
      from == ElementType::kF8E8M0FNU) {
    return {};
  }
  return simd::Kernel::Map(
      [format = simd::FormatOf(from)](uint8_t x) -> uint16_t { return format.Decode(x) >> 16; });
}

void ResizeFloat(const ir::Op& op, OpBuilder& builder) {
  if (op.IntegerOr("roundingmode", 0) != 0) op.NotSimulated("rounding other than to the nearest");
  EmitKernel(op, builder,
             {.operands = {Reading::kFloat},
              .result = Reading::kFloat,
              .typing = Typing::kConverting,
              .on_elements = QuickWidening(op)});
}

template <typename Lane>
void IntegerToFloat(const ir::Op& op, OpBuilder& builder) {
  EmitElementwise(op, builder, [](Lane x) { return static_cast<float>(x); },
                  {.typing = Typing::kConverting});
}

// Rounds toward zero and saturates; NaN gives 0.
auto SaturatingToSigned(int bits) {
  return [limit = std::ldexp(1.0F, bits - 1), largest = simd::LowBits(bits - 1)](float x) -> U32 {
    const float number = std::isnan(x) ? 0 : x;
    const auto whole = static_cast<I32>(std::max(number < limit ? number : 0, -limit));
    return number < limit ? whole : largest;
  };
}

void FloatToSigned(const ir::Op& op, OpBuilder& builder) {
  EmitElementwise(op, builder, SaturatingToSigned(BitsOf(op.Result().type.element)),
                  {.typing = Typing::kConverting});
}

void FloatToUnsigned(const ir::Op& op, OpBuilder& builder) {
  const auto convert = [limit = std::ldexp(1.0F, BitsOf(op.Result().type.element))](float x) {
    const float positive = x > 0 ? x : 0;
    return static_cast<U32>(positive < limit ? positive : 0) | (positive < limit ? 0 : ~0U);
  };
  EmitElementwise(op, builder, convert, {.typing = Typing::kConverting});
}

// Rounds away from zero with the probability of the fraction that is dropped.
float RoundStochastically(float x, U32 random, float spacing) {
  const float steps = std::fabs(x) / spacing;
  const float whole = std::floor(steps);
  const float threshold = static_cast<float>(random >> 8) * 0x1p-24F;
  return std::copysign((threshold < steps - whole ? whole + 1 : whole) * spacing, x);
}

void StochasticConvert(const ir::Op& op, OpBuilder& builder) {
  const ElementType type = op.Result().type.element;
  op.Require(op.Operand(0).type.element == ElementType::kF32 && BitsOf(type) < 32 &&
                 type != ElementType::kF8E8M0FNU,
             "f32 and a narrower, signed result");
  if (IsInteger(type)) {
    const auto convert = [saturate = SaturatingToSigned(BitsOf(type))](float x, U32 random) {
      return saturate(RoundStochastically(x, random, 1));
    };
    EmitElementwise(op, builder, convert, {.typing = Typing::kConverting});
    return;
  }
  const simd::FloatFormat format = type == ElementType::kBF16
                                       ? simd::FloatFormat{.mantissa_bits = 7, .bias = 120}
                                       : simd::FormatOf(type);
  const auto convert = [least = std::ldexp(1.0F, 1 - format.bias),
                        epsilon = std::ldexp(1.0F, -format.mantissa_bits)](float x, U32 random) {
    const float binade = simd::FloatOfBits(simd::BitsOfFloat(x) & simd::kF32Infinity);
    const float rounded = RoundStochastically(x, random, std::max(binade, least) * epsilon);
    return std::isfinite(x) ? rounded : x;
  };
  EmitElementwise(op, builder, convert, {.typing = Typing::kConverting});
}

// As XLA defines the op, too large an exponent gives infinity, and too small a one gives zero.
void ReducePrecision(const ir::Op& op, OpBuilder& builder) {
  const int64_t exponent_bits = op.Integer("exponent_bits");
  const int64_t mantissa_bits = op.Integer("mantissa_bits");
  op.Require(exponent_bits >= 1 && mantissa_bits >= 0, "an exponent bit, and no negative width");
  const auto dropped =
      static_cast<int>(std::max<int64_t>(simd::kF32MantissaBits - mantissa_bits, 0));
  const int bias = (1 << (std::min<int64_t>(exponent_bits, 8) - 1)) - 1;
  const U32 least = exponent_bits >= 8 ? 0 : simd::FloatFormat::PowerOfTwo(1 - bias);
  const U32 too_large = simd::FloatFormat::PowerOfTwo(bias + 1);
  EmitElementwise(op, builder, [=](float x) {
    U32 magnitude = simd::RoundOffBits(simd::BitsOfFloat(std::fabs(x)), dropped);
    magnitude = magnitude >= too_large ? simd::kF32Infinity : magnitude;
    magnitude = magnitude < least ? 0 : magnitude;
    return std::isnan(x) ? x : std::copysign(simd::FloatOfBits(magnitude), x);
  });
}

using enum Effect;
using enum Trait;
constexpr auto kConversionOps = std::to_array<OpDefinition>({
    {"arith.extsi", kPure, ResizeInteger<I32>, cost::Alu<1>, kArith | kConvert},
    {"arith.extui", kPure, ResizeInteger<U32>, cost::Alu<1>, kArith | kConvert | kUnsigned},
    {"arith.trunci", kPure, ResizeInteger<U32>, cost::Alu<1>, kArith | kConvert},
    {"arith.index_cast", kPure, ResizeInteger<I32>, cost::Free, kArith | kIndexCast},
    {"arith.index_castui", kPure, ResizeInteger<U32>, cost::Alu<1>, kArith},
    {"arith.extf", kPure, ResizeFloat, cost::Alu<1>, kArith | kConvert},
    {"arith.truncf", kPure, ResizeFloat, cost::Alu<1>, kArith | kConvert},
    {"arith.sitofp", kPure, IntegerToFloat<I32>, cost::Alu<1>, kArith | kConvert},
    {"arith.uitofp", kPure, IntegerToFloat<U32>, cost::Alu<1>, kArith | kConvert | kUnsigned},
    {"arith.fptosi", kPure, FloatToSigned, cost::Alu<1>, kArith | kConvert},
    {"arith.fptoui", kPure, FloatToUnsigned, cost::Alu<1>, kArith | kConvert | kUnsigned},
    {"tpu.stochastic_convert", kPure, StochasticConvert, cost::Alu<1>, kConvert},
    {"tpu.reduce_precision", kPure, ReducePrecision, cost::Alu<1>, kKeepsLayout},
});

}  // namespace

std::span<const OpDefinition> ConversionOps() { return kConversionOps; }

}  // namespace pallas_sim::compute
