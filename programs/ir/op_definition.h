#pragma once

#include <cstdint>
#include <string_view>

// An op's row in the table of ops, which holds all that the engine knows about the op. The rows
// themselves are in programs/ops/. Passes ask an op for its effect and traits, never for its name.
namespace pallas_sim {

class OpBuilder;
namespace ir {
struct Op;
}
namespace cost {
struct Context;
struct Demand;
}  // namespace cost

enum class Effect : uint8_t {
  // The op's results depend on its operands alone. It is dropped when nothing uses them.
  kPure,
  // The op uses a UnitState, and no memory.
  kUnitState,
  // The op reads memory, and is dropped when nothing uses its results.
  kLoad,
  kStore,
  // The op does something else within the core: an allocation, a check or a print.
  kLocal,
  // The op meets other cores or transfers, so it ends a block of code.
  kStep,
  // The op has regions, or ends one.
  kControl,
};

// A row combines these with `|`.
enum class Trait : uint64_t {
  kNone = 0,
  // The TPU's compiler works the op out itself when all operands are constants.
  kFolds = 1ULL << 0,
  // The result lies in registers as the operands do.
  kKeepsLayout = 1ULL << 1,
  // A TensorCore has the op only for some widths of integers.
  kLimitedWidths = 1ULL << 2,
  // The result comes out of an MXU.
  kMatrixProduct = 1ULL << 3,
  // The op's dynamic indices have to be aligned to the ref's tiles.
  kAlignedAccess = 1ULL << 4,
  kStridedAccess = 1ULL << 5,
  // Each result is a new array in memory, or a new array of semaphores.
  kAllocatesArrays = 1ULL << 6,
  kAllocatesSemaphores = 1ULL << 7,
  // The op is the last of its region.
  kTerminator = 1ULL << 8,
  // The first operand is a condition that decides what runs next.
  kBranches = 1ULL << 9,
  // What the op's region allocates lives only as long as the region runs.
  kScopesAllocations = 1ULL << 10,
  kBeginsNamedScope = 1ULL << 11,
  kEndsNamedScope = 1ULL << 12,

  // The others say what an op is, for the passes that follow values through it. Those with
  // operands of several roles have a typed view in programs/ops/typed_ops.h.
  kConstant = 1ULL << 13,
  kIota = 1ULL << 14,
  kBroadcast = 1ULL << 15,
  kReduction = 1ULL << 16,
  kReshape = 1ULL << 17,
  kAdd = 1ULL << 18,
  kSubtract = 1ULL << 19,
  kMultiply = 1ULL << 20,
  kIndexCast = 1ULL << 21,
  kAssumeMultiple = 1ULL << 22,
  kUnion = 1ULL << 23,
  kBarrierSemaphore = 1ULL << 24,
  kSliceRef = 1ULL << 25,
  kSqueezeRef = 1ULL << 26,
  kFor = 1ULL << 27,
  kWhile = 1ULL << 28,
  kEnqueueDma = 1ULL << 29,
  kEnqueueIndirectDma = 1ULL << 30,
  kFetchAndAdd = 1ULL << 31,
  kLogBuffer = 1ULL << 32,
  kConvert = 1ULL << 33,
  kSelect = 1ULL << 34,
  kAddFloats = 1ULL << 35,
  kSliceVector = 1ULL << 36,
  kExtract = 1ULL << 37,
  kTranspose = 1ULL << 38,
  kConcatenate = 1ULL << 39,
  kRotate = 1ULL << 40,
  kGather = 1ULL << 41,
  kIndexReduction = 1ULL << 42,
  kBitcast = 1ULL << 43,
  kBitcastRows = 1ULL << 44,
  kMatmul = 1ULL << 45,
  kSeedRandomBits = 1ULL << 46,
  // A conversion takes its integers to have no sign.
  kUnsigned = 1ULL << 47,
  // Without packed arithmetic, the compiler does the op on 16-bit values in 32 bits.
  kWidens = 1ULL << 48,
  kDivideSigned = 1ULL << 49,

  // Every op of MLIR's `arith` dialect has these.
  kArith = kFolds | kKeepsLayout,
};

constexpr Trait operator|(Trait a, Trait b) {
  return Trait{static_cast<uint64_t>(a) | static_cast<uint64_t>(b)};
}

constexpr bool HaveOneInCommon(Trait a, Trait b) {
  return (static_cast<uint64_t>(a) & static_cast<uint64_t>(b)) != 0;
}

struct OpDefinition {
  // Verifies the op and emits its instructions.
  using Compile = void(const ir::Op& op, OpBuilder& builder);
  // Says what the verified op asks of a core's units.
  using Cost = cost::Demand(const ir::Op& op, const cost::Context& context);

  // The functions are references, so that a row without one does not compile.
  constexpr OpDefinition(std::string_view name, Effect effect, Compile& compile, Cost& cost,
                         Trait traits = Trait::kNone)
      : name(name), effect(effect), traits(traits), compile(&compile), cost(&cost) {}

  std::string_view name;
  Effect effect;
  Trait traits;
  Compile* compile;
  Cost* cost;
};

// What the reader has to know of the ops.
struct Dialect {
  std::string_view module_name;
  std::string_view function_name;
  // Returns null for an op that is not simulated.
  const OpDefinition* (*find)(std::string_view name);
};

}  // namespace pallas_sim
