#pragma once

#include <atomic>
#include <cstdint>
#include <thread>
#include <vector>

#include "absl/functional/function_ref.h"

namespace pallas_sim {

// Host threads for the parts of one large op. The workers start on first use; between jobs they
// spin briefly and then sleep, so an idle pool leaves the cores to others.
class ThreadPool {
 public:
  // `threads` counts the caller's own.
  explicit ThreadPool(int threads);
  ThreadPool(const ThreadPool&) = delete;
  ThreadPool& operator=(const ThreadPool&) = delete;
  ~ThreadPool();

  // Runs `task` for each of 0 to `tasks - 1`, in any order, and returns when all are done. `task`
  // must not throw, and runs with subnormals flushed. A caller that finds the pool busy does its
  // work alone.
  void ParallelFor(int64_t tasks, absl::FunctionRef<void(int64_t)> task);

  int threads() const { return threads_; }

 private:
  void RunUnclaimedTasks();
  void Work();

  const int threads_;
  std::vector<std::thread> workers_;
  std::atomic<bool> busy_ = false;
  std::atomic<bool> stopping_ = false;
  // Stays valid for a thread that has claimed a task, until that task is finished.
  const absl::FunctionRef<void(int64_t)>* task_ = nullptr;
  int64_t tasks_ = 0;
  alignas(64) std::atomic<uint32_t> generation_ = 0;
  alignas(64) std::atomic<int64_t> unclaimed_ = 0;
  alignas(64) std::atomic<int64_t> unfinished_ = 0;
};

}  // namespace pallas_sim
