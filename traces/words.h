#pragma once

#include <cstdint>
#include <string>

#include "dma/transfer.h"
#include "host/numbers_in_words.h"
#include "host/printable.h"
#include "semaphores/semaphore.h"
#include "sim/work.h"

namespace pallas_sim::traces {

// Returns a text such as "41%", or "<1%" for a fraction that would round to zero.
std::string Percent(double fraction);
// Returns a text such as "1.5 MiB".
std::string ByteSize(int64_t bytes);
// Returns a text such as "k.py:31".
std::string Place(const Site* site);

// Returns false for a fixed cost, during which no unit works.
bool Computes(const Work& work);

// Returns whichever of the source and the target best tells the transfer from others of its line.
const Buffer* TellingBuffer(const Transfer& transfer);

// These describe what a core can wait for, as in "the DMA started at k.py:27 (into `rows`)".
std::string Describe(const Transfer& transfer);
std::string Describe(const Signal& signal);

}  // namespace pallas_sim::traces
