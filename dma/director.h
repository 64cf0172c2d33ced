#pragma once

#include <cstdint>
#include <memory>
#include <span>

#include "dma/late_copy.h"

namespace pallas_sim {

enum class SemaphoreUse : uint8_t {
  kSignal,
  kNegativeSignal,
  kWait,
  kRead,
  // A `fetch_and_add`, on the lock that it takes. The second is one whose result nothing uses.
  kFetchAndAdd,
  kAdd,
};

// Steers launches that are run again to try another schedule. A first run never has one.
//
// All that it can do is make things slow: put a core to sleep, or keep back what a copy still has
// to deliver. Nothing on the chip promises a speed, so whatever it does is a legal schedule.
class Director {
 public:
  // These three are called on the core's fiber, and may put it to sleep. The first comes before
  // each step, and in each round of a `while` loop.
  virtual void BeforeTurn(Core& core) = 0;
  virtual void BeforeUse(Core& core, Semaphore& semaphore, SemaphoreUse use, int64_t amount,
                         const Site* site) = 0;
  virtual void AfterStep(Core& core) = 0;

  // A copy is about to start, and has no id or times yet. If any of it is to be late, the director
  // then gets it to Keep.
  virtual Lateness LatenessOf(const Core& core, const Transfer& transfer) = 0;
  virtual void Keep(std::unique_ptr<LateCopy> copy) = 0;
  // For a copy whose bytes move at once: whether its semaphore hears of that only on Hasten.
  virtual bool KeepsArrival(const Core& core, Semaphore& semaphore, const Arrival& arrival) = 0;
  // Gives a transfer the times that observers are to see.
  virtual void Retime(Transfer& transfer) const = 0;

  // No core can move. Lets something go on, or returns false if nothing is kept back.
  virtual bool Resume(std::span<const Stall> stalls) = 0;

 protected:
  ~Director() = default;
};

}  // namespace pallas_sim
