#pragma once

#include <memory>

#include "checks/races/race_check.h"
#include "sim/observer.h"

namespace pallas_sim {

// Every check that watches a run.
class Checks {
 public:
  // Subscribes them to `events`, to which they also report.
  explicit Checks(Events& events);

  // See RaceCheck::OnDevicesMeet.
  void OnDevicesMeet() { races_->OnDevicesMeet(); }

 private:
  std::unique_ptr<RaceCheck> races_;
  std::unique_ptr<Observer> semaphores_;
};

}  // namespace pallas_sim
