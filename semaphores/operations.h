#pragma once

#include <cstdint>

#include "semaphores/semaphore.h"
#include "sim/observer.h"

// What cores do to semaphores. Each call is made on a core's fiber, once it has caught up with the
// others.
namespace pallas_sim {

// Sends `arrival` on its way, and has whoever it will satisfy woken in time.
void Post(Semaphore& semaphore, const Arrival& arrival);

// Has `amount` of what transfer `id` posted for kNever arrive at `time`. It needs no fiber.
void Hasten(Semaphore& semaphore, uint64_t id, int64_t amount, Cycles time);

// What the semaphore will hold once all has arrived that has a time, and when that is.
struct Prospect {
  int64_t count = 0;
  Cycles time = 0;
};
Prospect ProspectOf(const Semaphore& semaphore);

// What the semaphore holds at `now`.
int64_t CountAt(Semaphore& semaphore, Cycles now);

// Blocks until the semaphore holds `amount`, then takes that.
void Await(Core& core, Semaphore& semaphore, int64_t amount, const Site* site,
           const Events& events);

}  // namespace pallas_sim
