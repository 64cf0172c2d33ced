#pragma once

#include <cstdint>

namespace pallas_sim {

// Simulated time, in cycles of the TensorCore's clock. The whole slice shares it.
using Cycles = int64_t;

// The time of something that happens only once it is given another.
inline constexpr Cycles kNever = INT64_MAX;

}  // namespace pallas_sim
