#pragma once

#include "programs/launch/processor.h"

namespace pallas_sim {

// Runs one core's share of the grid, with the pipeline that copies its windows.
void RunGrid(Processor& processor, const CoreProgram& program);

}  // namespace pallas_sim
