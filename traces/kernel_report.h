#pragma once

#include <span>
#include <string>

#include "sim/chip.h"
#include "traces/analysis.h"

namespace pallas_sim::traces {

// One entry of the report's `kernels`, as a JSON object. It does not say when the launch began, so
// launches that went alike read alike.
std::string KernelJson(const LaunchSummary& launch, const Chip& chip);

// Whether KernelJson is sure to be the same for both.
bool ReadAlike(const LaunchSummary& a, const LaunchSummary& b);

// A JSON array of KernelJson.
std::string KernelsJson(std::span<const LaunchSummary> launches, const Chip& chip);

}  // namespace pallas_sim::traces
