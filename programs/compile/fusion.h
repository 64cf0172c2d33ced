#pragma once

#include <optional>
#include <span>

#include "programs/code.h"
#include "programs/ir/ir.h"
#include "programs/ops/fusible.h"

// Runs of elementwise ops and broadcasts, with the store that may end them, become one instruction
// each. It gives the same bits and the same events as the ops' own instructions, which it falls
// back on when an input has undefined parts.
namespace pallas_sim {

class FunctionCompiler;

struct CompiledOp {
  const ir::Op* op = nullptr;
  Code code;
  std::optional<Fusible> fusible;
  bool awaits_operands_itself = false;
  // The debugger can show its result, so that has to exist whole.
  bool is_shown = false;
};

// Appends a block's instructions, fused, and frees each of its vectors after its last use.
void AssembleBlock(FunctionCompiler& compiler, const ir::Block& block,
                   std::span<const CompiledOp> ops, Code& code);

}  // namespace pallas_sim
