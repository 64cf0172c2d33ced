// Floating-point arithmetic. A narrow type computes in f32 and rounds once.

#include <array>
#include <cmath>

#include "programs/ops/compute/elementwise.h"
#include "programs/ops/compute/families.h"
#include "programs/simd/extrema.h"
#include "programs/simd/transcendental.h"

namespace pallas_sim::compute {
namespace {

using simd::Reading;
using enum simd::Transcendental;

template <simd::Transcendental kFunction>
void Vectorised(const ir::Op& op, OpBuilder& builder) {
  EmitKernel(op, builder,
             {.kernel = simd::KernelOf(kFunction),
              .operands = {Reading::kFloat},
              .result = Reading::kFloat,
              .cost = 4});
}

// XLA's own depends on its release, so _jax/kernel_call.py says which one to match.
template <simd::Transcendental kFirst, simd::Transcendental kRevised>
void AsInXla(const ir::Op& op, OpBuilder& builder) {
  const bool is_revised = op.Find("pallas_sim.revised") != nullptr;
  (is_revised ? Vectorised<kRevised> : Vectorised<kFirst>)(op, builder);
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
  EmitElementwise(op, builder, [](float x, float y) { return kFunction(x, y); });
}

// Ties go away from zero. The addend is the float just below one half.
constexpr auto kRound = [](float x) { return std::trunc(x + std::copysign(0.49999997F, x)); };

constexpr auto kPure = Effect::kPure;
constexpr auto kOps = std::to_array<OpDefinition>({
    {"arith.addf", kPure, Lanewise<[](float x, float y) { return x + y; }>},
    {"arith.subf", kPure, Lanewise<[](float x, float y) { return x - y; }>},
    {"arith.mulf", kPure, Lanewise<[](float x, float y) { return x * y; }>},
    {"arith.divf", kPure, Lanewise<[](float x, float y) { return x / y; }>},
    {"arith.negf", kPure, Lanewise<[](float x) { return -x; }>},
    {"arith.remf", kPure, FromCLibrary<fmodf>},
    {"arith.minimumf", kPure, Extremum<simd::Minimum>},
    {"arith.maximumf", kPure, Extremum<simd::Maximum>},
    {"arith.minnumf", kPure, Extremum<simd::MinimumNumber>},
    {"arith.maxnumf", kPure, Extremum<simd::MaximumNumber>},
    {"math.fma", kPure, Lanewise<[](float x, float y, float z) { return std::fma(x, y, z); }>},
    {"math.absf", kPure, Lanewise<[](float x) { return std::fabs(x); }>},
    {"math.copysign", kPure, Lanewise<[](float x, float y) { return std::copysign(x, y); }>},
    {"math.ceil", kPure, Lanewise<[](float x) { return std::ceil(x); }>},
    {"math.floor", kPure, Lanewise<[](float x) { return std::floor(x); }>},
    {"math.round", kPure, Lanewise<kRound>},
    {"math.roundeven", kPure, Lanewise<[](float x) { return std::nearbyint(x); }>},
    {"math.sqrt", kPure, Lanewise<[](float x) { return std::sqrt(x); }>},
    {"math.rsqrt", kPure, Lanewise<[](float x) { return 1 / std::sqrt(x); }>},
    {"math.powf", kPure, FromCLibrary<powf>},
    {"math.atan2", kPure, FromCLibrary<atan2f>},
    {"math.exp", kPure, AsInXla<kExp, kRevisedExp>},
    {"math.exp2", kPure, Vectorised<kExp2>},
    {"math.expm1", kPure, Vectorised<kExpm1>},
    {"math.log", kPure, AsInXla<kLog, kRevisedLog>},
    {"math.log2", kPure, Vectorised<kLog2>},
    {"math.log1p", kPure, AsInXla<kLog1p, kRevisedLog1p>},
    {"math.tanh", kPure, Vectorised<kTanh>},
    {"math.erf", kPure, Vectorised<kErf>},
    // XLA takes these from there too, and tests want its bits.
    {"math.sin", kPure, FromCLibrary<sinf>},
    {"math.cos", kPure, FromCLibrary<cosf>},
    {"math.tan", kPure, FromCLibrary<tanf>},
    {"tpu.logistic", kPure, AsInXla<kLogistic, kRevisedLogistic>},
    // The chip's approximation is not public, so `approx` gives the exact quotient too.
    {"tpu.reciprocal", kPure, Lanewise<[](float x) { return 1 / x; }>},
    {"tpu.weird", kPure, Lanewise<[](float x) { return !std::isfinite(x); }>},
});

}  // namespace

std::span<const OpDefinition> FloatOps() { return kOps; }

}  // namespace pallas_sim::compute
