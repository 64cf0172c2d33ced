#include "runtime/schedules/repeater.h"

#include <algorithm>
#include <set>
#include <variant>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/str_cat.h"
#include "checks/checks.h"
#include "checks/finding_log.h"
#include "sim/violation.h"

namespace pallas_sim::schedules {
namespace {

using enum Ending::Kind;

// Takes down what a run finds, and what it costs. The weights are nanoseconds of a common host.
class Listener : public Observer {
 public:
  explicit Listener(Ending& ending) : ending_(ending) {}

  bool WantsWork() const override { return true; }
  void OnWork(const Core& core, const Work& work) override {
    const bool computes = std::ranges::max(work.busy) > 0;
    const int64_t per_cycle = core.id.kind == CoreKind::kTensorCore ? 100 : 10;
    ending_.cost += computes ? per_cycle * work.cycles : 0;
  }
  void OnCoreBegin(const Core& /*core*/) override { ending_.cost += 20'000; }
  void OnAllocate(const Core& /*launcher*/, const Buffer& buffer) override {
    ending_.cost += 500 + (buffer.read_only ? 0 : buffer.bytes() / 2);
  }
  void OnWait(const Core& /*core*/, const Wait& /*wait*/) override { ending_.cost += 2000; }
  void OnTransfer(const Core& /*core*/, const Transfer& transfer) override {
    ending_.cost += 1000 + transfer.bytes / 4;
  }

  void OnFinding(const Finding& finding) override {
    if (keys_.insert(KeyOf(finding)).second) ending_.findings.push_back(finding);
  }

  void OnViolation(const Core& core, const Violation& violation) override {
    // The violation check has subscribed earlier, so its finding is there.
    last_violation = {core.id, violation.site};
    spins = spins || std::holds_alternative<Violation::EndlessLoop>(violation.facts);
  }

  void OnDeadlock(std::span<const Stall> stalls, std::span<const Absence> /*absent*/) override {
    const auto stall = std::ranges::find_if(
        stalls, [](const Stall& one) { return one.semaphore->kind != SemaphoreKind::kLaunch; });
    if (stall == stalls.end()) return;
    ending_.reason =
        absl::StrCat(ToString(stall->core->id), " waits for ever at ", LineOf(stall->site));
  }

  std::pair<CoreId, const Site*> last_violation;
  bool spins = false;

 private:
  Ending& ending_;
  std::set<std::string> keys_;
};

Ending::Kind KindOf(const LaunchGroup& group) {
  if (group.machine().interrupted()) return kUnknown;
  if (group.faulted()) return kFaulted;
  if (group.AllFinished()) return kFinished;
  return group.AnyFinished() && group.LaterLaunchesCanHelp() ? kUnknown : kHung;
}

void ExplainFault(const Listener& listener, const Steering& steering, Ending& ending) {
  const auto& [core, site] = listener.last_violation;
  if (listener.spins) {
    const bool may_be_our_doing = steering.has_stopped_a_spinner() || steering.keeps_anything();
    ending.kind = may_be_our_doing ? kUnknown : kHung;
    ending.reason = absl::StrCat(ToString(core), " spins for ever at ", LineOf(site));
    return;
  }
  for (const Finding& finding : ending.findings) {
    if (finding.labels.empty() || finding.labels.front().site != site) continue;
    ending.reason = absl::StrCat("at ", LineOf(site), ", ", finding.message);
  }
}

}  // namespace

absl::StatusOr<std::unique_ptr<Repeater>> Repeater::Create(const LaunchGroup& group) {
  if (group.machine().events().WantsOps()) {
    return absl::FailedPreconditionError("a launch whose ops are watched runs only once");
  }
  if (!group.is_in_first_run() || KindOf(group) == kUnknown) {
    return absl::FailedPreconditionError(group.machine().interrupted()
                                             ? "the run was interrupted"
                                             : "its devices wait for each other's later launches");
  }
  std::unique_ptr<Repeater> self(new Repeater(group));
  for (DeviceLaunch* launch : self->launches_) {
    std::optional<LaunchRequest> request = self->arrays_.RequestLike(*launch);
    if (!request.has_value()) return absl::FailedPreconditionError("it has overwritten an input");
    self->requests_.push_back(*std::move(request));
    for (const CoreExecution& execution : launch->executions()) {
      self->patience_ = std::max(self->patience_, execution.core().now - launch->info().begin);
    }
  }
  constexpr Cycles kLeastPatience = 50'000;
  self->patience_ = 4 * self->patience_ + kLeastPatience;
  Steering none;
  self->plain_ = self->Run(none, {.all_checks = true});
  self->open_ = std::make_shared<const OpenSemaphores>(none.chooser().found());
  if ((self->plain_.kind == kFinished) != (KindOf(group) == kFinished)) {
    return absl::FailedPreconditionError("it ends otherwise without the launches before it");
  }
  return self;
}

Ending Repeater::Run(Steering& steering, Extras extras) const {
  Ending ending;
  Events events;
  const Checks checks(events, extras.all_checks);
  Listener listener(ending);
  events.Subscribe(listener);
  if (steering.slowdown() != nullptr) events.Subscribe(*steering.slowdown());
  const std::unique_ptr<Recorder> recorder =
      extras.page == nullptr
          ? nullptr
          : Recorder::CreateForInset(*extras.page, machine_.chip(), machine_.topology(), events);
  Machine machine(machine_.chip(), machine_.topology(), events, machine_.options(),
                  [](std::string_view /*line*/) {});
  machine.ShareInterrupts(machine_);
  machine.dma().director = &steering;
  steering.patience = patience_;
  {
    LaunchGroup group(machine);
    const absl::Cleanup halt = [&] { group.Halt(); };
    for (size_t i = 0; i < launches_.size(); ++i) {
      machine.CoreAt({.device = launches_[i]->device()}).now = launches_[i]->info().begin;
      group.Add(requests_[i]);
    }
    const std::vector<DeviceLaunch*> again = group.Launches();
    if (again.size() < launches_.size()) return ending;
    for (size_t i = 0; i < again.size(); ++i) {
      again[i]->memory().GiveCounts(launches_[i]->memory().first_counts());
    }
    if (steering.slowdown() != nullptr) steering.slowdown()->Prepare(again);
    group.Run();
    ending.kind = KindOf(group);
    if (ending.kind == kHung) group.ReportDeadlock({});
    if (ending.kind == kFaulted) ExplainFault(listener, steering, ending);
    for (DeviceLaunch* launch : again) AppendOutputs(*launch, ending.outputs);
  }
  if (recorder != nullptr) ending.page = recorder->PageData();
  return ending;
}

std::optional<int64_t> Repeater::StepsBefore(const CoreId& core) const {
  for (const DeviceLaunch* launch : launches_) {
    for (const CoreExecution& execution : launch->executions()) {
      if (execution.core().id == core) return execution.steps_before();
    }
  }
  return std::nullopt;
}

}  // namespace pallas_sim::schedules
