#pragma once

#include <cstddef>

namespace pallas_sim {

// How many more bytes this process can use before the host, or its container, kills it. The
// largest number where that is not known.
size_t AvailableHostMemory();

// Saying that the memory has run out takes some too. So a little address space is kept in reserve,
// for the whole process as its limit is, and given up at that point. Throws std::bad_alloc.
void KeepMemoryInReserve();
void ReleaseMemoryReserve();

}  // namespace pallas_sim
