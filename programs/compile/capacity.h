#pragma once

#include <span>

#include "programs/compile/arguments.h"
#include "programs/layout/register_code.h"

namespace pallas_sim {

// Throws a `memory-exceeded` Fault, with a table of what fills the memory, if the kernel's padded
// tiles do not fit. Adds a warning to the program if they may not, with what the compiler takes
// besides. Sets the program's peak use of VMEM.
void CheckCapacity(KernelContext& context, std::span<const CoreSource> sources,
                   std::span<const layout::RegisterCode> codes);

// "1.5 MiB".
std::string FormatBytes(int64_t bytes);

}  // namespace pallas_sim
