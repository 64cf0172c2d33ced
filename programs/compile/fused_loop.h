#pragma once

#include <span>

#include "absl/functional/function_ref.h"
#include "programs/compile/fusion.h"

namespace pallas_sim {

// Appends one instruction for `members`, which are in program order and all feed the last.
// `separately` does the same work. `dies` says whether nothing uses a value after the last member.
void EmitFusedLoop(FunctionCompiler& compiler, std::span<const CompiledOp* const> members,
                   absl::FunctionRef<bool(const ir::Value&)> dies, Code separately, Code& code);

}  // namespace pallas_sim
