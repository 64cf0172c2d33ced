#pragma once

#include <vector>

#include "programs/schedule/task.h"

namespace pallas_sim::schedule {

struct Schedule {
  // Until the last result is ready.
  double cycles = 0;
  // For each task: when it has issued its last op, and its share of the schedule's critical path.
  std::vector<double> ends;
  std::vector<double> critical_cycles;
};

// Whenever a unit is free, it goes on with the ready task that has the longest way to the end. A
// task is placed in a bounded number of slices, so a large vector costs no more than a small one.
Schedule ListSchedule(const Tasks& tasks);

}  // namespace pallas_sim::schedule
