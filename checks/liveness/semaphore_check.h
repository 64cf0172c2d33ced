#pragma once

#include <memory>

#include "sim/observer.h"

namespace pallas_sim {

// Finds `semaphore-not-drained` and `deadlock`: signals that no wait takes, and waits that no
// signal feeds.
std::unique_ptr<Observer> MakeSemaphoreCheck(const Events& events);

}  // namespace pallas_sim
