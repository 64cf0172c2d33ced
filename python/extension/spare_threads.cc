#include "extension/spare_threads.h"

#include <chrono>
#include <condition_variable>
#include <deque>
#include <mutex>
#include <thread>
#include <utility>

namespace pallas_sim {
namespace {

constexpr std::chrono::seconds kIdleTime{1};

class SpareThreads {
 public:
  void Run(std::function<void()> job) {
    std::unique_lock lock(mutex_);
    jobs_.push_back(std::move(job));
    const bool needs_thread = jobs_.size() > idle_;
    if (needs_thread) ++idle_;
    lock.unlock();
    needs_thread ? std::thread(&SpareThreads::Serve, this).detach() : has_job_.notify_one();
  }

 private:
  void Serve() {
    std::unique_lock lock(mutex_);
    while (has_job_.wait_for(lock, kIdleTime, [this] { return !jobs_.empty(); })) {
      std::function<void()> job = std::move(jobs_.front());
      jobs_.pop_front();
      --idle_;
      lock.unlock();
      std::exchange(job, nullptr)();
      lock.lock();
      ++idle_;
    }
    --idle_;
  }

  std::mutex mutex_;
  std::condition_variable has_job_;
  std::deque<std::function<void()>> jobs_;
  // Threads that are starting or waiting. There are never fewer than jobs.
  size_t idle_ = 0;
};

}  // namespace

void RunOnSpareThread(std::function<void()> job) {
  // Never destroyed: its threads may outlive `main`.
  static auto* const threads = new SpareThreads;
  threads->Run(std::move(job));
}

}  // namespace pallas_sim
