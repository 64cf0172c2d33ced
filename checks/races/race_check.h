#pragma once

#include <memory>

#include "sim/observer.h"

namespace pallas_sim {

// Finds `race`, `missing-barrier` and `dma-in-flight`: accesses that some schedule has under way
// together, counting the allocation and the release of a buffer as accesses by its owner.
//
// One run stands for all schedules, provided that control flow and addresses do not depend on the
// schedule. One race can hide another on the same data. docs/findings.md has the other limits.
class RaceCheck : public Observer {
 public:
  // All devices have met outside any kernel, so no later signal can pay for an earlier wait.
  virtual void OnDevicesMeet() = 0;
};

std::unique_ptr<RaceCheck> MakeRaceCheck(const Events& events);

}  // namespace pallas_sim
