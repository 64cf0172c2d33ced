#pragma once

#include "programs/schedule/task.h"
#include "sim/chip.h"

namespace pallas_sim::schedule {

// Adds the stores and loads of the results that wait too long for the registers to hold them.
Tasks WithSpills(Tasks tasks, const Chip::TensorCore& core);

}  // namespace pallas_sim::schedule
