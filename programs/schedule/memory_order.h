#pragma once

#include <span>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "programs/schedule/task.h"

namespace pallas_sim::schedule {

// The order that the compiler has to keep among the loads, the stores and the steps of straight
// code. A step, such as a signal or a wait, comes after all earlier accesses. Later ones can pass
// only the start of a copy.
class MemoryOrder {
 public:
  // `roots` has the allocation behind each ref, by value id.
  MemoryOrder(std::span<const int> roots, double store_latency)
      : roots_(roots), store_latency_(store_latency) {}

  // Call it for each task in turn, when the task is the last of `tasks`.
  void Add(Tasks& tasks);
  // The code begins again, as the next round of an unrolled loop.
  void BeginRound(bool is_independent);

 private:
  struct Store {
    int task;
    const ir::Op* op;
    int round;
  };

  void AddLoad(Task& task) const;

  std::span<const int> roots_;
  double store_latency_;
  int round_ = 0;
  int last_step_ = -1;
  int last_wait_ = -1;
  std::vector<int> accesses_since_step_;
  // The latest ones, by allocation.
  absl::flat_hash_map<int, std::vector<Store>> stores_;
};

}  // namespace pallas_sim::schedule
