#pragma once

#include <vector>

#include "programs/ir/ir.h"

namespace pallas_sim {

// Does what the TPU's compiler does first: merges scalar and ref computations that repeat, and
// drops whatever is never used. That takes away the dead load which JAX emits with each store. It
// also counts each value's uses. By value id, it returns what a merged value has become, or null.
std::vector<ir::Value*> Simplify(ir::Module& module);

}  // namespace pallas_sim
