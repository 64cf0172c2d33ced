#pragma once

#include <span>

#include "programs/compile/arguments.h"
#include "programs/layout/register_code.h"

namespace pallas_sim {

// Applies the public rules by which the TPU's compiler refuses kernels that could be simulated.
// Throws an `invalid-kernel` Fault for a rule that JAX's tests have long held it to, and adds a
// warning to the program for one that varies by release. Where in doubt, it is silent.
//
// The kernel's ops must have been compiled, and so verified. `codes` has an entry for each source.
void CheckCompilerRules(KernelContext& context, std::span<const CoreSource> sources,
                        std::span<const layout::RegisterCode> codes);

}  // namespace pallas_sim
