#pragma once

#include "programs/schedule/task.h"
#include "sim/chip.h"

namespace pallas_sim::schedule {

// Adds the stores and loads of the results that wait too long for the registers to hold them.
// Each task's new place goes to `places`.
Tasks WithSpills(Tasks tasks, const Chip::TensorCore& core, std::vector<int>& places);

}  // namespace pallas_sim::schedule
