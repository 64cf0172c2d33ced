#pragma once

#include <functional>

namespace pallas_sim {

// Runs `job` on a thread that it has to itself, so it may block. Threads are kept for a second,
// since starting one for each device costs as much as a small collective does.
void RunOnSpareThread(std::function<void()> job);

}  // namespace pallas_sim
