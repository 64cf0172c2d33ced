#include "programs/launch/device_launch.h"

#include <algorithm>
#include <new>

#include "programs/launch/grid.h"
#include "programs/launch/launch_group.h"
#include "sim/random.h"

namespace pallas_sim {

DeviceLaunch::DeviceLaunch(Machine& machine, LaunchGroup& group, LaunchRequest request)
    : machine_(machine),
      group_(group),
      call_(std::move(request.call)),
      info_{.name = spec().name,
            .site = call_->site,
            .device = request.device,
            .call = call_->number,
            .repeat = request.repeat,
            .checks_semaphores = !spec().disable_semaphore_checks,
            .peak_vmem_bytes = program().peak_vmem_bytes,
            .mesh = call_->mesh,
            .access_times = &program().access_times},
      logical_device_(static_cast<int>(std::ranges::find(spec().devices, request.device) -
                                       spec().devices.begin())),
      memory_(machine, program(), spec(), request.device, std::move(request.operands),
              std::move(request.results)) {
  const CoreId launcher{.device = device()};
  executions_.emplace_back(*this, machine.CoreAt(launcher));
  for (const CoreProgram& part : program().core_programs) {
    for (int place = 0; place < part.cores * part.subcores; ++place) {
      const CoreId id{device(), part.kind, place / part.subcores, place % part.subcores};
      if (id != launcher) executions_.emplace_back(*this, machine.CoreAt(id));
    }
  }
}

void DeviceLaunch::Start(Scheduler& scheduler) {
  const Core& launcher = executions_.front().core();
  info_.begin = launcher.now;
  for (CoreExecution& execution : executions_) {
    execution.core().launch = &info_;
    execution.core().now = info_.begin;
  }
  machine_.events().Emit(&Observer::OnLaunchBegin, launcher, info_);
  memory_.AnnounceAllocations(launcher);
  for (Finding warning : program().warnings) machine_.events().Report(warning.DoneBy(launcher));
  for (CoreExecution& execution : executions_) {
    scheduler.Spawn(execution.core(), [this, &execution] {
      try {
        &execution == &executions_.front() ? RunLauncher(execution) : RunWorker(execution);
      } catch (const Faulted&) {
        group_.NoteFault();
      } catch (const Fault& fault) {
        machine_.events().Report(Finding(fault.finding()).DoneBy(execution.core()));
        group_.NoteFault();
      } catch (const std::bad_alloc&) {
        machine_.events().Report(OutOfHostMemory(execution.position()).DoneBy(execution.core()));
        group_.NoteFault();
      }
    });
  }
}

// A kernel that talks to other devices, and has no barrier of its own, gets this one.
void DeviceLaunch::MeetOtherDevices(CoreExecution& launcher) {
  if (!spec().has_communication || spec().collective_id || spec().skip_device_barrier) return;
  std::vector<CoreId> members;
  uint64_t key = 0;
  for (const int member : spec().devices) {
    members.push_back({.device = member});
    key = Mix(key, member);
  }
  launcher.Barrier(members, BuiltinSemaphore::kDeviceBarrier, key, site());
}

void DeviceLaunch::RunLauncher(CoreExecution& launcher) {
  machine_.events().Emit(&Observer::OnCoreBegin, launcher.core());
  launcher.Spend(program().launch_overhead);
  launcher.EndStep();
  MeetOtherDevices(launcher);
  for (CoreExecution& worker : executions_) {
    if (&worker != &launcher)
      launcher.Signal(worker.BuiltinSemaphoreOf(BuiltinSemaphore::kStart, site()), 1, site());
  }
  if (const CoreProgram* part = program().ProgramFor(CoreKind::kTensorCore)) {
    RunGrid(*this, launcher, *part);
  }
  const int64_t workers = std::ssize(executions_) - 1;
  if (workers > 0)
    launcher.Wait(launcher.BuiltinSemaphoreOf(BuiltinSemaphore::kEnd, site()), workers, site());
  launcher.CatchUp(site());
  memory_.AnnounceFrees(launcher.core());
  machine_.events().Emit(&Observer::OnCoreEnd, launcher.core());
  finished_ = true;
}

void DeviceLaunch::RunWorker(CoreExecution& worker) {
  machine_.events().Emit(&Observer::OnCoreBegin, worker.core());
  worker.Wait(worker.BuiltinSemaphoreOf(BuiltinSemaphore::kStart, site()), 1, site());
  RunGrid(*this, worker, *program().ProgramFor(worker.core().id.kind));
  worker.dma().WaitForStreams(site());
  worker.Signal(executions_.front().BuiltinSemaphoreOf(BuiltinSemaphore::kEnd, site()), 1, site());
  machine_.events().Emit(&Observer::OnCoreEnd, worker.core());
}

void DeviceLaunch::Close() {
  if (!std::exchange(closed_, true)) memory_.Close(executions_.front().memory(), !finished_);
}

void DeviceLaunch::End() {
  Close();
  Core& launcher = executions_.front().core();
  for (const CoreExecution& execution : executions_) {
    launcher.now = std::max(launcher.now, execution.core().now);
  }
  info_.end = launcher.now;
  info_.halted = !finished_;
  machine_.events().Emit(&Observer::OnLaunchEnd, launcher, info_);
  for (const CoreExecution& execution : executions_) {
    execution.core().launch = nullptr;
    execution.core().grid_step.clear();
  }
}

}  // namespace pallas_sim
