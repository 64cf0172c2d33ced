#include "runtime/plans/program_clock.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "programs/launch/machine.h"
#include "runtime/plans/walk.h"
#include "traces/words.h"

namespace pallas_sim {
namespace {

bool UsesSparseCores(const Program& program) {
  return std::ranges::any_of(program.core_programs, [](const CoreProgram& part) {
    return part.kind != CoreKind::kTensorCore;
  });
}

// Such a launch shares no memory and no semaphore with what runs beside it. So the checks lose
// nothing by seeing the two one after the other.
bool MayRunBeside(const KernelCall& call) {
  return call.program->ProgramFor(CoreKind::kTensorCore) == nullptr &&
         !call.spec.has_communication && !call.program->UsesLastingSemaphores();
}

}  // namespace

struct ProgramClock::Device {
  Device(const Plan& plan, int id, Cycles begin, const Chip& chip, Recorder& recorder)
      : id(id),
        begin(begin),
        recorder(recorder),
        walk(plan, begin, chip.DeviceHbmBytesPerCycle(), std::bind_front(&Device::Tell, this)) {}

  void Tell(ProgramEvent::Kind kind, Lane lane, Cycles at, const XlaOp& op) {
    ProgramEvent event{kind, id, lane, at, op};
    recorder.AddProgramEvent(event);
    if (kind == ProgramEvent::Kind::kKernel) kernel_cycles += op.cycles;
    if (events.size() < ProgramTime::kMostEvents) {
      events.push_back(std::move(event));
    } else {
      ++events_left_out;
    }
  }

  const int id;
  const Cycles begin;
  Recorder& recorder;
  PlanWalk walk;
  bool is_in_launch = false;
  Cycles kernel_cycles = 0;
  std::vector<ProgramEvent> events;
  int64_t events_left_out = 0;
};

struct ProgramClock::Run {
  std::shared_ptr<const Plan> plan;
  std::map<int, Device> devices;
  // Another host thread has run a program on one of its devices meanwhile.
  bool is_crowded = false;
};

ProgramClock::ProgramClock(Machine& machine, Recorder& recorder)
    : machine_(machine), recorder_(recorder), other_ports_(machine.chip(), machine.topology()) {}

ProgramClock::~ProgramClock() = default;

Cycles& ProgramClock::ClockOf(int device) { return machine_.CoreAt({.device = device}).now; }

void ProgramClock::Begin(int64_t run, std::shared_ptr<const Plan> plan) {
  CheckCapacity(*plan);
  const auto begun = std::make_shared<Run>(std::move(plan));
  for (const int device : begun->plan->devices) {
    begun->devices.try_emplace(device, *begun->plan, device, ClockOf(device), machine_.chip(),
                               recorder_);
  }
  for (const auto& [number, other] : runs_) {
    const auto is_shared = [&](int device) { return begun->devices.contains(device); };
    if (std::ranges::any_of(other->plan->devices, is_shared))
      other->is_crowded = begun->is_crowded = true;
  }
  runs_[run] = begun;
}

void ProgramClock::CheckCapacity(const Plan& plan) {
  const Chip& chip = machine_.chip();
  const int64_t capacity = chip.hbm_bytes / chip.DevicesPerChip();
  if (plan.peak_hbm_bytes <= capacity) return;
  machine_.events().Report(
      {.kind = FindingKind::kMemoryExceeded,
       .severity = Severity::kWarning,
       .message = absl::StrCat("the program's arrays do not fit in HBM: they take about ",
                               traces::ByteSize(plan.peak_hbm_bytes), ", and a device of ",
                               chip.name, " has ", traces::ByteSize(capacity)),
       .labels = {{.site = sites_.Intern({plan.peak_file, plan.peak_line}),
                   .text = "the most arrays are alive here"}},
       .notes = {"this counts padded tiles, and assumes that XLA computes nothing twice to save "
                 "memory"},
       .help = "shard the arrays over more devices, or work on a part of them at a time",
       .device = plan.devices.front(),
       .time = ClockOf(plan.devices.front())});
}

void ProgramClock::SetBeside(int device, bool is_beside) {
  machine_.dma().fabric().SwapPorts(device, other_ports_);
  recorder_.SetBeside(device, is_beside);
}

std::function<void()> ProgramClock::BeginLaunch(const KernelCall& call, int device) {
  const auto has_it = [&](const auto& entry) {
    const auto found = entry.second->devices.find(device);
    return found != entry.second->devices.end() && !found->second.is_in_launch &&
           entry.second->plan->kernel_of_call.contains(call.number);
  };
  const auto entry = std::ranges::find_if(runs_, has_it);
  if (entry == runs_.end() || call.program == nullptr) return nullptr;
  const std::shared_ptr<Run> run = entry->second;
  Device& way = run->devices.at(device);
  // No program may turn back a clock that another one has moved too.
  const bool is_alone = !run->is_crowded && ClockOf(device) == way.walk.now();
  PlanWalk::Start start =
      way.walk.BeginLaunch(run->plan->kernel_of_call.at(call.number),
                           UsesSparseCores(*call.program), is_alone && MayRunBeside(call));
  const bool is_beside = start.lane == Lane::kSparseCore;
  if (is_beside) SetBeside(device, true);
  if (!is_beside) start.time = std::max(start.time, ClockOf(device));
  if (machine_.CoreAt({.device = device}).launch == nullptr) ClockOf(device) = start.time;
  way.is_in_launch = true;

  XlaOp kernel{.name = call.spec.name, .file = call.site->file, .line = call.site->line};
  return [this, run, &way, start, is_beside, kernel = std::move(kernel)]() mutable {
    const Cycles end = std::max(start.time, ClockOf(way.id));
    way.is_in_launch = false;
    kernel.cycles = end - start.time;
    way.Tell(ProgramEvent::Kind::kKernel, start.lane, start.time, kernel);
    way.walk.EndLaunch(start, end, static_cast<double>(recorder_.TakeHbmBytes(way.id)));
    if (!is_beside) return;
    SetBeside(way.id, false);
    if (machine_.CoreAt({.device = way.id}).launch == nullptr) ClockOf(way.id) = way.walk.now();
  };
}

void ProgramClock::End(int64_t run, bool failed) {
  const auto entry = runs_.extract(run);
  if (entry.empty()) return;
  Device* slowest = nullptr;
  const auto length = [](const Device& device) { return device.walk.now() - device.begin; };
  for (auto& [id, device] : entry.mapped()->devices) {
    // An interrupt can end a program whose launch still runs.
    if (device.is_in_launch) return;
    failed ? device.walk.Abandon() : device.walk.Finish();
    if (machine_.CoreAt({.device = id}).launch == nullptr) {
      ClockOf(id) = std::max(ClockOf(id), device.walk.now());
    }
    if (slowest == nullptr || length(device) > length(*slowest)) slowest = &device;
  }
  ProgramTime time = TimeOf(*entry.mapped()->plan, *slowest);
  if (failed) time.notes.insert("a program failed, and counts only as far as its last launch");
  if (entry.mapped()->is_crowded)
    time.notes.insert(
        "host threads ran programs on one device at once, so their times are mixed up");
  recorder_.AddProgram(time);
}

ProgramTime ProgramClock::TimeOf(const Plan& plan, Device& device) const {
  const auto timed = [&](Cycles cycles) {
    return ProgramTime::Time{cycles, machine_.chip().Seconds(cycles)};
  };
  ProgramTime time{.runs = 1,
                   .total = timed(device.walk.now() - device.begin),
                   .kernels = timed(device.kernel_cycles),
                   .peak_hbm_bytes = plan.peak_hbm_bytes,
                   .events = std::move(device.events),
                   .events_left_out = device.events_left_out,
                   .notes = plan.notes};
  for (size_t index = 0; index < plan.ops.size(); ++index) {
    const XlaOp& op = plan.ops[index];
    const int64_t runs = device.walk.op_runs()[index];
    if (runs == 0) continue;
    ProgramTime::OpTotal& total = time.ops[{op.file, op.line, op.name, op.bound}];
    total.count += runs * op.count;
    total.time.Add(timed(runs * op.cycles));
    total.flops += static_cast<double>(runs) * op.flops;
    total.hbm_bytes += static_cast<double>(runs) * op.hbm_bytes;
    time.xla.Add(timed(runs * op.cycles));
  }
  return time;
}

}  // namespace pallas_sim
