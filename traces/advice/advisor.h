#pragma once

#include <memory>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "sim/chip.h"
#include "traces/advice/advice.h"
#include "traces/advice/tape_writer.h"
#include "traces/analysis.h"

namespace pallas_sim::traces {

// Replays the tapes of launches, with one thing changed at a time.
class Advisor {
 public:
  // The chip and the topology must outlive it.
  Advisor(const Effort& effort, const Chip& chip, const Topology& topology)
      : effort_(effort), chip_(chip), topology_(topology) {}

  const Effort& effort() const { return effort_; }
  // For a launch that has ended.
  std::shared_ptr<const Advice> Advise(advice::TapeWriter& writer, const LaunchSummary& launch);

 private:
  Advice Experiment(advice::TapeWriter& writer, const LaunchSummary& launch) const;

  const Effort effort_;
  const Chip& chip_;
  const Topology& topology_;
  // By cycles. The layers of a model are different calls that go alike, and share their advice.
  absl::flat_hash_map<Cycles, std::vector<LaunchSummary>> known_;
};

}  // namespace pallas_sim::traces
