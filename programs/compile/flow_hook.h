#pragma once

#include "programs/ops/op_builder.h"

// The instructions that tell observers of each Flow. Kernels have them only under
// EngineOptions::tells_flow.
namespace pallas_sim {

// Follows the op's own instructions. Returns whether it has added any, which fusion would drop.
bool EmitFlowOf(const ir::Op& op, OpBuilder& builder);
// Goes with the handing on of a value to a loop or a branch, or out of one.
void EmitFlowOfMove(const ir::Value& source, const ir::Value& target, Code& code);
// Begins a region of `op`.
void EmitFlowOfRegion(const ir::Op& op, OpBuilder& builder, Code& code);

}  // namespace pallas_sim
