#pragma once

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "sim/observer.h"
#include "traces/program_time.h"
#include "traces/timeline/timeline.h"

namespace pallas_sim::traces {

class CoreTracks;

// Draws a run's events on a timeline, as they come.
class Tracer : public Observer {
 public:
  // An empty `kernel_glob` keeps every launch.
  Tracer(Timeline& timeline, const Chip& chip, const Topology& topology, std::string kernel_glob);
  ~Tracer() override;

  // A device's findings must come in the order of time.
  void MarkFinding(int device, Cycles time, const std::string& kernel, Caption caption);
  // See Recorder.
  void AddProgramEvent(const ProgramEvent& event);
  void SetBeside(int device, bool is_beside);
  // Draws what is still held back.
  void Finish();
  // By device: its places in the meshes that it has been in, such as "x=3", or nothing.
  std::vector<std::string> MeshPlaces() const;

  bool WantsWork() const override { return true; }
  void OnLaunchBegin(const Core& launcher, const Launch& launch) override;
  void OnLaunchEnd(const Core& launcher, const Launch& launch) override;
  void OnReset(std::span<const int> devices) override;
  void OnAllocate(const Core& launcher, const Buffer& buffer) override;
  void OnFreeSemaphore(const Core& launcher, const Semaphore& semaphore) override;
  void OnEnterScope(const Core& core, const Buffer& buffer) override;
  void OnLeaveScope(const Core& core, const Buffer& buffer) override;
  void OnSignal(const Core& core, const Signal& signal) override;
  void OnTransfer(const Core& core, const Transfer& transfer) override;
  void OnWait(const Core& core, const Wait& wait) override;
  void OnDeadlock(std::span<const Stall> stalls, std::span<const Absence> absent) override;
  void OnWork(const Core& core, const Work& work) override;
  void OnCoreBegin(const Core& core) override;
  void OnCoreEnd(const Core& core) override;
  void OnGridStepBegin(const Core& core) override;
  void OnGridStepEnd(const Core& core) override;
  void OnNamedScopeBegin(const Core& core, std::string_view name, const Site* site) override;
  void OnNamedScopeEnd(const Core& core) override;
  void OnTraceValue(const Core& core, std::string_view label, double value) override;

 private:
  struct Device;

  bool KeepsKernel(const std::string& name) const;
  // Null if the device is left out.
  Device* DeviceAt(int device) { return devices_[device].get(); }
  // Null if the device or its launch is left out.
  Device* Showing(const Core& core);
  void CountBandwidth(Device& issuer, const Transfer& transfer);
  void DrawLinks(CoreTracks& issuer, const Transfer& transfer);

  Timeline& timeline_;
  const int devices_per_chip_;
  const std::string kernel_glob_;
  std::vector<std::unique_ptr<Device>> devices_;
  // A link has a second track for the transfers that overtake others.
  std::map<std::pair<Link, bool>, Pen*> links_;
};

}  // namespace pallas_sim::traces
