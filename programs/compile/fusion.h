#pragma once

#include <cstddef>
#include <functional>
#include <optional>
#include <span>
#include <vector>

#include "absl/functional/function_ref.h"
#include "programs/ir/ir.h"
#include "programs/op_builder.h"
#include "programs/simd/lane_chain.h"

// Runs of elementwise ops and broadcasts, with the store that may end them, become one instruction
// each. It gives the same bits and the same events as the ops' own instructions, which it falls
// back on when an input has undefined parts.
namespace pallas_sim {

// Writes all of a defined vector at an address, perhaps in a job.
using Producer = absl::FunctionRef<void(std::byte*)>;

// An op's second description of itself, beside its instructions.
struct Fusible {
  enum class Kind : uint8_t {
    // `map`, on all of its operands.
    kMap,
    // `repetition`, of its first operand or, if it has none, of `table`.
    kRepetition,
    // Its operand's bytes, as they are.
    kAlias,
    // `store`, in place of its first operand.
    kStore,
  };

  Kind kind;
  std::optional<simd::TiledMap> map;
  // How many of the map's elements make one of the result's.
  int map_steps = 1;
  // The time for an element, relative to an addition.
  int cost = 1;
  simd::Repetition repetition;
  std::vector<std::byte> table;
  std::function<void(Frame&, Producer)> store;
};

// For the definition of an op that has one vector result, or that stores a vector.
void OfferFusion(OpBuilder& builder, Fusible fusible);

struct CompiledOp {
  const ir::Op* op = nullptr;
  Code code;
  std::optional<Fusible> fusible;
};

// Appends a block's instructions, fused, and frees each of its vectors after its last use.
void AssembleBlock(FunctionCompiler& compiler, const ir::Block& block,
                   std::span<const CompiledOp> ops, Code& code);

}  // namespace pallas_sim
