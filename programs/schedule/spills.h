#pragma once

#include "programs/schedule/task.h"
#include "sim/chip.h"

namespace pallas_sim::schedule {

// How many registers can hold results that wait for a slow unit. The ALUs' chains need the rest.
inline double RegistersForWaits(const Chip::TensorCore& core) {
  return core.vector_registers / 2.0;
}

// Adds the stores and loads of the results that wait too long for the registers to hold them.
Tasks WithSpills(Tasks tasks, const Chip::TensorCore& core);

}  // namespace pallas_sim::schedule
