#pragma once

#include <memory>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "sim/observer.h"
#include "traces/launch_summaries.h"
#include "traces/tally.h"

namespace pallas_sim::traces {

// Sums up each launch. It is always on, so an event costs a look-up and an addition, and the
// thinking is left to the launch's end.
class Profiler : public Observer {
 public:
  // `summaries` must outlive it.
  Profiler(int device_count, LaunchSummaries& summaries)
      : running_(device_count), summaries_(summaries) {}

  bool WantsWork() const override { return true; }
  bool WantsAccesses() const override { return true; }
  void OnLaunchBegin(const Core& launcher, const Launch& launch) override;
  void OnLaunchEnd(const Core& launcher, const Launch& launch) override;
  void OnWork(const Core& core, const Work& work) override;
  void OnSignal(const Core& core, const Signal& signal) override;
  void OnTransfer(const Core& core, const Transfer& transfer) override;
  void OnWait(const Core& core, const Wait& wait) override;
  void OnDeadlock(std::span<const Stall> stalls, std::span<const Absence> absent) override;
  // The rest are only for the tape.
  void OnAllocate(const Core& launcher, const Buffer& buffer) override;
  void OnAccess(const Core& core, const Access& access) override;
  void OnEnterScope(const Core& core, const Buffer& buffer) override;
  void OnLeaveScope(const Core& core, const Buffer& buffer) override;
  void OnGridStepBegin(const Core& core) override;
  void OnGridStepEnd(const Core& core) override;
  void OnSemaphoreRead(const Core& core, const Semaphore& semaphore) override;

 private:
  // A core that will never return from a wait.
  struct Blocked {
    const Core* core = nullptr;
    const Site* site = nullptr;
    Cycles since = 0;
  };

  struct Running {
    LaunchTally* launch = nullptr;
    DeviceTally* device = nullptr;
    std::vector<Blocked> blocked;
  };

  CoreTally& TallyOf(const Core& core);
  CoreTally& AddTally(const Core& core);
  LaunchTally& LaunchOf(const Core& core) { return *running_[core.id.device].launch; }
  // Null unless the core's launch is being taken down.
  advice::TapeWriter* TapeOf(const Core& core) {
    const LaunchTally* launch = running_[core.id.device].launch;
    advice::TapeWriter* tape = launch != nullptr ? launch->tape.get() : nullptr;
    return tape != nullptr && tape->refusal().empty() ? tape : nullptr;
  }

  // By device.
  std::vector<Running> running_;
  absl::flat_hash_map<LaunchKey, std::unique_ptr<LaunchTally>> open_;
  LaunchSummaries& summaries_;
};

}  // namespace pallas_sim::traces
