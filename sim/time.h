#pragma once

#include <cstdint>

namespace pallas_sim {

// Simulated time, in cycles of the TensorCore's clock. The whole slice shares it.
using Cycles = int64_t;

}  // namespace pallas_sim
