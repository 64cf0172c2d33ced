#pragma once

#include <map>
#include <memory>
#include <span>
#include <vector>

#include "programs/launch/device_launch.h"
#include "sim/meeting.h"

namespace pallas_sim {

// Launches that run together on one clock, at most one on each device. It stays on the thread that
// made it, and it must be emptied by ReleaseFinished or Halt.
class LaunchGroup {
 public:
  explicit LaunchGroup(Machine& machine)
      : machine_(machine), scheduler_(machine.host().stacks, machine.options().seed) {}

  // A launch that cannot start is reported, and counts as a fault.
  void Add(LaunchRequest request);
  // Runs until every core has ended, faulted or blocked, and then has the checks report what they
  // know.
  void Run();

  bool empty() const { return launches_.empty(); }
  bool Has(int device) const { return launches_.contains(device); }
  // A core has stopped for good, or the run is interrupted.
  bool faulted() const { return faulted_; }
  // Whether its launches all began together, and none has left.
  bool is_in_first_run() const { return runs_ == 1; }
  Machine& machine() const { return machine_; }
  // In the order of their devices.
  std::vector<DeviceLaunch*> Launches() const;
  bool AllFinished() const;
  bool AnyFinished() const;
  // Whether a core is blocked on something that a later launch of another device can supply.
  bool LaterLaunchesCanHelp() const;

  // `absent` are the devices that should be here and are not.
  void ReportDeadlock(std::span<const Absence> absent) const;
  // Ends the launches that have finished.
  void ReleaseFinished();
  // Ends all of them as failed, and resets their devices.
  void Halt();

  // The rest is for the cores.
  const DeviceLaunch* Find(int device, const Program& program) const;
  void SleepUntilNextEntry(Core& core);
  void NoteFault() { faulted_ = true; }

 private:
  int NumberTensorCores();
  bool Resume(Director& director);
  std::vector<Stall> Stalls() const;
  void ReportInterrupt();

  Machine& machine_;
  std::map<int, std::unique_ptr<DeviceLaunch>> launches_;
  Scheduler scheduler_;
  std::vector<Core*> awaiting_entry_;
  bool faulted_ = false;
  int64_t runs_ = 0;
};

Finding OutOfHostMemory(const Site* site);

}  // namespace pallas_sim
