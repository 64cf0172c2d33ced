#include "runtime/launch_coordinator.h"

#include <algorithm>
#include <numeric>
#include <ranges>
#include <system_error>

#include "runtime/errors.h"

namespace pallas_sim {
namespace {

// A signal handler can only set a flag, so the coordinator's thread looks this often.
constexpr Watchdog::Duration kPollInterval{50};
// A kernel under no branch is all but sure to be reached, so the watchdog waits longer for it.
constexpr int kLongerWithoutBranch = 12;

bool NeedsOtherDevices(const KernelCall& call) {
  return call.spec.devices.size() > 1 && call.program != nullptr &&
         (call.spec.has_communication || call.program->UsesLastingSemaphores());
}

absl::Status Skipped() { return absl::AbortedError("an earlier kernel failed"); }
absl::Status Interrupted() { return absl::CancelledError("the run was interrupted"); }

// For a launch that cannot go on.
absl::Status TakeErrorsOrExplain(FindingLog& log) {
  absl::Status errors = TakeErrors(log);
  errors.Update(absl::InternalError(
      "the kernel cannot go on after a finding, although that finding is allowed"));
  return errors;
}

// For a launch that needs no other device. Returns whether it is a deadlock.
bool RunUntilEndOrDeadlock(LaunchGroup& group, const LaunchRequest& request) {
  group.Add(request);
  group.Run();
  const bool is_stuck = !group.faulted() && !group.AllFinished();
  if (is_stuck) group.ReportDeadlock({});
  return is_stuck;
}

template <typename Outcomes>
void Tell(Outcomes& outcomes) {
  for (auto& [done, status] : outcomes) done(std::move(status));
}

}  // namespace

void LaunchCoordinator::Launch(LaunchRequest request, Done done) {
  Submit({request.device, std::move(request), nullptr, std::move(done)});
}

void LaunchCoordinator::Reach(const Waypoint& waypoint, int device, Done done) {
  Submit({device, {}, &waypoint, std::move(done)});
}

bool LaunchCoordinator::IsInProgram(const Job& job) const {
  return program_.has_value() && program_->Has(job.device) &&
         (job.waypoint != nullptr || job.request.call->spec.devices.size() > 1);
}

void LaunchCoordinator::Submit(Job job) {
  Outcomes outcomes;
  std::unique_lock lock(mutex_);
  const int device = job.device;
  launches_ended_.wait(lock, [&] { return !aside_.contains(device); });
  const bool in_program = IsInProgram(job);
  const bool is_local = job.waypoint == nullptr && !NeedsOtherDevices(*job.request.call);
  absl::Status refusal;
  try {
    const bool may_wait = in_program || !is_local;
    if (may_wait && !stopping_ && !thread_.joinable())
      thread_ = std::thread([this] { Coordinate(); });
  } catch (const std::system_error&) {
    refusal = absl::ResourceExhaustedError("the host cannot start another thread");
  }
  if (machine_.interrupted()) refusal.Update(Interrupted());
  if (stopping_) refusal.Update(absl::FailedPreconditionError("the run has ended"));
  if (in_program && program_->IsStopped(device)) refusal.Update(Skipped());
  if (job.waypoint != nullptr && (!in_program || IsBusy(device) || arrived_.contains(device))) {
    refusal.Update(absl::FailedPreconditionError("the device is not on its way through a program"));
  }

  const bool is_end = job.waypoint != nullptr && job.waypoint->kind == Waypoint::Kind::kProgramEnd;
  if (!refusal.ok()) {
    if (in_program) program_->Stop(device);
    outcomes.emplace_back(std::move(job.done), refusal);
  } else if (job.waypoint != nullptr && !is_end && MustPause(device)) {
    paused_.emplace(device, std::move(job));
  } else if (is_local && SuitsSideMachine(job)) {
    RunAside(std::move(job), lock, outcomes);
  } else {
    Proceed(std::move(job), outcomes);
  }
  if (in_program || !is_local) ++events_seen_;
  if (HasWork() && (is_asleep_ || AllStandStill())) changed_.notify_one();
  lock.unlock();
  Tell(outcomes);
}

void LaunchCoordinator::Proceed(Job job, Outcomes& outcomes) {
  if (job.has_run) {
    outcomes.emplace_back(std::move(job.done), absl::OkStatus());
  } else if (job.waypoint != nullptr) {
    Arrive(std::move(job), outcomes);
  } else if (NeedsOtherDevices(*job.request.call)) {
    waiting_[job.device].push_back(std::move(job));
  } else if (running_.contains(job.device)) {
    displaced_.push_back(std::move(job));
  } else {
    RunAlone(std::move(job), outcomes);
  }
}

bool LaunchCoordinator::MustPause(int device) {
  return !IsBusy(device) && program_->MustPause(device, machine_.CoreAt({.device = device}).now);
}

absl::Status LaunchCoordinator::Conclude(LaunchGroup& group, bool is_stuck) {
  other_schedules_.Try(group);
  const absl::Status status =
      is_stuck || group.faulted() ? TakeErrorsOrExplain(log_) : TakeErrors(log_);
  status.ok() ? group.ReleaseFinished() : group.Halt();
  return status;
}

void LaunchCoordinator::RunAlone(Job job, Outcomes& outcomes) {
  LaunchGroup group(machine_);
  const bool is_stuck = RunUntilEndOrDeadlock(group, job.request);
  EndLoneLaunch(std::move(job), Conclude(group, is_stuck), outcomes);
}

bool LaunchCoordinator::SuitsSideMachine(const Job& job) {
  const bool has_sides = busy_sides_ > 0 || !idle_sides_.empty();
  return has_sides && IsInProgram(job) && !IsBusy(job.device) &&
         !machine_.device(job.device).cross_launch().has_semaphores();
}

void LaunchCoordinator::RunAside(Job job, std::unique_lock<std::mutex>& lock, Outcomes& outcomes) {
  const int device = job.device;
  aside_.insert(device);
  side_freed_.wait(lock, [this] { return !idle_sides_.empty(); });
  SideMachine& side = *idle_sides_.back();
  idle_sides_.pop_back();
  ++busy_sides_;
  side.Borrow(device);

  lock.unlock();
  LaunchGroup group(side.machine());
  const bool is_stuck = RunUntilEndOrDeadlock(group, job.request);
  lock.lock();

  side.PassOn(log_);
  const absl::Status status = Conclude(group, is_stuck);
  side.PassOn(log_);
  side.GiveBack(device);
  if (!status.ok()) machine_.Reset({&device, 1});
  --busy_sides_;
  idle_sides_.push_back(&side);
  aside_.erase(device);
  side_freed_.notify_one();
  launches_ended_.notify_all();
  EndLoneLaunch(std::move(job), status, outcomes);
}

void LaunchCoordinator::EndLoneLaunch(Job job, const absl::Status& status, Outcomes& outcomes) {
  const int device = job.device;
  const bool in_program = IsInProgram(job);
  if (!status.ok()) {
    if (in_program) program_->Stop(device);
    program_failed_ = program_failed_ || job.request.call->spec.devices.size() > 1;
  } else if (in_program && !stopping_ && MustPause(device)) {
    job.has_run = true;
    paused_.emplace(device, std::move(job));
    return;
  }
  outcomes.emplace_back(std::move(job.done), status);
}

void LaunchCoordinator::Arrive(Job job, Outcomes& outcomes) {
  const Waypoint& waypoint = *job.waypoint;
  const int device = job.device;
  if (waypoint.kind == Waypoint::Kind::kProgramEnd) {
    program_->End(device);
    outcomes.emplace_back(std::move(job.done), absl::OkStatus());
    return;
  }
  arrived_.emplace(device, std::move(job));
  const std::vector<int> group = program_->Arrive(device, waypoint);
  if (!group.empty() && waypoint.kind == Waypoint::Kind::kCollective) Meet(group, waypoint.pairs);
  for (const int member : group) {
    outcomes.emplace_back(std::move(arrived_.extract(member).mapped().done), absl::OkStatus());
  }
}

void LaunchCoordinator::Meet(const std::vector<int>& devices,
                             const std::vector<std::pair<int, int>>& pairs) {
  Meeting meeting{.has_whole_slice = std::ssize(devices) == device_count_};
  std::map<int, int> places;
  for (const int device : devices) {
    places[device] = static_cast<int>(meeting.launchers.size());
    meeting.launchers.push_back(&machine_.CoreAt({.device = device}));
  }
  for (const auto& [source, target] : pairs) {
    if (places.contains(source) && places.contains(target)) {
      meeting.pairs.emplace_back(places[source], places[target]);
    }
  }
  if (pairs.empty() || !meeting.pairs.empty())
    machine_.events().Emit(&Observer::OnMeeting, meeting);
}

void LaunchCoordinator::BeginProgram(std::vector<int> devices) {
  const std::lock_guard lock(mutex_);
  // What an abandoned program has left must end first, and does so without facts.
  if (HasWork() || !aside_.empty()) return;
  // A TPU begins each program with a barrier of its devices.
  Meet(devices, {});
  program_.emplace(std::move(devices));
}

void LaunchCoordinator::StopProgram() {
  const std::lock_guard lock(mutex_);
  if (!program_.has_value()) return;
  for (const int device : program_->devices()) program_->Stop(device);
  changed_.notify_one();
}

absl::Status LaunchCoordinator::EndProgram(bool failed) {
  std::unique_lock lock(mutex_);
  // Whatever still waits has nobody left to wait for.
  const std::function<bool()> is_quiet = [this] { return !HasWork() && aside_.empty(); };
  caller_awaits_ = &is_quiet;
  if (HasWork()) changed_.notify_one();
  launches_ended_.wait(lock, is_quiet);
  caller_awaits_ = nullptr;
  failed = failed || (program_.has_value() && program_->AnyStopped());
  program_.reset();
  program_failed_ = false;
  if (failed) {
    std::vector<int> devices(device_count_);
    std::iota(devices.begin(), devices.end(), 0);
    machine_.Reset(devices);
  }
  machine_.AbandonBarriers();
  return TakeErrors(log_);
}

void LaunchCoordinator::WaitFor(const std::function<bool()>& has_ended) {
  std::unique_lock lock(mutex_);
  caller_awaits_ = &has_ended;
  changed_.notify_one();
  launches_ended_.wait(lock, has_ended);
  caller_awaits_ = nullptr;
}

void LaunchCoordinator::Stop() {
  {
    std::unique_lock lock(mutex_);
    stopping_ = true;
    launches_ended_.wait(lock, [this] { return aside_.empty(); });
  }
  changed_.notify_one();
  if (thread_.joinable()) thread_.join();
}

bool LaunchCoordinator::HasWork() const {
  return !waiting_.empty() || !running_.empty() || !arrived_.empty() || !paused_.empty();
}

bool LaunchCoordinator::IsBusy(int device) const {
  return waiting_.contains(device) || running_.contains(device) || paused_.contains(device);
}

std::set<int> LaunchCoordinator::AwaitedDevices() const {
  if (program_.has_value()) return {program_->devices().begin(), program_->devices().end()};
  std::set<const KernelCall*> calls;
  for (const auto& [device, job] : running_) calls.insert(job.request.call.get());
  for (const auto& [device, jobs] : waiting_) calls.insert(jobs.front().request.call.get());
  std::set<int> devices;
  for (const KernelCall* call : calls) {
    devices.insert(call->spec.devices.begin(), call->spec.devices.end());
  }
  return devices;
}

bool LaunchCoordinator::AllStandStill() const {
  if (!program_.has_value()) {
    return std::ranges::all_of(AwaitedDevices(), [&](int device) { return IsBusy(device); });
  }
  return std::ranges::all_of(std::views::reverse(program_->devices()), [&](int device) {
    return IsBusy(device) || program_->StandsStill(device);
  });
}

bool LaunchCoordinator::WatchdogGivesUp() {
  // Where no kernel waits, a device that is still computing may take as long as it likes.
  if (waiting_.empty() && running_.empty())
    return HasWork() && watchdog_.HasSeenIdle(timeouts_.total);
  if (watchdog_.HasWaited(timeouts_.total)) return true;
  if (program_.has_value()) return false;
  const bool under_branch =
      !running_.empty() || std::ranges::any_of(waiting_, [](const auto& entry) {
        return entry.second.front().request.call->spec.conditional;
      });
  return watchdog_.HasSeenIdle(timeouts_.idle * (under_branch ? 1 : kLongerWithoutBranch));
}

void LaunchCoordinator::Coordinate() {
  std::unique_lock lock(mutex_);
  int64_t events_seen = -1;
  while (HasWork() || !stopping_) {
    const bool has_news = std::exchange(events_seen, events_seen_) != events_seen_;
    if (has_news || !HasWork()) watchdog_.Reset();
    Impatience impatience = Impatience::kNone;
    const bool may_begin = HasWork() && aside_.empty();
    if (!may_begin || !(machine_.interrupted() || AllStandStill())) {
      if (may_begin && (stopping_ || (caller_awaits_ != nullptr && !(*caller_awaits_)()))) {
        impatience = Impatience::kCallerWaits;
      } else if (may_begin && WatchdogGivesUp()) {
        impatience = Impatience::kWatchdog;
      } else {
        // While jobs keep coming it polls, so that they need not wake it for nothing.
        is_asleep_ = !HasWork() && !has_news;
        if (is_asleep_) {
          changed_.wait(lock);
        } else {
          changed_.wait_for(lock, std::min(kPollInterval, timeouts_.total));
        }
        is_asleep_ = false;
        continue;
      }
    }
    Outcomes outcomes;
    Round(impatience, outcomes);
    for (Job& job : std::exchange(displaced_, {})) Proceed(std::move(job), outcomes);
    ++events_seen_;
    lock.unlock();
    Tell(outcomes);
    lock.lock();
    launches_ended_.notify_all();
  }
}

void LaunchCoordinator::Round(Impatience impatience, Outcomes& outcomes) {
  // An interrupted group runs once more, which reports where its cores stand.
  if (machine_.interrupted() && running_.empty()) return FailAll(Interrupted(), outcomes);
  if (program_.has_value() ? program_->AnyStopped() : program_failed_ && running_.empty()) {
    return FailAll(Skipped(), outcomes);
  }
  if (program_.has_value()) program_->ResetPauses();
  if (!paused_.empty()) {
    for (auto& [device, job] : std::exchange(paused_, {})) Proceed(std::move(job), outcomes);
    if (!outcomes.empty()) return;
  }
  if (!waiting_.empty() || !running_.empty()) return RunTogether(impatience, outcomes);
  if (impatience == Impatience::kNone && program_->OnlyShardMapEndsWait()) {
    program_->ReleaseAll();
    for (auto& [device, job] : std::exchange(arrived_, {})) {
      outcomes.emplace_back(std::move(job.done), absl::OkStatus());
    }
    return;
  }
  const std::vector<Absence> absences = Absences(impatience);
  machine_.events().Emit(&Observer::OnDeadlock, std::span<const Stall>(),
                         std::span<const Absence>(absences));
  FailAll(TakeErrorsOrExplain(log_), outcomes);
}

void LaunchCoordinator::RunTogether(Impatience impatience, Outcomes& outcomes) {
  if (!group_.has_value()) group_.emplace(machine_);
  for (auto entry = waiting_.begin(); entry != waiting_.end();) {
    auto& [device, jobs] = *entry;
    if (!running_.contains(device)) {
      group_->Add(running_.emplace(device, std::move(jobs.front())).first->second.request);
      jobs.pop_front();
    }
    entry = jobs.empty() ? waiting_.erase(entry) : std::next(entry);
  }
  group_->Run();
  // A device that has finished goes on, and may launch again or complete a collective.
  const auto may_yet_be_freed = [&] {
    return group_->AnyFinished() && (group_->LaterLaunchesCanHelp() || !arrived_.empty());
  };
  const bool is_stuck = !group_->faulted() && !group_->AllFinished() && !may_yet_be_freed();
  if (is_stuck) group_->ReportDeadlock(Absences(impatience));
  const absl::Status status = Conclude(*group_, is_stuck);
  for (auto entry = running_.begin(); entry != running_.end();) {
    const bool ended = !group_->Has(entry->first);
    if (ended) {
      outcomes.emplace_back(std::move(entry->second.done), status);
      left_group_.insert(entry->first);
    }
    entry = ended ? running_.erase(entry) : std::next(entry);
  }
  if (!status.ok()) return FailAll(Skipped(), outcomes);
  if (!group_->empty()) return;
  group_.reset();
  left_group_.clear();
}

std::vector<Absence> LaunchCoordinator::Absences(Impatience impatience) const {
  std::vector<Absence> absences;
  for (const int device : AwaitedDevices()) {
    if (running_.contains(device) || paused_.contains(device)) continue;
    const bool is_known = program_.has_value() && program_->StandsStill(device);
    if (!is_known && impatience == Impatience::kWatchdog) {
      absences.push_back({device, Absence::Reason::kTimedOut, nullptr, watchdog_.waited()});
    } else if (!left_group_.contains(device)) {
      absences.push_back(is_known ? program_->AbsenceOf(device)
                                  : Absence{device, Absence::Reason::kNeverLaunched});
    }
  }
  return absences;
}

void LaunchCoordinator::FailAll(const absl::Status& status, Outcomes& outcomes) {
  if (!running_.empty()) group_->Halt();
  group_.reset();
  left_group_.clear();
  for (std::map<int, Job>* jobs : {&running_, &arrived_, &paused_}) {
    for (auto& [device, job] : std::exchange(*jobs, {})) {
      outcomes.emplace_back(std::move(job.done), status);
    }
  }
  for (auto& [device, jobs] : std::exchange(waiting_, {})) {
    for (Job& job : jobs) outcomes.emplace_back(std::move(job.done), status);
  }
  if (program_.has_value()) program_->StopAll();
  program_failed_ = true;
}

}  // namespace pallas_sim
