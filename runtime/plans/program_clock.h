#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>

#include "dma/fabric.h"
#include "programs/launch/device_launch.h"
#include "runtime/plans/plan.h"
#include "traces/recorder.h"

namespace pallas_sim {

// Puts the launches of running programs where their plans have them. It moves each device's clock
// past XLA's ops, and back after a launch that runs beside the TensorCore. The caller holds the
// lock on the machine.
class ProgramClock {
 public:
  // Both must outlive it.
  ProgramClock(Machine& machine, Recorder& recorder);
  ~ProgramClock();

  // `run` is the caller's number for this run of the plan.
  void Begin(int64_t run, std::shared_ptr<const Plan> plan);
  // A program that has failed is counted as far as its last launch.
  void End(int64_t run, bool failed);
  // Returns what to call once the launch has ended. It is null for a call that no running plan has.
  std::function<void()> BeginLaunch(const KernelCall& call, int device);

 private:
  struct Device;
  struct Run;

  Cycles& ClockOf(int device);
  void SetBeside(int device, bool is_beside);
  void CheckCapacity(const Plan& plan);
  ProgramTime TimeOf(const Plan& plan, Device& device) const;

  Machine& machine_;
  Recorder& recorder_;
  // A port serves transfers in the order in which they are booked. So a launch that runs beside the
  // TensorCore has ports of its own, and PlanWalk accounts for the HBM that they share.
  Fabric other_ports_;
  SiteTable sites_;
  std::map<int64_t, std::shared_ptr<Run>> runs_;
};

}  // namespace pallas_sim
