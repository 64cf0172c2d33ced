#include "checks/checks.h"

#include "checks/liveness/semaphore_check.h"
#include "checks/races/race_check.h"

namespace pallas_sim {

std::vector<std::unique_ptr<Observer>> MakeChecks(const Events& events) {
  std::vector<std::unique_ptr<Observer>> checks;
  checks.push_back(MakeRaceCheck(events));
  checks.push_back(MakeSemaphoreCheck(events));
  return checks;
}

}  // namespace pallas_sim
