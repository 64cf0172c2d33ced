#pragma once

#include <vector>

#include "traces/advice/advice.h"
#include "traces/advice/bench.h"

// The changes that are tried. Each function adds those of its kind that pay.
namespace pallas_sim::traces::advice {

// Earlier starts, later waits, more buffers, a prefetch across grid steps, and no second fetch.
void TryMovingCopies(Bench& bench, std::vector<Suggestion>& found);
// A loop unrolled, and the relayouts of a line gone.
void TryChangingCode(Bench& bench, std::vector<Suggestion>& found);
// Fewer and larger steps of a grid.
void TryLargerBlocks(Bench& bench, std::vector<Suggestion>& found);

}  // namespace pallas_sim::traces::advice
