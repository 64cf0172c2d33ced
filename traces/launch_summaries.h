#pragma once

#include <memory>
#include <mutex>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "traces/advice/advisor.h"
#include "traces/tally.h"

namespace pallas_sim::traces {

// The call and its repeat.
using LaunchKey = std::pair<int64_t, int64_t>;

// What is kept of each launch that has ended. Any thread may use it.
class LaunchSummaries {
 public:
  explicit LaunchSummaries(Advisor advisor) : advisor_(std::move(advisor)) {}

  const Effort& effort() const { return advisor_.effort(); }
  // The devices of one launch may be added in several parts, and in any order.
  void Add(const LaunchKey& key, const LaunchTally& tally);
  // All but the first `skip` to end, by the time of their start.
  std::vector<LaunchSummary> Launches(size_t skip) const;
  // What the device's launches have moved since the last call.
  int64_t TakeHbmBytes(int device);

 private:
  struct Device {
    Cycles latest_begin = -1;
    int64_t hbm_bytes = 0;
  };

  mutable std::mutex mutex_;
  std::vector<LaunchSummary> summaries_;
  absl::flat_hash_map<int, Device> devices_;
  absl::flat_hash_map<LaunchKey, size_t> summary_of_launch_;
  // The latest few that differ, by call and cycles. Most launches go as an earlier one did.
  absl::flat_hash_map<std::pair<int64_t, Cycles>, std::vector<std::shared_ptr<const Analysis>>>
      analyses_;
  Advisor advisor_;

  void BorrowAdvice(LaunchSummary& launch) const;
};

}  // namespace pallas_sim::traces
