#include "checks/ordering/replay.h"

#include <utility>

namespace pallas_sim {

Replay::Replay(const StepLog& log, int64_t position)
    : begin_(position), steps_(log.From(position)), links_(steps_.size()) {
  for (int i = static_cast<int>(steps_.size()); i-- > 0;) {
    const Step& step = steps_[i];
    const auto [entry, is_new] =
        semaphore_numbers_.try_emplace(step.semaphore, static_cast<int>(first_counters_.size()));
    if (is_new) first_counters_.emplace_back();
    first_counters_[entry->second].issued = step.issued;
    if (step.stamp.core >= std::ssize(first_cursors_)) first_cursors_.resize(step.stamp.core + 1);
    links_[i] = {entry->second, std::exchange(first_cursors_[step.stamp.core].next, i)};
  }
}

void Replay::Restart(int64_t position) {
  counters_ = first_counters_;
  cursors_ = first_cursors_;
  for (int64_t i = 0; i < position - begin_; ++i) Advance(steps_[i].stamp.core);
  ready_.clear();
  for (int core = 0; core < std::ssize(cursors_); ++core) {
    if (cursors_[core].next != kNone) ready_.push_back(core);
  }
}

void Replay::Withhold(uint64_t semaphore) {
  const auto found = semaphore_numbers_.find(semaphore);
  if (found != semaphore_numbers_.end()) --counters_[found->second].issued;
}

void Replay::RunAllBut(int held) {
  while (!ready_.empty()) {
    const int core = ready_.back();
    ready_.pop_back();
    if (core != held) Run(core);
  }
}

void Replay::Run(int core) {
  for (Cursor& cursor = cursors_[core]; cursor.next != kNone; Advance(core)) {
    Counter& counter = counters_[links_[cursor.next].semaphore];
    if (counter.issued < steps_[cursor.next].need) {
      cursor.next_blocked = std::exchange(counter.first_blocked, core);
      return;
    }
  }
}

const Step* Replay::NextOf(int core) const {
  const int next = core < std::ssize(cursors_) ? cursors_[core].next : kNone;
  return next == kNone ? nullptr : &steps_[next];
}

bool Replay::NextDrains(int core) const {
  const int next = cursors_[core].next;
  return steps_[next].need > 0 && counters_[links_[next].semaphore].issued == steps_[next].need;
}

void Replay::Advance(int core) {
  const int next = cursors_[core].next;
  cursors_[core].next = links_[next].next_of_core;
  if (steps_[next].amount == 0) return;
  Counter& counter = counters_[links_[next].semaphore];
  counter.issued += steps_[next].amount;
  for (int woken = std::exchange(counter.first_blocked, kNone); woken != kNone;
       woken = cursors_[woken].next_blocked) {
    ready_.push_back(woken);
  }
}

bool Replay::HasDone(Stamp stamp) const {
  const Step* next = NextOf(stamp.core);
  return next == nullptr || next->stamp.step > stamp.step;
}

}  // namespace pallas_sim
