#pragma once

#include "checks/finding_log.h"
#include "programs/launch/launch_group.h"
#include "runtime/schedules/carried_copies.h"
#include "traces/recorder.h"

namespace pallas_sim {

// Runs launches again under other schedules: through the orders that they leave open, and for the
// witnesses of their races. docs/schedules.md explains both.
class OtherSchedules {
 public:
  // `log` hears of the machine's `events`, and all three must outlive this.
  OtherSchedules(Machine& machine, Events& events, FindingLog& log, RecorderOptions recorder)
      : log_(log), events_(events), recorder_(std::move(recorder)), carried_(machine) {
    if (machine.options().witness) events.Subscribe(carried_);
  }

  // The group has run, and the log has its findings. It is left as it is.
  void Try(const LaunchGroup& group) const;

 private:
  FindingLog& log_;
  const Events& events_;
  const RecorderOptions recorder_;
  schedules::CarriedCopies carried_;
};

}  // namespace pallas_sim
