#pragma once

#include <span>
#include <string>

#include "sim/chip.h"
#include "traces/analysis.h"
#include "traces/recorder.h"

namespace pallas_sim::traces {

// One entry of the report's `kernels`, as a JSON object. It does not say when the launch began, so
// launches that went alike read alike.
std::string KernelJson(const LaunchSummary& launch, const Chip& chip);

// An entry for each launch. Launches that went alike share one. Each line of its critical
// path has its `code`, by which `pallas-sim diff` finds it again after an edit has moved it.
std::vector<std::shared_ptr<const LaunchEntry>> LaunchEntries(
    std::span<const LaunchSummary> launches, const Chip& chip, SourceFiles& sources);

}  // namespace pallas_sim::traces
