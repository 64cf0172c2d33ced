#pragma once

#include <string>
#include <vector>

#include "sim/coverage.h"

namespace pallas_sim {

// LCOV's tracefile, in which each kind of core is a test. It has only files that are on the disk.
std::string Lcov(const Coverage& coverage);

// Such as "41 of 45 lines and 7 of 8 branches". What one kind of core has run counts as run.
std::string CoverageTotals(const Coverage& coverage);

// The totals, and the starts, waits and signals that were never reached. Empty without coverage.
std::vector<std::string> CoverageSummary(const Coverage& coverage);

}  // namespace pallas_sim
