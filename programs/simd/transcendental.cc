#include "programs/simd/transcendental.h"

#include <array>
#include <cmath>
#include <cstring>
#include <limits>
#include <numbers>

#include "programs/simd/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "programs/simd/transcendental.cc"
#include "hwy/foreach_target.h"
// These two come after the one above, which includes this file again for each target.
#include "hwy/contrib/math/math-inl.h"
#include "hwy/highway.h"

// Highway's functions hold on limited ranges. These extend them to every input.
HWY_BEFORE_NAMESPACE();
namespace pallas_sim::simd::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;
using Floats = hn::ScalableTag<float>;
using Integers = hn::RebindToSigned<Floats>;
using Vector = hn::Vec<Floats>;

constexpr int64_t kLanes = hn::MaxLanes(Floats());
constexpr float kInfinity = std::numeric_limits<float>::infinity();
constexpr float kNaN = std::numeric_limits<float>::quiet_NaN();

HWY_INLINE Vector All(float value) { return hn::Set(Floats(), value); }
HWY_INLINE Vector KeepNaN(Vector x, Vector y) { return hn::IfThenElse(hn::Eq(x, x), y, x); }

HWY_INLINE Vector Clamp(Vector x, float low, float high) {
  return hn::Min(hn::Max(x, All(low)), All(high));
}

template <size_t kTerms>
HWY_INLINE Vector Polynomial(Vector x, const std::array<float, kTerms>& highest_first) {
  Vector sum = All(highest_first[0]);
#pragma GCC unroll 8
  for (size_t i = 1; i < kTerms; ++i) sum = hn::MulAdd(sum, x, All(highest_first[i]));
  return sum;
}

HWY_INLINE Vector PowerOfTwo(hn::Vec<Integers> exponent) {
  return hn::BitCast(Floats(), hn::ShiftLeft<23>(hn::Add(exponent, hn::Set(Integers(), 127))));
}

// In two steps, as the power itself may be out of range.
HWY_INLINE Vector TimesPowerOfTwo(Vector x, hn::Vec<Integers> exponent) {
  const auto half = hn::ShiftRight<1>(exponent);
  return hn::Mul(hn::Mul(x, PowerOfTwo(half)), PowerOfTwo(hn::Sub(exponent, half)));
}

// Tests hold a kernel's exp, log, log1p and tanh to the bits of XLA's. So these use the same
// approximations, which are those of Cephes and Eigen, and round in the same places. The "revised"
// ones do so for later releases of XLA.
constexpr float kLn2High = 0.693359375F;
constexpr float kLn2Low = -2.12194440e-4F;

HWY_INLINE Vector Exp(Vector x) {
  constexpr std::array kTerms = {1.9875691500e-4F, 1.3981999507e-3F, 8.3334519073e-3F,
                                 4.1665795894e-2F, 1.6666665459e-1F, 5.0000001201e-1F};
  const Vector clamped = Clamp(x, -105, 100);
  const Vector whole = hn::Floor(hn::MulAdd(clamped, All(std::numbers::log2e_v<float>), All(0.5F)));
  const Vector rest =
      hn::NegMulAdd(whole, All(kLn2Low), hn::NegMulAdd(whole, All(kLn2High), clamped));
  const Vector mantissa =
      hn::Add(All(1), hn::MulAdd(Polynomial(rest, kTerms), hn::Mul(rest, rest), rest));
  return KeepNaN(x, TimesPowerOfTwo(mantissa, hn::NearestInt(whole)));
}

// The even and the odd terms are summed apart.
HWY_INLINE Vector RevisedExp(Vector x) {
  constexpr float kRounder = 0x1.8p23F;
  const Vector clamped = Clamp(x, -105, 100);
  const Vector whole =
      hn::Sub(hn::MulAdd(clamped, All(std::numbers::log2e_v<float>), All(kRounder)), All(kRounder));
  const Vector rest =
      hn::NegMulAdd(whole, All(1.4286068e-06F), hn::NegMulAdd(whole, All(0.69314575F), clamped));
  const Vector square = hn::Mul(rest, rest);
  const Vector odd =
      Polynomial(square, std::array{0x1.a2ffc4p-13F, 0x1.110fb0p-7F, 0x1.555556p-3F});
  const Vector even = Polynomial(square, std::array{0x1.6d0ffap-10F, 0x1.55551ap-5F, 0.5F});
  const Vector mantissa = hn::Add(All(1), hn::MulAdd(square, hn::MulAdd(rest, odd, even), rest));
  return KeepNaN(x, TimesPowerOfTwo(mantissa, hn::NearestInt(whole)));
}

// Exact for whole numbers.
HWY_INLINE Vector Exp2(Vector x) {
  const Vector clamped = Clamp(x, -160, 160);
  const auto whole = hn::NearestInt(clamped);
  const Vector fraction = hn::Sub(clamped, hn::ConvertTo(Floats(), whole));
  const Vector mantissa = hn::Exp(Floats(), hn::Mul(fraction, All(std::numbers::ln2_v<float>)));
  return KeepNaN(x, TimesPowerOfTwo(mantissa, whole));
}

HWY_INLINE Vector Expm1(Vector x) {
  const Vector near_zero = hn::CopySign(hn::Expm1(Floats(), Clamp(x, -1, 1)), x);
  return hn::IfThenElse(hn::Lt(hn::Abs(x), All(1)), near_zero, hn::Sub(Exp(x), All(1)));
}

// `y` is the logarithm of `x` where that is positive and finite.
HWY_INLINE Vector WithLogLimits(Vector x, Vector y) {
  y = hn::IfThenElse(hn::Lt(x, All(kInfinity)), y, x);
  y = hn::IfThenElse(hn::Lt(x, All(0)), All(kNaN), y);
  return hn::IfThenElse(hn::Eq(x, All(0)), All(-kInfinity), y);
}

constexpr float kRootHalf = std::numbers::sqrt2_v<float> / 2;
constexpr float kJustAboveRootHalf = 0x1.6a09e8p-1F;

// Gives the exponent, and leaves a mantissa from `least` to twice that.
HWY_INLINE Vector TakeExponent(Vector& x, float least = kRootHalf) {
  const auto bits = hn::BitCast(Integers(), x);
  const auto exponent = hn::ShiftRight<23>(hn::Sub(bits, hn::BitCast(Integers(), All(least))));
  x = hn::BitCast(Floats(), hn::Sub(bits, hn::ShiftLeft<23>(exponent)));
  return hn::ConvertTo(Floats(), exponent);
}

HWY_INLINE Vector Log(Vector x) {
  constexpr std::array kHigh = {7.0376836292e-2F, -1.1514610310e-1F, 1.1676998740e-1F};
  constexpr std::array kMiddle = {-1.2420140846e-1F, 1.4249322787e-1F, -1.6668057665e-1F};
  constexpr std::array kLow = {2.0000714765e-1F, -2.4999993993e-1F, 3.3333331174e-1F};
  Vector mantissa = x;
  const Vector exponent = TakeExponent(mantissa);
  const Vector rest = hn::Sub(mantissa, All(1));
  const Vector square = hn::Mul(rest, rest);
  const Vector cube = hn::Mul(square, rest);
  Vector tail = hn::MulAdd(Polynomial(rest, kHigh), cube, Polynomial(rest, kMiddle));
  tail = hn::MulAdd(tail, cube, Polynomial(rest, kLow));
  tail = hn::MulAdd(tail, cube, hn::Mul(exponent, All(kLn2Low)));
  const Vector head = hn::NegMulAdd(square, All(0.5F), rest);
  return WithLogLimits(x, hn::MulAdd(exponent, All(kLn2High), hn::Add(head, tail)));
}

// Exact for powers of two.
HWY_INLINE Vector Log2(Vector x) {
  Vector mantissa = x;
  const Vector exponent = TakeExponent(mantissa);
  return WithLogLimits(
      x, hn::MulAdd(hn::Log(Floats(), mantissa), All(std::numbers::log2e_v<float>), exponent));
}

HWY_INLINE Vector Log1p(Vector x) {
  constexpr std::array kAbove = {4.5270000862e-5F, 4.9854102823e-1F, 6.5787325942F,
                                 2.9911919329e1F,  6.0949667981e1F,  5.7112963591e1F,
                                 2.0039553499e1F};
  constexpr std::array kBelow = {1.0F,
                                 1.5062909083e1F,
                                 8.3047565968e1F,
                                 2.2176239824e2F,
                                 3.0909872225e2F,
                                 2.1642788614e2F,
                                 6.0118660498e1F};
  const Vector square = hn::Mul(x, x);
  const Vector quotient = hn::Div(Polynomial(x, kAbove), Polynomial(x, kBelow));
  const Vector tail = hn::NegMulAdd(square, All(0.5F), hn::Mul(hn::Mul(x, square), quotient));
  const auto is_small = hn::Lt(hn::Abs(x), All(static_cast<float>(std::numbers::sqrt2 - 1)));
  return hn::IfThenElse(is_small, hn::Add(x, tail), Log(hn::Add(x, All(1))));
}

// Of `(1 + rest) * 2^exponent`.
HWY_INLINE Vector RationalLog(Vector rest, Vector exponent) {
  const Vector square = hn::Mul(rest, rest);
  const Vector odd = Polynomial(square, std::array{0x1.1fba6ep-10F, -0x1.235b04p-2F});
  const Vector even = Polynomial(square, std::array{-0x1.1c7faap-7F, -0x1.800002p-2F});
  const Vector below =
      hn::MulAdd(rest, All(0x1.11ad7cp+0F), Polynomial(square, std::array{0x1.6b97b6p-2F, 0.75F}));
  const Vector quotient = hn::Div(hn::MulAdd(rest, odd, even), below);
  return hn::MulAdd(exponent, All(std::numbers::ln2_v<float>), hn::MulAdd(square, quotient, rest));
}

HWY_INLINE Vector RevisedLog(Vector x) {
  Vector mantissa = x;
  const Vector exponent = TakeExponent(mantissa, kJustAboveRootHalf);
  return WithLogLimits(x, RationalLog(hn::Sub(mantissa, All(1)), exponent));
}

// Near 1 the rest comes straight from `x`, as the sum has lost bits.
HWY_INLINE Vector RevisedLog1p(Vector x) {
  const Vector sum = hn::Add(x, All(1));
  Vector mantissa = sum;
  const Vector exponent = TakeExponent(mantissa, kJustAboveRootHalf);
  Vector rest = hn::Sub(mantissa, All(1));
  rest = hn::IfThenElse(hn::Eq(exponent, All(-1)), hn::MulAdd(x, All(2), All(1)), rest);
  rest = hn::IfThenElse(hn::Eq(exponent, All(1)), hn::MulAdd(x, All(0.5F), All(-0.5F)), rest);
  rest = hn::IfThenElse(hn::Eq(exponent, All(0)), x, rest);
  return WithLogLimits(sum, hn::CopySign(RationalLog(rest, exponent), x));
}

HWY_INLINE Vector Tanh(Vector x) {
  constexpr std::array kAbove = {
      -2.76076847742355e-16F, 2.00018790482477e-13F, -8.60467152213735e-11F, 5.12229709037114e-08F,
      1.48572235717979e-05F,  6.37261928875436e-04F, 4.89352455891786e-03F};
  constexpr std::array kBelow = {1.19825839466702e-06F, 1.18534705686654e-04F,
                                 2.26843463243900e-03F, 4.89352518554385e-03F};
  // Where the quotient reaches 1.
  constexpr float kLimit = 7.99881172180175781F;
  const Vector clamped = Clamp(x, -kLimit, kLimit);
  const Vector square = hn::Mul(clamped, clamped);
  const Vector quotient =
      hn::Div(hn::Mul(clamped, Polynomial(square, kAbove)), Polynomial(square, kBelow));
  return hn::IfThenElse(hn::Ge(hn::Abs(x), All(0.0004F)), Clamp(quotient, -1, 1), x);
}

template <Vector (*kExp)(Vector)>
HWY_INLINE Vector Logistic(Vector x) {
  return hn::Div(All(1), hn::Add(All(1), kExp(hn::Neg(x))));
}

// Least-squares fits: of erf(x) / x in x^2 below 1, and of log(erfc(x)) in x - 1 from there to 4.
HWY_INLINE Vector Erf(Vector x) {
  constexpr std::array kNear = {7.933994e-05F, -8.034982e-04F, 5.191232e-03F, -2.6855405e-02F,
                                0.11283626F,   -0.3761263F,    1.1283792F};
  constexpr std::array kFar = {-1.9585426e-05F, 2.7863358e-04F, -1.9913702e-03F, 1.0028539e-02F,
                               -4.155609e-02F,  -0.8431084F,    -2.6389675F,     -1.8496056F};
  const Vector size = hn::Min(hn::Abs(x), All(4));
  const Vector near = hn::Mul(size, Polynomial(hn::Mul(size, size), kNear));
  const Vector far = hn::Sub(All(1), hn::Exp(Floats(), Polynomial(hn::Sub(size, All(1)), kFar)));
  return KeepNaN(x, hn::CopySign(hn::IfThenElse(hn::Lt(size, All(1)), near, far), x));
}

template <Vector (*kFunction)(Vector)>
HWY_NOINLINE void Apply(const std::byte* input, std::byte* output, int64_t count) {
  const auto* from = reinterpret_cast<const float*>(input);
  auto* to = reinterpret_cast<float*>(output);
  const int64_t whole = count / kLanes * kLanes;
  for (int64_t i = 0; i < whole; i += kLanes) {
    hn::StoreU(kFunction(hn::LoadU(Floats(), from + i)), Floats(), to + i);
  }
  if (whole == count) return;
  std::array<float, kLanes> rest = {};
  std::memcpy(rest.data(), from + whole, (count - whole) * sizeof(float));
  Apply<kFunction>(BytesOf(rest.data()), BytesOf(rest.data()), kLanes);
  std::memcpy(to + whole, rest.data(), (count - whole) * sizeof(float));
}

}  // namespace

Kernel::UnaryLoop LoopOf(Transcendental function) {
  // In the order of the enumeration.
  constexpr std::array kLoops = {Apply<Exp>,
                                 Apply<Exp2>,
                                 Apply<Expm1>,
                                 Apply<Log>,
                                 Apply<Log2>,
                                 Apply<Log1p>,
                                 Apply<Tanh>,
                                 Apply<Logistic<Exp>>,
                                 Apply<Erf>,
                                 Apply<RevisedExp>,
                                 Apply<RevisedLog>,
                                 Apply<RevisedLog1p>,
                                 Apply<Logistic<RevisedExp>>};
  return kLoops.at(static_cast<size_t>(function));
}

}  // namespace pallas_sim::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace pallas_sim::simd {

HWY_EXPORT(LoopOf);

Kernel KernelOf(Transcendental function) {
  return Kernel::Of(HWY_DYNAMIC_DISPATCH(LoopOf)(function));
}

}  // namespace pallas_sim::simd
#endif
