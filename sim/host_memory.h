#pragma once

#include <cstddef>

namespace pallas_sim {

// How many more bytes this process can use before the host, or its container, kills it. The
// largest number where that is not known.
size_t AvailableHostMemory();

}  // namespace pallas_sim
