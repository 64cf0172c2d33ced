#pragma once

#include <atomic>
#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <utility>
#include <vector>

#include "sim/coverage.h"

namespace pallas_sim {

// The counts of one compiled kernel. A counter says how often a core got to the last op of a
// straight run. Each op of the run ran as often, and once more for each halt at it or after it.
class KernelCounters {
 public:
  // How often the op at `position` in the run of `counter` was reached, times `sign`.
  struct Term {
    int counter = 0;
    int position = 0;
    int sign = 1;
  };

  // It is valid for as long as these counters are.
  struct Counter {
    // One thread at a time runs a device, so this needs no locked instruction.
    void Count(int device) const {
      std::atomic<int64_t>& count = first[device * stride];
      count.store(count.load(std::memory_order_relaxed) + 1, std::memory_order_relaxed);
    }

    std::atomic<int64_t>* first = nullptr;
    size_t stride = 0;
  };

  KernelCounters(int counters, int devices);

  Counter At(int counter) { return {&counts_[counter], stride_}; }
  // A core got no further than this op.
  void NoteHalt(int counter, int position);

  // The counts since the last call. Only the first call gives the points whose count is 0.
  Coverage TakeNew();

  // Each point's count is the sum of its terms. The compiler fills this in.
  std::map<CoveragePoint, std::vector<Term>> points;

 private:
  int devices_;
  size_t stride_;
  std::vector<std::atomic<int64_t>> counts_;
  std::vector<int64_t> taken_;
  bool was_taken_ = false;
  std::mutex halts_mutex_;
  // By counter and position.
  std::map<std::pair<int, int>, int64_t> halts_;
};

// The counts of all kernels of a run. Safe to use from several threads.
class CoverageMeter {
 public:
  explicit CoverageMeter(int devices) : devices_(devices) {}

  int devices() const { return devices_; }
  void Add(std::shared_ptr<KernelCounters> kernel);

  // The counts since the last call. A point that has not run comes only once.
  Coverage TakeNew();
  Coverage Total();

 private:
  void Collect();

  int devices_;
  std::mutex mutex_;
  std::vector<std::shared_ptr<KernelCounters>> kernels_;
  Coverage untaken_;
  Coverage total_;
};

}  // namespace pallas_sim
