#pragma once

#include "programs/compile/kernel_context.h"

namespace pallas_sim {

// The cores that run a function, and its grid. The rest of the result is left empty.
CoreProgram PlanGrid(const ir::Op& function, const KernelContext& context);

}  // namespace pallas_sim
