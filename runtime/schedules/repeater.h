#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "programs/launch/launch_group.h"
#include "programs/launch/rerun.h"
#include "runtime/schedules/outputs.h"
#include "runtime/schedules/steering.h"
#include "traces/recorder.h"

namespace pallas_sim::schedules {

// How one run of some launches has gone.
struct Ending {
  enum class Kind : uint8_t {
    kFinished,
    kHung,
    kFaulted,
    // It stopped for a reason that need not be the kernel's.
    kUnknown,
  };

  Kind kind = Kind::kUnknown;
  // For a hang or a fault, what it is.
  std::string reason;
  std::vector<Finding> findings;
  std::vector<Output> outputs;
  // Roughly what the run took of the host, in nanoseconds. It is the same on every host.
  int64_t cost = 0;
  // See Recorder::PageData.
  std::string page;
};

// Runs the launches of a group again, from their inputs and on a machine of its own.
class Repeater {
 public:
  struct Extras {
    bool all_checks = false;
    // Those of the page that is to show the run, or null.
    const RecorderOptions* page = nullptr;
  };

  // The group has run, and must outlive the repeater. It fails, with a reason that can follow
  // "but", unless a plain run of the launches alone ends as they did.
  static absl::StatusOr<std::unique_ptr<Repeater>> Create(const LaunchGroup& group);

  Ending Run(Steering& steering, Extras extras) const;

  // The plain run, with all checks, and the semaphores that it has shown to be open.
  const Ending& plain() const { return plain_; }
  const std::shared_ptr<const OpenSemaphores>& open() const { return open_; }
  const Machine& machine() const { return machine_; }
  const std::vector<DeviceLaunch*>& launches() const { return launches_; }
  // Core::steps of the first run, before the launch. Empty if the core takes no part.
  std::optional<int64_t> StepsBefore(const CoreId& core) const;

 private:
  explicit Repeater(const LaunchGroup& group)
      : machine_(group.machine()), launches_(group.Launches()) {}

  const Machine& machine_;
  const std::vector<DeviceLaunch*> launches_;
  RerunArrays arrays_;
  std::vector<LaunchRequest> requests_;
  Cycles patience_ = 0;
  Ending plain_;
  std::shared_ptr<const OpenSemaphores> open_;
};

}  // namespace pallas_sim::schedules
