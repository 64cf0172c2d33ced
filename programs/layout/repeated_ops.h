#pragma once

#include <vector>

#include "programs/ir/ir.h"

namespace pallas_sim::layout {

// Finds the ops on vectors, and on scalars from them, that compute or load what an earlier one has.
// The TPU's compiler does such an op once. The simulator does it again, to spare the host's caches.
//
// By value id, the result has the earlier value, or null.
std::vector<const ir::Value*> FindRepeatedOps(const ir::Module& module, const ir::Block& body);

}  // namespace pallas_sim::layout
