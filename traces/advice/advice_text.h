#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "sim/chip.h"
#include "traces/analysis.h"
#include "traces/json.h"

namespace pallas_sim::traces {

// What was tried on the launch, or why nothing was.
std::string ExperimentsInWords(const LaunchSummary& launch);
// A line for each suggestion. Without any, it has `rule_of_thumb`, marked as such.
std::vector<std::string> AdviceInWords(const LaunchSummary& launch, const Chip& chip,
                                       std::string_view rule_of_thumb);
// The report's `advice`.
Json AdviceJson(const LaunchSummary& launch, const Chip& chip);

}  // namespace pallas_sim::traces
