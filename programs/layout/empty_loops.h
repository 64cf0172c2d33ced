#pragma once

#include "absl/container/flat_hash_set.h"
#include "programs/ir/ir.h"

namespace pallas_sim::layout {

// The loops whose bounds the compiler finds to be equal, and which it drops. JAX 0.11 emits one for
// the rounds that unrolling leaves over, even if there can be none.
absl::flat_hash_set<const ir::Op*> FindEmptyLoops(const ir::Module& module, const ir::Block& body);

}  // namespace pallas_sim::layout
