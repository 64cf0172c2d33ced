#pragma once

#include <vector>

#include "programs/op_builder.h"

namespace pallas_sim {

// Every op that has neither a memref operand nor a region.
std::vector<OpDefinition> ComputeOps();

}  // namespace pallas_sim
