#include "runtime/session.h"

#include <algorithm>
#include <atomic>
#include <cstdio>
#include <deque>
#include <mutex>
#include <numeric>
#include <optional>
#include <set>

#include "absl/strings/str_cat.h"
#include "checks/checks.h"
#include "checks/undefined/provenance.h"
#include "programs/compile/coverage/meter.h"
#include "programs/compile/product_skipping.h"
#include "runtime/call_table.h"
#include "runtime/capture/writer.h"
#include "runtime/debug/live_run.h"
#include "runtime/errors.h"
#include "runtime/launch_coordinator.h"
#include "runtime/plans/program_clock.h"
#include "sim/random.h"

namespace pallas_sim {
namespace {

void PrintToStandardError(std::string_view line) {
  std::fprintf(stderr, "%.*s\n", static_cast<int>(line.size()), line.data());
}

uint64_t HashOf(const std::vector<HostArray>& arrays) {
  uint64_t hash = 0;
  for (const HostArray& array : arrays) {
    if (array.data == nullptr) continue;
    const std::string_view bytes(static_cast<const char*>(array.data), array.bytes());
    hash = Mix(hash, std::hash<std::string_view>()(bytes));
  }
  return hash;
}

// Knows what is running, without the lock on the machine.
class ProgressWatch : public Observer {
 public:
  void OnLaunchBegin(const Core& /*launcher*/, const Launch& launch) override { Tell(&launch); }
  void OnLaunchEnd(const Core& /*launcher*/, const Launch& /*launch*/) override { Tell(nullptr); }
  void OnFinding(const Finding& finding) override {
    saw_interrupt_ = saw_interrupt_ || finding.kind == FindingKind::kInterrupted;
  }

  // Under the lock on the machine.
  bool saw_interrupt() const { return saw_interrupt_; }

  std::string kernel() const {
    const std::lock_guard lock(mutex_);
    return running_ > 0 ? kernel_ : "";
  }

  // A launch begins. Null means that one ends.
  void Tell(const Launch* begun) {
    const std::lock_guard lock(mutex_);
    running_ += begun != nullptr ? 1 : -1;
    if (begun != nullptr) kernel_ = begun->name;
  }

 private:
  mutable std::mutex mutex_;
  int running_ = 0;
  std::string kernel_;
  bool saw_interrupt_ = false;
};

}  // namespace

struct Session::State {
  State(const SessionOptions& options, Chip the_chip, Topology the_topology)
      : chip(std::move(the_chip)),
        topology(the_topology),
        hashes_results(options.hash_results),
        sources(options.sources),
        debugged(options.debugged),
        coverage(topology.device_count()),
        calls(chip, options.engine, events,
              {options.counts_coverage || !options.recorder.html_path.empty() ? &coverage : nullptr,
               options.can_skip_products ? &product_switch : nullptr}),
        log(options.policy, options.engine.seed, options.sources, chip.clock_hz),
        machine(chip, topology, events, options.engine,
                options.print != nullptr ? options.print : PrintToStandardError),
        other_schedules(machine, events, log, options.recorder),
        coordinator(machine, log, machine_mutex, other_schedules, topology.device_count(),
                    {options.idle_timeout, options.launch_timeout}) {}

  void AddSideMachines(const SessionOptions& options);
  // Returns `done`, which now also tells the program's clock of the launch's end.
  Done PlaceInProgram(const KernelCall& call, int device, Done done);

  const Chip chip;
  const Topology topology;
  const bool hashes_results;
  const SourceFiles sources;
  const std::shared_ptr<debug::LiveRun> debugged;
  // Observers subscribe before the first kernel is compiled, and never later.
  Events events;
  CoverageMeter coverage;
  ProductSwitch product_switch;
  CallTable calls;
  // Findings point at their sites, so none is ever removed.
  std::mutex waypoints_mutex;
  std::deque<Waypoint> waypoints;
  SiteTable sites_outside_kernels;
  // Null unless the run is captured.
  std::unique_ptr<CaptureWriter> capture;
  std::atomic<int64_t> launches = 0;
  std::atomic<bool> finished = false;

  // Guards all that follows.
  std::mutex machine_mutex;
  std::vector<ResultHash> hashes;
  FindingLog log;
  ProgressWatch watch;
  std::optional<Checks> checks;
  std::unique_ptr<Recorder> recorder;
  Machine machine;
  std::map<int64_t, std::shared_ptr<const Plan>> plans;
  int64_t plans_added = 0;
  int64_t plans_begun = 0;
  std::optional<ProgramClock> program_clock;
  OtherSchedules other_schedules;
  // Each is for one thread at a time, which needs no lock.
  std::deque<SideMachine> sides;
  LaunchCoordinator coordinator;
};

void Session::State::AddSideMachines(const SessionOptions& options) {
  const int count = std::min(options.engine.threads, topology.device_count());
  // A seed's delays depend on all that a device has done, and an observer expects one thread.
  if (count < 2 || options.engine.seed != 0 || !options.observers.empty()) return;
  for (int i = 0; i < count; ++i) {
    std::unique_ptr<Observer> profiler = recorder->ProfilerForAnotherThread();
    if (profiler == nullptr) return;
    coordinator.AddSideMachine(sides.emplace_back(
        machine, topology,
        SideMachine::Setup{.threads = options.engine.threads / count,
                           .all_checks = options.checks,
                           .profiler = std::move(profiler),
                           .on_launch = [this](const auto* begun) { watch.Tell(begun); }}));
  }
}

Session::Done Session::State::PlaceInProgram(const KernelCall& call, int device, Done done) {
  const std::lock_guard lock(machine_mutex);
  std::function<void()> end = program_clock->BeginLaunch(call, device);
  if (end == nullptr) return done;
  return [this, end = std::move(end), done = std::move(done)](absl::Status status) {
    {
      const std::lock_guard lock(machine_mutex);
      if (!finished) end();
    }
    done(std::move(status));
  };
}

// The rest of the slots are for the checks and the traces.
constexpr size_t kMostObservers = 8;

absl::StatusOr<std::unique_ptr<Session>> Session::Create(SessionOptions options) {
  if (options.observers.size() > kMostObservers) {
    return absl::InvalidArgumentError(
        absl::StrCat("a session takes at most ", kMostObservers, " observers"));
  }
  if (options.chip_text.empty()) {
    absl::StatusOr<std::string> text = ChipText(options.chip);
    if (!text.ok()) return text.status();
    options.chip_text = *std::move(text);
  }
  absl::StatusOr<Chip> chip = ParseChip(options.chip_text, options.chip);
  if (!chip.ok()) return chip.status();
  const int devices = options.devices == 0 && options.topology.empty() ? 1 : options.devices;
  const absl::StatusOr<Topology> topology = Topology::Create(*chip, devices, options.topology);
  if (!topology.ok()) return topology.status();
  options.engine.track_undefined = options.engine.track_undefined && options.checks;
  if (options.debugged != nullptr) {
    options.engine.stepping = Stepping::kStatements;
    options.observers.push_back(options.debugged.get());
  }

  if (!options.checks || options.engine.timing_only) options.engine.orders = 0;
  if (options.engine.witness && options.engine.timing_only) {
    return absl::InvalidArgumentError("a witness needs the values that a timing-only run skips");
  }
  if (options.engine.share < 0 || options.engine.share >= options.engine.shares) {
    return absl::InvalidArgumentError("the share of the orders is not one of the shares");
  }
  options.recorder.sources = options.sources;

  auto state = std::make_unique<State>(options, *std::move(chip), *topology);
  if (options.debugged != nullptr)
    options.debugged->Attach(state->machine, state->log, options.sources);
  if (!options.capture_path.empty()) {
    absl::StatusOr<std::unique_ptr<CaptureWriter>> capture = CaptureWriter::Create(options);
    if (!capture.ok()) return capture.status();
    state->capture = *std::move(capture);
  }
  state->events.Subscribe(state->log);
  state->events.Subscribe(state->watch);
  state->checks.emplace(state->events, /*all=*/options.checks);
  absl::StatusOr<std::unique_ptr<Recorder>> recorder =
      Recorder::Create(std::move(options.recorder), state->chip, state->topology, state->events);
  if (!recorder.ok()) return recorder.status();
  state->recorder = *std::move(recorder);
  state->program_clock.emplace(state->machine, *state->recorder);
  for (Observer* observer : options.observers) state->events.Subscribe(*observer);
  if (options.has_thread_per_device) state->AddSideMachines(options);
  return std::unique_ptr<Session>(new Session(std::move(state)));
}

Session::Session(std::unique_ptr<State> state) : state_(std::move(state)) {}
Session::~Session() = default;

const Chip& Session::chip() const { return state_->chip; }
const Topology& Session::topology() const { return state_->topology; }

int64_t Session::Register(KernelSpec spec) {
  if (state_->capture == nullptr) return state_->calls.Add(std::move(spec));
  return state_->capture->Register(spec, [&] { return state_->calls.Add(spec); });
}

void Session::Unregister(int64_t call) { state_->calls.Remove(call); }

std::string Session::ReportRefusal(int64_t call) { return std::string(Refusal(call).message()); }

absl::Status Session::Refusal(int64_t call) {
  const std::shared_ptr<const KernelCall> found = state_->calls.Find(call);
  if (found == nullptr || found->program != nullptr) return absl::OkStatus();
  if (state_->capture != nullptr) state_->capture->ReportRefusal(call);
  Finding finding = found->refusal;
  finding.kernel = found->spec.name;
  const std::lock_guard lock(state_->machine_mutex);
  state_->events.Emit(&Observer::OnFinding, finding);
  return TakeErrors(state_->log);
}

std::vector<bool> Session::NeededOperands(int64_t call) {
  const std::shared_ptr<const KernelCall> found = state_->calls.Find(call);
  if (found == nullptr || found->program == nullptr) return {};
  const Program& program = *found->program;
  // Dynamic grid bounds have no allocation, and are always needed.
  std::vector<bool> needed(program.operand_count, true);
  for (const AllocationSpec& allocation : program.allocations) {
    if (allocation.operand >= 0) needed[allocation.operand] = allocation.needs_values;
  }
  return needed;
}

void Session::Launch(int64_t call, int device, std::vector<HostArray> operands,
                     std::vector<HostArray> results, Done done) {
  State& state = *state_;
  const std::shared_ptr<const KernelCall> found = state.calls.Find(call);
  if (state.machine.interrupted()) return done(absl::CancelledError("the run was interrupted"));
  if (state.finished) return done(absl::FailedPreconditionError("the run has ended"));
  if (found == nullptr) return done(absl::NotFoundError("the kernel is not known to this run"));
  const auto is_in_slice = [&](int id) { return id >= 0 && id < state.topology.device_count(); };
  if (std::ranges::count(found->spec.devices, device) != 1 ||
      !std::ranges::all_of(found->spec.devices, is_in_slice)) {
    return done(absl::InvalidArgumentError("the kernel's devices are not those of this run"));
  }
  ++state.launches;
  const int64_t repeat = state.calls.CountLaunch(call, device);
  if (state.hashes_results) {
    done = [&state, results, inner = std::move(done),
            hash = ResultHash{found->spec.name, found->site, device, call, repeat}](
               absl::Status status) mutable {
      if (status.ok()) {
        hash.hash = HashOf(results);
        const std::lock_guard lock(state.machine_mutex);
        state.hashes.push_back(std::move(hash));
      }
      inner(std::move(status));
    };
  }
  if (state.capture != nullptr) {
    done = state.capture->Launch(call, device, operands, results, std::move(done));
  }
  done = state.PlaceInProgram(*found, device, std::move(done));
  state.coordinator.Launch({found, device, repeat, std::move(operands), std::move(results)},
                           std::move(done));
}

absl::StatusOr<int64_t> Session::AddPlan(std::string_view json) {
  absl::StatusOr<Plan> plan = Plan::Parse(json, state_->topology.device_count());
  if (!plan.ok()) return plan.status();
  std::set<std::string> files = {plan->peak_file};
  for (const XlaOp& op : plan->ops) files.insert(op.file);
  const std::lock_guard lock(state_->machine_mutex);
  if (state_->capture != nullptr) state_->capture->AddPlan(json, files);
  state_->plans[state_->plans_added] = std::make_shared<const Plan>(*std::move(plan));
  return state_->plans_added++;
}

void Session::RemovePlan(int64_t plan) {
  const std::lock_guard lock(state_->machine_mutex);
  state_->plans.erase(plan);
}

int64_t Session::BeginPlan(int64_t plan) {
  const std::lock_guard lock(state_->machine_mutex);
  if (state_->capture != nullptr) state_->capture->BeginPlan(plan);
  const auto found = state_->plans.find(plan);
  if (found != state_->plans.end() && !state_->finished) {
    state_->program_clock->Begin(state_->plans_begun, found->second);
  }
  return state_->plans_begun++;
}

void Session::EndPlan(int64_t run, bool failed) {
  // After an interrupt a launch may still hold the machine, and nobody wants to wait for it.
  if (state_->finished || (interrupted() && !progress().kernel.empty())) return;
  const std::lock_guard lock(state_->machine_mutex);
  if (state_->capture != nullptr) state_->capture->EndPlan(run, failed);
  if (!state_->finished) state_->program_clock->End(run, failed);
}

void Session::ReportUndefined(const UndefinedOutcome& outcome) {
  const std::lock_guard lock(state_->machine_mutex);
  if (state_->finished) return;
  if (state_->capture != nullptr) state_->capture->ReportUndefined(outcome);
  state_->events.Report(DescribeOutcome(outcome, state_->sites_outside_kernels));
}

absl::Status Session::TakeNewErrors() {
  const std::lock_guard lock(state_->machine_mutex);
  if (state_->capture != nullptr) state_->capture->TakeNewErrors();
  return TakeErrors(state_->log);
}

absl::Status Session::BeginProgram(std::vector<int> devices) {
  const std::set<int> distinct(devices.begin(), devices.end());
  if (distinct.empty() || distinct.size() != devices.size() || *distinct.begin() < 0 ||
      *distinct.rbegin() >= state_->topology.device_count()) {
    return absl::InvalidArgumentError("the program's devices are not those of this run");
  }
  if (state_->capture != nullptr) state_->capture->BeginProgram(devices);
  state_->calls.BeginProgram();
  state_->coordinator.BeginProgram(std::move(devices));
  return absl::OkStatus();
}

int64_t Session::AddWaypoint(Waypoint waypoint) {
  const std::lock_guard lock(state_->waypoints_mutex);
  if (state_->capture != nullptr) state_->capture->AddWaypoint(waypoint);
  waypoint.site.caller = nullptr;
  // A device that stood in a group twice would be let go twice.
  for (std::vector<int>& group : waypoint.groups) {
    std::ranges::sort(group);
    group.erase(std::ranges::unique(group).begin(), group.end());
  }
  state_->waypoints.push_back(std::move(waypoint));
  return std::ssize(state_->waypoints) - 1;
}

void Session::Reach(int64_t waypoint, int device, Done done) {
  std::unique_lock lock(state_->waypoints_mutex);
  const bool is_known = waypoint >= 0 && waypoint < std::ssize(state_->waypoints);
  const Waypoint* const found = is_known ? &state_->waypoints[waypoint] : nullptr;
  lock.unlock();
  if (!is_known) return done(absl::NotFoundError("the waypoint is not known to this run"));
  if (state_->capture != nullptr) state_->capture->Reach(waypoint, device);
  state_->coordinator.Reach(*found, device, std::move(done));
}

void Session::StopProgram() {
  if (state_->capture != nullptr) state_->capture->StopProgram();
  state_->coordinator.StopProgram();
}

void Session::WaitFor(const std::function<bool()>& has_ended) {
  state_->coordinator.WaitFor(has_ended);
}

void Session::AddSource(const std::string& file, std::string text) {
  state_->sources.Add(file, std::move(text));
}

void Session::NoteMeeting() {
  if (state_->capture != nullptr) state_->capture->NoteMeeting();
  const std::lock_guard lock(state_->machine_mutex);
  state_->events.Emit(&Observer::OnMeeting, Meeting{.has_whole_slice = true});
}

void Session::SetPolicy(const FindingPolicy& policy) {
  if (state_->capture != nullptr) state_->capture->SetPolicy(policy);
  const std::lock_guard lock(state_->machine_mutex);
  state_->log.SetPolicy(policy);
}

absl::Status Session::EndProgram(bool failed) {
  if (state_->capture != nullptr) state_->capture->EndProgram(failed);
  return state_->coordinator.EndProgram(failed);
}

void Session::Interrupt() {
  state_->machine.Interrupt();
  for (SideMachine& side : state_->sides) side.machine().Interrupt();
}

bool Session::interrupted() const { return state_->machine.interrupted(); }

Session::Progress Session::progress() const {
  Cycles cycles = state_->machine.progress();
  for (SideMachine& side : state_->sides) cycles = std::max(cycles, side.machine().progress());
  return {state_->launches, state_->watch.kernel(), cycles};
}

void Session::Inspect(const std::function<void(FindingLog&, Recorder&)>& use) {
  const std::lock_guard lock(state_->machine_mutex);
  use(state_->log, *state_->recorder);
}

std::vector<Session::ResultHash> Session::result_hashes() const {
  const std::lock_guard lock(state_->machine_mutex);
  std::vector<ResultHash> hashes = state_->hashes;
  std::ranges::sort(hashes, {},
                    [](const ResultHash& h) { return std::tie(h.call, h.repeat, h.device); });
  return hashes;
}

Coverage Session::TakeCoverage() { return state_->coverage.TakeNew(); }

int64_t Session::SkipProducts(bool skips) {
  state_->product_switch.skips = skips;
  return state_->product_switch.skipped.exchange(0);
}

void Session::StartAfresh() {
  const std::lock_guard lock(state_->machine_mutex);
  state_->machine.AbandonSemaphores();
  std::vector<int> devices(state_->topology.device_count());
  std::iota(devices.begin(), devices.end(), 0);
  state_->machine.Reset(devices);
}

absl::Status Session::Finish() {
  if (state_->finished.exchange(true)) return absl::OkStatus();
  state_->coordinator.Stop();
  const std::lock_guard lock(state_->machine_mutex);
  absl::Status status = state_->capture != nullptr ? state_->capture->Finish() : absl::OkStatus();
  if (!state_->machine.interrupted()) {
    state_->machine.AbandonSemaphores();
  } else if (!state_->watch.saw_interrupt()) {
    // Without it, the report of a run that was cut short could read "no findings".
    state_->events.Report({.kind = FindingKind::kInterrupted,
                           .message = "the run was interrupted outside any kernel"});
  }
  // The session itself may last long after this, until Python next collects its garbage.
  state_->machine.host().DismissWorkers();
  for (SideMachine& side : state_->sides) side.machine().host().DismissWorkers();
  status.Update(state_->recorder->Finish(state_->log.ToJson(), state_->coverage.Total()));
  return status;
}

}  // namespace pallas_sim
