#include "programs/launch/device_launch.h"

#include <algorithm>
#include <new>

#include "programs/launch/ensemble.h"
#include "programs/launch/grid.h"
#include "sim/random.h"

namespace pallas_sim {

DeviceLaunch::DeviceLaunch(Machine& machine, Ensemble& ensemble, LaunchRequest request)
    : machine_(machine),
      ensemble_(ensemble),
      call_(std::move(request.call)),
      info_{.name = spec().name,
            .site = call_->site,
            .device = request.device,
            .call = call_->number,
            .repeat = request.repeat,
            .checks_semaphores = !spec().disable_semaphore_checks,
            .peak_vmem_bytes = program().peak_vmem_bytes},
      logical_device_(static_cast<int>(std::ranges::find(spec().devices, request.device) -
                                       spec().devices.begin())),
      memory_(machine, program(), spec(), request.device, std::move(request.operands),
              std::move(request.results)) {
  const CoreId launcher{.device = device()};
  processors_.emplace_back(*this, machine.CoreAt(launcher));
  for (const CoreProgram& part : program().core_programs) {
    for (int place = 0; place < part.cores * part.subcores; ++place) {
      const CoreId id{device(), part.kind, place / part.subcores, place % part.subcores};
      if (id != launcher) processors_.emplace_back(*this, machine.CoreAt(id));
    }
  }
}

void DeviceLaunch::Start(Scheduler& scheduler) {
  const Core& launcher = processors_.front().core();
  info_.begin = launcher.now;
  for (Processor& processor : processors_) {
    processor.core().launch = &info_;
    processor.core().now = info_.begin;
  }
  machine_.events.Emit(&Observer::OnLaunchBegin, launcher, info_);
  memory_.AnnounceAllocations(launcher);
  for (const Finding& warning : program().warnings) processors_.front().Report(warning);
  for (Processor& processor : processors_) {
    scheduler.Spawn(processor.core(), [this, &processor] {
      try {
        &processor == &processors_.front() ? RunLauncher(processor) : RunWorker(processor);
      } catch (const Fault& fault) {
        processor.Report(fault.finding());
        ensemble_.NoteFault();
      } catch (const std::bad_alloc&) {
        processor.Report(OutOfHostMemory(processor.position()));
        ensemble_.NoteFault();
      }
    });
  }
}

// A kernel that talks to other devices, and has no barrier of its own, gets this one.
void DeviceLaunch::MeetOtherDevices(Processor& launcher) {
  if (!spec().has_communication || spec().collective_id || spec().skip_device_barrier) return;
  std::vector<CoreId> members;
  uint64_t key = 0;
  for (const int member : spec().devices) {
    members.push_back({.device = member});
    key = Mix(key, member);
  }
  launcher.Barrier(members, Fixture::kDeviceBarrier, key, site());
}

void DeviceLaunch::RunLauncher(Processor& launcher) {
  machine_.events.Emit(&Observer::OnCoreBegin, launcher.core());
  launcher.Spend(program().launch_overhead);
  MeetOtherDevices(launcher);
  for (Processor& worker : processors_) {
    if (&worker != &launcher) launcher.Signal(worker.Own(Fixture::kStart, site()), 1, site());
  }
  if (const CoreProgram* part = program().ProgramFor(CoreKind::kTensorCore)) {
    RunGrid(launcher, *part);
  }
  const int64_t workers = std::ssize(processors_) - 1;
  if (workers > 0) launcher.Wait(launcher.Own(Fixture::kEnd, site()), workers, site());
  launcher.CatchUp(site());
  memory_.AnnounceFrees(launcher.core());
  machine_.events.Emit(&Observer::OnCoreEnd, launcher.core());
  finished_ = true;
}

void DeviceLaunch::RunWorker(Processor& worker) {
  machine_.events.Emit(&Observer::OnCoreBegin, worker.core());
  worker.Wait(worker.Own(Fixture::kStart, site()), 1, site());
  RunGrid(worker, *program().ProgramFor(worker.core().id.kind));
  // The end of a kernel is a fence for the subcore's streams.
  for (const Fixture stream :
       {Fixture::kPushReads, Fixture::kPushWrites, Fixture::kScatterWrites, Fixture::kPulls}) {
    worker.Drain(stream, site());
  }
  worker.Signal(processors_.front().Own(Fixture::kEnd, site()), 1, site());
  machine_.events.Emit(&Observer::OnCoreEnd, worker.core());
}

void DeviceLaunch::Close() {
  if (!std::exchange(closed_, true)) memory_.Close(processors_.front().core(), !finished_);
}

void DeviceLaunch::End() {
  Close();
  Core& launcher = processors_.front().core();
  for (const Processor& processor : processors_) {
    launcher.now = std::max(launcher.now, processor.core().now);
  }
  info_.end = launcher.now;
  info_.halted = !finished_;
  machine_.events.Emit(&Observer::OnLaunchEnd, launcher, info_);
  for (const Processor& processor : processors_) {
    processor.core().launch = nullptr;
    processor.core().grid_step.clear();
  }
}

}  // namespace pallas_sim
