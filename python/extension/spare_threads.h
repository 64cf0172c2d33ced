#pragma once

#include <functional>

namespace pallas_sim {

// Runs `job` on another thread, where it may block without holding up other jobs. Threads are kept
// for a second, since starting one for each device costs as much as a small collective does.
void RunOnSpareThread(std::function<void()> job);

}  // namespace pallas_sim
