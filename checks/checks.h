#pragma once

#include <memory>
#include <vector>

#include "sim/observer.h"

namespace pallas_sim {

// Every check that watches a run. They report to `events`, and the caller subscribes them to it.
std::vector<std::unique_ptr<Observer>> MakeChecks(const Events& events);

}  // namespace pallas_sim
