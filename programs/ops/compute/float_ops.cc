// Floating-point arithmetic. A narrow type computes in f32 and rounds once.

#include <array>
#include <cmath>

#include "programs/ops/compute/elementwise.h"
#include "programs/ops/compute/families.h"
#include "programs/ops/xla_parity/xla_parity.h"
#include "programs/simd/extrema.h"
#include "programs/simd/transcendental.h"

namespace pallas_sim::compute {
namespace {

using simd::Reading;
using enum simd::Transcendental;

template <simd::Transcendental kFunction>
void Vectorised(const ir::Op& op, OpBuilder& builder) {
  EmitKernel(op, builder,
             {.kernel = xla_parity::KernelFor(kFunction, op, builder.options()),
              .operands = {Reading::kFloat},
              .result = Reading::kFloat,
              .cost = 4});
}

template <float (*kFunction)(float)>
void FromCLibrary(const ir::Op& op, OpBuilder& builder) {
  EmitElementwise(op, builder, [](float x) { return kFunction(x); }, {.cost = 40});
}

template <float (*kFunction)(float, float)>
void FromCLibrary(const ir::Op& op, OpBuilder& builder) {
  EmitElementwise(op, builder, [](float x, float y) { return kFunction(x, y); }, {.cost = 40});
}

template <float (*kFunction)(float, float)>
void Extremum(const ir::Op& op, OpBuilder& builder) {
  CheapLanewise<[](float x, float y) { return kFunction(x, y); }>(op, builder);
}

// Ties go away from zero. The addend is the float just below one half.
constexpr auto kRound = [](float x) { return std::trunc(x + std::copysign(0.49999997F, x)); };

using enum Effect;
using enum Trait;
constexpr auto kFloatOps = std::to_array<OpDefinition>({
    {"arith.addf", kPure, CheapLanewise<[](float x, float y) { return x + y; }>, cost::Alu<1>,
     kArith | kAddFloats | kWidens},
    {"arith.subf", kPure, CheapLanewise<[](float x, float y) { return x - y; }>, cost::Alu<1>,
     kArith | kWidens},
    {"arith.mulf", kPure, CheapLanewise<[](float x, float y) { return x * y; }>, cost::Alu<1>,
     kArith | kWidens},
    {"arith.divf", kPure, Lanewise<[](float x, float y) { return x / y; }>, cost::DivideFloats,
     kArith},
    {"arith.negf", kPure, CheapLanewise<[](float x) { return -x; }>, cost::Bitwise, kArith},
    {"arith.remf", kPure, FromCLibrary<fmodf>, cost::Alu<4, 1>, kArith},
    {"arith.minimumf", kPure, Extremum<simd::Minimum>, cost::Alu<1>, kArith | kWidens},
    {"arith.maximumf", kPure, Extremum<simd::Maximum>, cost::Alu<1>, kArith | kWidens},
    {"arith.minnumf", kPure, Extremum<simd::MinimumNumber>, cost::Alu<1>, kArith},
    {"arith.maxnumf", kPure, Extremum<simd::MaximumNumber>, cost::Alu<1>, kArith},
    {"math.fma", kPure, Lanewise<[](float x, float y, float z) { return std::fma(x, y, z); }>,
     cost::Alu<2>, kKeepsLayout},
    {"math.absf", kPure, CheapLanewise<[](float x) { return std::fabs(x); }>, cost::Bitwise,
     kKeepsLayout},
    {"math.copysign", kPure, CheapLanewise<[](float x, float y) { return std::copysign(x, y); }>,
     cost::Alu<1>, kKeepsLayout},
    {"math.ceil", kPure, Lanewise<[](float x) { return std::ceil(x); }>, cost::Alu<1>,
     kKeepsLayout},
    {"math.floor", kPure, Lanewise<[](float x) { return std::floor(x); }>, cost::Alu<1>,
     kKeepsLayout},
    {"math.trunc", kPure, Lanewise<[](float x) { return std::trunc(x); }>, cost::Alu<1>,
     kKeepsLayout},
    {"math.round", kPure, Lanewise<kRound>, cost::Alu<1>, kKeepsLayout},
    {"math.roundeven", kPure, Lanewise<[](float x) { return std::nearbyint(x); }>, cost::Alu<1>,
     kKeepsLayout},
    {"math.sqrt", kPure, Lanewise<[](float x) { return std::sqrt(x); }>, cost::Alu<1, 1>,
     kKeepsLayout},
    {"math.rsqrt", kPure, Lanewise<[](float x) { return 1 / std::sqrt(x); }>, cost::Alu<0, 1>,
     kKeepsLayout},
    {"math.powf", kPure, FromCLibrary<powf>, cost::Alu<2, 2>, kKeepsLayout | kWidens},
    {"math.atan2", kPure, FromCLibrary<atan2f>, cost::Alu<24>, kKeepsLayout},
    {"math.exp", kPure, Vectorised<kExp>, cost::Alu<1, 1>, kKeepsLayout | kWidens},
    {"math.exp2", kPure, Vectorised<kExp2>, cost::Alu<0, 1>, kKeepsLayout | kWidens},
    {"math.expm1", kPure, Vectorised<kExpm1>, cost::Alu<4, 1>, kKeepsLayout},
    {"math.log", kPure, Vectorised<kLog>, cost::Alu<1, 1>, kKeepsLayout | kWidens},
    {"math.log2", kPure, Vectorised<kLog2>, cost::Alu<0, 1>, kKeepsLayout},
    {"math.log1p", kPure, Vectorised<kLog1p>, cost::Alu<4, 1>, kKeepsLayout},
    {"math.tanh", kPure, Vectorised<kTanh>, cost::Alu<0, 1>, kKeepsLayout | kWidens},
    {"math.erf", kPure, Vectorised<kErf>, cost::Alu<4, 1>, kKeepsLayout},
    {"math.sin", kPure, FromCLibrary<sinf>, cost::Alu<24>, kKeepsLayout},
    {"math.cos", kPure, FromCLibrary<cosf>, cost::Alu<24>, kKeepsLayout},
    {"math.tan", kPure, FromCLibrary<tanf>, cost::Alu<24>, kKeepsLayout},
    {"tpu.logistic", kPure, Vectorised<kLogistic>, cost::Alu<2, 2>, kKeepsLayout},
    // The chip's approximation is not public, so `approx` gives the exact quotient too.
    {"tpu.reciprocal", kPure, Lanewise<[](float x) { return 1 / x; }>, cost::Alu<0, 1>,
     kKeepsLayout},
    {"tpu.weird", kPure, Lanewise<[](float x) { return !std::isfinite(x); }>, cost::Alu<1>,
     kKeepsLayout},
});

}  // namespace

std::span<const OpDefinition> FloatOps() { return kFloatOps; }

}  // namespace pallas_sim::compute
