#pragma once

#include <string>

#include "absl/functional/function_ref.h"
#include "checks/schedule_results.h"
#include "runtime/schedules/repeater.h"

namespace pallas_sim::schedules {

// Tries the orders that the repeater's launches leave open. `report` gets each error and each race
// that the plain run does not have, and returns whether to stop there.
Exploration Explore(const Repeater& repeater, absl::FunctionRef<bool(const Finding&)> report);

// The warning that a launch has other results under another schedule. `note` says which.
Finding ScheduleDependent(const std::string& kernel, const Site* site, int device,
                          std::string note);

}  // namespace pallas_sim::schedules
