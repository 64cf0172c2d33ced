#pragma once

#include <cstdint>
#include <deque>
#include <memory>
#include <vector>

#include "programs/launch/core_execution.h"
#include "programs/launch/launch_memory.h"

namespace pallas_sim {

class LaunchGroup;

// One call of a compiled program.
struct KernelCall {
  int64_t number = 0;
  KernelSpec spec;
  const Site* site = nullptr;
  // Null for a kernel that cannot run, and then `refusal` says why.
  std::shared_ptr<const Program> program;
  Finding refusal;
  // See Launch::mesh.
  std::shared_ptr<const Mesh> mesh;
};

struct LaunchRequest {
  std::shared_ptr<const KernelCall> call;
  int device = 0;
  // How often the device has made this call before.
  int64_t repeat = 0;
  std::vector<HostArray> operands;
  std::vector<HostArray> results;
};

// One kernel on one device. TensorCore 0 is its launcher: it starts the other cores, runs its own
// part if it has one, and joins them.
class DeviceLaunch {
 public:
  // Reports a violation, and throws Faulted, for arrays that are not what the kernel takes.
  DeviceLaunch(Machine& machine, LaunchGroup& group, LaunchRequest request);

  void Start(Scheduler& scheduler);
  // Settles its results, once no core can move.
  void Close();
  // Tells the observers that it is over. It halted unless it has finished.
  void End();

  // Has semaphores that a core made for itself last as long as the launch.
  void Keep(Semaphores semaphores) { kept_.push_back(std::move(semaphores)); }

  bool finished() const { return finished_; }
  Machine& machine() const { return machine_; }
  LaunchGroup& group() const { return group_; }
  const Program& program() const { return *call_->program; }
  const KernelCall& call() const { return *call_; }
  const std::shared_ptr<const KernelCall>& shared_call() const { return call_; }
  const KernelSpec& spec() const { return call_->spec; }
  const Site* site() const { return call_->site; }
  int device() const { return info_.device; }
  // What `tpu.device_id` gives.
  int logical_device() const { return logical_device_; }
  LaunchMemory& memory() { return memory_; }
  const LaunchMemory& memory() const { return memory_; }
  std::deque<CoreExecution>& executions() { return executions_; }
  const std::deque<CoreExecution>& executions() const { return executions_; }
  const Launch& info() const { return info_; }

  // A core has done something whose order with other cores the race checker takes from this run.
  bool leaves_order_open = false;

 private:
  void RunLauncher(CoreExecution& launcher);
  void RunWorker(CoreExecution& worker);
  void MeetOtherDevices(CoreExecution& launcher);

  Machine& machine_;
  LaunchGroup& group_;
  std::shared_ptr<const KernelCall> call_;
  Launch info_;
  int logical_device_;
  LaunchMemory memory_;
  // The launcher first.
  std::deque<CoreExecution> executions_;
  std::vector<Semaphores> kept_;
  bool finished_ = false;
  bool closed_ = false;
};

}  // namespace pallas_sim
