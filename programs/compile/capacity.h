#pragma once

#include <span>

#include "programs/compile/arguments.h"

namespace pallas_sim {

// Throws a `memory-exceeded` Fault, with a table of what fills the memory, if the kernel's padded
// tiles do not fit. Sets the program's peak use of VMEM.
void CheckCapacity(KernelContext& context, std::span<const CoreSource> sources);

// "1.5 MiB".
std::string FormatBytes(int64_t bytes);

}  // namespace pallas_sim
