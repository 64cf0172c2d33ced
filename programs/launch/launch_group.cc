#include "programs/launch/launch_group.h"

#include <algorithm>
#include <new>

#include "absl/strings/str_cat.h"
#include "host/host_memory.h"
#include "programs/launch/second_look.h"
#include "programs/launch/stepper.h"

namespace pallas_sim {
namespace {

// What the pool keeps for the next launch, which saves the page faults of fresh memory.
constexpr size_t kIdleBytes = size_t{64} << 20;

}  // namespace

Finding OutOfHostMemory(const Site* site) {
  ReleaseMemoryReserve();
  return {.kind = FindingKind::kNotSimulated,
          .message = "the host has no memory left for this kernel",
          .labels = {{.site = site}},
          .help = "use smaller shapes or fewer devices, or `--timing-only`"};
}

void LaunchGroup::Add(LaunchRequest request) {
  const std::shared_ptr<const KernelCall> call = request.call;
  const int device = request.device;
  const auto refuse = [&](Finding finding) {
    finding.DoneBy(machine_.CoreAt({.device = device})).kernel = call->spec.name;
    machine_.events().Report(finding);
    faulted_ = true;
  };
  if (call->program == nullptr) return refuse(call->refusal);
  try {
    if (machine_.stepper != nullptr) machine_.stepper->OnAdd(*this, request);
    auto launch = std::make_unique<DeviceLaunch>(machine_, *this, std::move(request));
    // Observers cannot take back half of a launch's beginning.
    RequireSpareMemory();
    launches_.emplace(device, std::move(launch)).first->second->Start(scheduler_);
  } catch (const Faulted&) {
    faulted_ = true;
  } catch (const Fault& fault) {
    refuse(fault.finding());
  } catch (const std::bad_alloc&) {
    refuse(OutOfHostMemory(call->site));
  }
  for (Core* core : std::exchange(awaiting_entry_, {})) Scheduler::WakeAt(*core, core->now);
}

// A SparseCore's vectors are too short for other threads to be of use.
int LaunchGroup::NumberTensorCores() {
  int count = 0;
  for (const auto& [device, launch] : launches_) {
    if (launch->program().ProgramFor(CoreKind::kTensorCore) == nullptr) continue;
    for (CoreExecution& execution : launch->executions()) {
      if (execution.core().id.kind == CoreKind::kTensorCore) execution.memory().job_queue = count++;
    }
  }
  return count;
}

void LaunchGroup::Run() {
  if (machine_.stepper != nullptr) machine_.stepper->OnRoundBegin(*this);
  if (!machine_.options().reference) machine_.host().deferred_jobs.Open(NumberTensorCores());
  if (!faulted_) scheduler_.Run();
  machine_.host().deferred_jobs.Close();
  if (machine_.stepper != nullptr) machine_.stepper->OnRoundEnd(*this);
  if (machine_.interrupted() && !AllFinished()) ReportInterrupt();
  if (AllFinished()) {
    for (const auto& [device, launch] : launches_) launch->Close();
    if (!faulted_) TakeSecondLook(machine_, *this);
  }
  machine_.events().Emit(&Observer::OnQuiet);
}

void LaunchGroup::ReportInterrupt() {
  Finding finding{.kind = FindingKind::kInterrupted, .message = "the run was interrupted"};
  for (const auto& [device, launch] : launches_) {
    if (launch->finished()) continue;
    if (finding.labels.empty()) finding.SeenOn(launch->executions().front().core());
    for (const CoreExecution& execution : launch->executions()) {
      const std::optional<Stall> stall = execution.stall();
      if (stall.has_value() && stall->semaphore->kind == SemaphoreKind::kLaunch) continue;
      finding.labels.push_back({execution.position(), execution.core().id,
                                stall ? "waits for " + stall->semaphore->Name() : "stands here"});
    }
  }
  machine_.events().Report(finding);
  faulted_ = true;
}

std::vector<DeviceLaunch*> LaunchGroup::Launches() const {
  std::vector<DeviceLaunch*> all;
  all.reserve(launches_.size());
  for (const auto& [device, launch] : launches_) all.push_back(launch.get());
  return all;
}

bool LaunchGroup::AllFinished() const {
  return std::ranges::all_of(launches_, [](const auto& entry) { return entry.second->finished(); });
}

std::vector<Stall> LaunchGroup::Stalls() const {
  std::vector<Stall> stalls;
  for (const auto& [device, launch] : launches_) {
    for (const CoreExecution& execution : launch->executions()) {
      if (std::optional<Stall> stall = execution.stall()) stalls.push_back(*std::move(stall));
    }
  }
  std::ranges::sort(stalls, {}, [](const Stall& stall) { return stall.core->id; });
  return stalls;
}

bool LaunchGroup::AnyFinished() const {
  return std::ranges::any_of(launches_, [](const auto& entry) { return entry.second->finished(); });
}

bool LaunchGroup::LaterLaunchesCanHelp() const {
  const auto lasts = [](const Stall& stall) {
    return stall.semaphore->kind == SemaphoreKind::kBarrier ||
           stall.semaphore->kind == SemaphoreKind::kDeviceBarrier;
  };
  return std::ranges::any_of(Stalls(), lasts);
}

void LaunchGroup::ReportDeadlock(std::span<const Absence> absent) const {
  const std::vector<Stall> stalls = Stalls();
  machine_.events().Emit(&Observer::OnDeadlock, std::span<const Stall>(stalls), absent);
}

void LaunchGroup::ReleaseFinished() {
  if (machine_.stepper != nullptr) machine_.stepper->OnRelease(*this, /*halts=*/false);
  std::vector<int> devices;
  for (const auto& [device, launch] : launches_) {
    if (!launch->finished()) continue;
    launch->End();
    devices.push_back(device);
  }
  for (const int device : devices) launches_.extract(device).mapped()->memory().HandOn();
  machine_.host().pool.Trim(kIdleBytes);
}

void LaunchGroup::Halt() {
  if (machine_.stepper != nullptr) machine_.stepper->OnRelease(*this, /*halts=*/true);
  scheduler_.HaltAll();
  awaiting_entry_.clear();
  std::vector<int> devices;
  for (const auto& [device, launch] : launches_) {
    launch->End();
    devices.push_back(device);
  }
  machine_.Reset(devices);
  launches_.clear();
  machine_.host().pool.Trim(kIdleBytes);
}

const DeviceLaunch* LaunchGroup::Find(int device, const Program& program) const {
  const auto found = launches_.find(device);
  const bool same = found != launches_.end() && &found->second->program() == &program;
  return same ? found->second.get() : nullptr;
}

void LaunchGroup::SleepUntilNextEntry(Core& core) {
  awaiting_entry_.push_back(&core);
  Scheduler::Sleep(core);
}

}  // namespace pallas_sim
