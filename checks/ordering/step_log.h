#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "checks/ordering/clock.h"
#include "sim/site.h"

namespace pallas_sim {

// A signal or a wait, as bare counters. A transfer is a signal on each of its semaphores.
struct Step {
  Stamp stamp;
  uint64_t semaphore = 0;
  // The sum of the semaphore's earlier signals.
  int64_t issued = 0;
  // For a signal.
  int64_t amount = 0;
  // For a wait: the sum of signals that lets it pass.
  int64_t need = 0;
  const Site* site = nullptr;
  // The position of its core's previous step, or -1.
  int64_t previous = -1;
};

// The latest steps of the run, in the order in which they happened. A step keeps its position when
// earlier ones are dropped.
class StepLog {
 public:
  int64_t begin() const { return begin_; }
  int64_t end() const { return begin_ + std::ssize(steps_); }
  std::span<const Step> From(int64_t position) const {
    return std::span(steps_).subspan(position - begin_);
  }

  void Add(const Step& step) {
    if (step.stamp.core >= std::ssize(last_)) last_.resize(step.stamp.core + 1, -1);
    steps_.push_back(step);
    steps_.back().previous = last_[step.stamp.core];
    last_[step.stamp.core] = end() - 1;
  }

  void DropBefore(int64_t position) {
    steps_.erase(steps_.begin(), steps_.begin() + (position - begin_));
    begin_ = position;
  }

  // The position of the first step of `stamp.core` that is neither before `stamp` nor before
  // position `from`, or end(). It takes time in proportion to that core's steps since then.
  int64_t Find(Stamp stamp, int64_t from) const;

  // The step at a position from begin() to before end().
  const Step& operator[](int64_t position) const { return steps_[position - begin_]; }

 private:
  int64_t begin_ = 0;
  std::vector<Step> steps_;
  // By core.
  std::vector<int64_t> last_;
};

}  // namespace pallas_sim
