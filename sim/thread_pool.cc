#include "sim/thread_pool.h"

#include <algorithm>
#include <chrono>

#include "sim/float_mode.h"

namespace pallas_sim {
namespace {

// Longer than the gap between the large ops of one kernel, and too short for others to mind.
constexpr std::chrono::microseconds kSpinTime{200};

void Pause() {
#if defined(__x86_64__)
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  asm volatile("yield");
#endif
}

// False if `ready` has not come true within the spin time.
bool SpinUntil(absl::FunctionRef<bool()> ready, void (*pause)()) {
  if (ready()) return true;
  const auto deadline = std::chrono::steady_clock::now() + kSpinTime;
  do {
    pause();
    if (ready()) return true;
  } while (std::chrono::steady_clock::now() < deadline);
  return false;
}

}  // namespace

ThreadPool::ThreadPool(int threads) : threads_(std::max(threads, 1)) {}

ThreadPool::~ThreadPool() {
  stopping_ = true;
  ++generation_;
  generation_.notify_all();
  for (std::thread& worker : workers_) worker.join();
}

void ThreadPool::ParallelFor(int64_t tasks, absl::FunctionRef<void(int64_t)> task) {
  const ScopedFlushToZero flush;
  if (threads_ == 1 || tasks <= 1 || busy_.exchange(true, std::memory_order_acquire)) {
    for (int64_t i = 0; i < tasks; ++i) task(i);
    return;
  }
  while (workers_.size() + 1 < threads_) workers_.emplace_back([this] { Work(); });
  task_ = &task;
  tasks_ = tasks;
  unfinished_ = tasks;
  unclaimed_ = tasks;
  ++generation_;
  generation_.notify_all();

  // The caller waits for claimed tasks only, never for a worker that is slow to wake.
  RunUnclaimedTasks();
  while (!SpinUntil([this] { return unfinished_ == 0; }, Pause)) std::this_thread::yield();
  busy_.store(false, std::memory_order_release);
}

void ThreadPool::RunUnclaimedTasks() {
  for (int64_t left = unclaimed_; left > 0; left = unclaimed_) {
    if (!unclaimed_.compare_exchange_weak(left, left - 1)) continue;
    (*task_)(tasks_ - left);
    --unfinished_;
  }
}

void ThreadPool::Work() {
  const ScopedFlushToZero flush;
  while (true) {
    const uint32_t seen = generation_;
    if (stopping_) return;
    RunUnclaimedTasks();
    // Yielding gives the core to any other thread that wants it.
    if (!SpinUntil([&] { return generation_ != seen; }, std::this_thread::yield))
      generation_.wait(seen);
  }
}

}  // namespace pallas_sim
