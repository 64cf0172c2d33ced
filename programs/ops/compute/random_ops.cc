// The random number generator. The chip's bits are not public: this is SplitMix64.

#include <array>
#include <utility>

#include "programs/launch/core_execution.h"
#include "programs/ops/compute/families.h"
#include "programs/ops/compute/values.h"
#include "programs/ops/compute/verify.h"
#include "sim/random.h"

namespace pallas_sim::compute {
namespace {

constexpr uint64_t kIncrement = 0x9E37'79B9'7F4A'7C15;

struct Generator : UnitState {
  static constexpr UnitStateSlot kSlot = UnitStateSlot::kRandom;

  uint32_t Next() { return Mix(state += kIncrement) >> 32; }

  uint64_t state = 0;
  // It has been seeded, or reported for having no seed.
  bool is_accounted_for = false;
  // That of the seed.
  Origin origin = kDefined;
};

void Seed(const ir::Op& op, OpBuilder& builder) {
  RequireValues(op, op.operands.size(), 0);
  for (const ir::Value* seed : op.operands) RequireScalarI32(op, *seed);
  builder.Emit([seeds = PortsOf(builder, op.operands)](Frame& frame) {
    uint64_t state = 0;
    for (const Port& seed : seeds) state = Mix(state + kIncrement + frame[seed.slot].bits);
    auto& generator = frame.State<Generator>();
    generator.state = state;
    generator.is_accounted_for = true;
    generator.origin = OriginOf(frame, seeds);
  });
}

void RandomBits(const ir::Op& op, OpBuilder& builder) {
  RequireValues(op, 0);
  op.Require(IsInteger(op.Result().type.element), "a result of integers");
  builder.Emit([result = Port(builder, op.Result()), site = op.site](Frame& frame) {
    auto& generator = frame.State<Generator>();
    if (!std::exchange(generator.is_accounted_for, true)) {
      frame.execution().Report(site, Violation::UnseededBits{});
    }
    SetLanes(frame, result, simd::Reading::kUnsigned, [&](std::byte* __restrict lanes) {
      for (int64_t i = 0; i < result.elements; ++i) simd::StoreAt(lanes, i, generator.Next());
    });
    if (generator.origin != kDefined) SetWhollyUndefined(frame, result, generator.origin);
  });
}

using enum Effect;
constexpr auto kRandomOps = std::to_array<OpDefinition>({
    {"tpu.prng_set_seed_32", kUnitState, Seed, cost::ScalarOp, Trait::kSeedRandomBits},
    {"tpu.prng_random_bits", kUnitState, RandomBits, cost::Alu<8>},
});

}  // namespace

std::span<const OpDefinition> RandomOps() { return kRandomOps; }

}  // namespace pallas_sim::compute
