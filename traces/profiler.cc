#include "traces/profiler.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "traces/words.h"

namespace pallas_sim::traces {
namespace {

struct ProfileNote : Note {
  // Null until the core's first event of a launch.
  CoreTally* tally = nullptr;
};

bool SameCost(const Work& a, const Work& b) {
  const auto same_line = [](const Work::Line& x, const Work::Line& y) {
    return x.site == y.site && x.cycles == y.cycles && x.registers == y.registers;
  };
  return a.cycles == b.cycles && a.busy == b.busy &&
         std::ranges::equal(a.lines, b.lines, same_line);
}

uint32_t StepOfWork(LaunchTally& launch, const Work& work) {
  auto [entry, is_new] = launch.step_of_work.try_emplace(&work);
  // The address may be one that a device which has ended used for other work.
  if (is_new || !SameCost(launch.steps[entry->second].work, work)) {
    entry->second = launch.steps.size();
    launch.steps.push_back({Computes(work) ? Activity::kCompute : Activity::kOverhead, "", work});
  }
  return entry->second;
}

uint32_t StepOfWait(LaunchTally& launch, Activity activity, const Site* site, std::string what) {
  auto [entry, is_new] = launch.step_of_wait.try_emplace({activity, site, what});
  if (is_new) {
    entry->second = launch.steps.size();
    launch.steps.push_back({activity, std::move(what), {.cycles = 1, .lines = {{site, 1}}}});
  }
  return entry->second;
}

// Moves what the core has done lately into its path.
void Settle(CoreTally& tally) {
  for (const uint32_t index : tally.unsettled) {
    CoreTally::Block& block = tally.blocks[index];
    tally.recent.push_back({block.step, block.count - block.settled});
    block.settled = block.count;
  }
  tally.unsettled.clear();
  tally.path.Append(tally.recent);
  tally.recent.clear();
}

// What the core has done lately did not hold it up: `path` did.
void ContinueFrom(CoreTally& tally, const Path& path) {
  for (const uint32_t index : tally.unsettled) {
    tally.blocks[index].settled = tally.blocks[index].count;
  }
  tally.unsettled.clear();
  tally.recent.clear();
  tally.path = path;
}

void RecordSend(CoreTally& tally, uint64_t id, Cycles arrives_at, uint32_t step) {
  // Steps come in the order of time, so a wait that these ended has been seen.
  const Cycles now = tally.core->now;
  while (!tally.sends.empty() && tally.sends.front().arrived_at < now) tally.sends.pop_front();
  Settle(tally);
  tally.sends.push_back({id, now, arrives_at, step, tally.path});
}

// Null for one of another launch.
const Send* FindSend(const LaunchTally& launch, const Arrival& arrival) {
  const auto issuer = launch.cores.find(arrival.issuer);
  if (issuer == launch.cores.end()) return nullptr;
  const std::deque<Send>& sends = issuer->second->sends;
  auto send = std::ranges::lower_bound(sends, arrival.issued_at, {}, &Send::issued_at);
  while (send != sends.end() && send->id != arrival.id) ++send;
  return send == sends.end() ? nullptr : &*send;
}

void CountWait(CoreTally& tally, const Site* site, uint32_t step, Cycles cycles) {
  CoreTally::Waits& waits = tally.waits[{site, step}];
  waits.cycles += cycles;
  ++waits.count;
}

// Stretches the launcher's path over the whole of the device's time.
void CompletePath(LaunchTally& launch, DeviceTally& device) {
  CoreTally& launcher = *device.cores.front();
  const auto add = [&](Activity activity, const char* what, Cycles cycles) {
    if (cycles == 0) return;
    launcher.recent.push_back({StepOfWait(launch, activity, device.launch.site, what), cycles});
  };
  add(Activity::kOtherDevice, "another device launching later",
      launcher.path.origin() - device.launch.begin);
  Settle(launcher);
  if (!device.launch.halted) return;
  // The launcher's clock no longer says where it stopped: it has been moved to the launch's end.
  Cycles rest = device.launch.end - device.launch.begin;
  const std::vector<int64_t> counts = launcher.path.Counts();
  for (size_t step = 0; step < counts.size(); ++step) {
    rest -= counts[step] * launch.steps[step].work.cycles;
  }
  add(Activity::kHalted, "waiting until the halt", rest);
  Settle(launcher);
}

}  // namespace

inline CoreTally& Profiler::TallyOf(const Core& core) {
  const auto* note = core.notes.Find<ProfileNote>(slot());
  return note != nullptr && note->tally != nullptr ? *note->tally : AddTally(core);
}

CoreTally& Profiler::AddTally(const Core& core) {
  const Running& running = running_[core.id.device];
  CoreTally& tally = *running.device->cores.emplace_back(std::make_unique<CoreTally>());
  tally.core = &core;
  tally.path = Path(running.device->launch.begin);
  running.launch->cores[&core] = &tally;
  core.notes.FindOrAdd<ProfileNote>(slot()).tally = &tally;
  return tally;
}

void Profiler::OnLaunchBegin(const Core& launcher, const Launch& launch) {
  std::unique_ptr<LaunchTally>& tally = open_[{launch.call, launch.repeat}];
  if (tally == nullptr) {
    tally = std::make_unique<LaunchTally>();
    if (launch.repeat < summaries_.effort().launches) {
      tally->tape = std::make_unique<advice::TapeWriter>(summaries_.effort(), slot());
    }
  }
  ++tally->running;
  tally->devices.push_back(std::make_unique<DeviceTally>(DeviceTally{.launch = launch}));
  running_[launch.device] = {tally.get(), tally->devices.back().get()};
  AddTally(launcher);
}

void Profiler::OnLaunchEnd(const Core& /*launcher*/, const Launch& launch) {
  const Running running = std::exchange(running_[launch.device], {});
  DeviceTally& device = *running.device;
  device.launch = launch;
  for (const auto& tally : device.cores) {
    // A core may have run ahead of the one that halted the launch.
    if (launch.halted) device.launch.end = std::max(device.launch.end, tally->core->now);
    tally->core->notes.Find<ProfileNote>(slot())->tally = nullptr;
  }
  for (const auto& [core, site, since] : running.blocked) {
    CountWait(*running.launch->cores[core], site,
              StepOfWait(*running.launch, Activity::kHalted, nullptr, "a signal that never came"),
              device.launch.end - since);
  }
  CompletePath(*running.launch, device);
  if (--running.launch->running > 0) return;
  const LaunchKey key = {launch.call, launch.repeat};
  summaries_.Add(key, *running.launch);
  open_.erase(key);
}

void Profiler::OnWork(const Core& core, const Work& work) {
  if (auto* tape = TapeOf(core)) tape->OnWork(core, work);
  CoreTally& tally = TallyOf(core);
  auto entry = tally.block_of_work.find(&work);
  if (entry == tally.block_of_work.end()) [[unlikely]] {
    entry = tally.block_of_work.emplace(&work, tally.blocks.size()).first;
    tally.blocks.push_back({.step = StepOfWork(LaunchOf(core), work)});
  }
  CoreTally::Block& block = tally.blocks[entry->second];
  if (block.count++ == block.settled) tally.unsettled.push_back(entry->second);
}

void Profiler::OnSignal(const Core& core, const Signal& signal) {
  if (auto* tape = TapeOf(core)) tape->OnSignal(core, signal);
  CoreTally& tally = TallyOf(core);
  const SemaphoreKind kind = signal.semaphore->kind;
  const Arrival& arrival = signal.arrival;
  auto [step, is_new] =
      tally.step_of_send.try_emplace({arrival.site, nullptr, static_cast<int>(kind)});
  if (is_new) {
    const auto activity = kind == SemaphoreKind::kLaunch ? Activity::kOverhead : Activity::kSignal;
    step->second = StepOfWait(LaunchOf(core), activity, arrival.site, Describe(signal));
  }
  RecordSend(tally, arrival.id, arrival.arrives_at, step->second);
}

void Profiler::OnTransfer(const Core& core, const Transfer& transfer) {
  if (auto* tape = TapeOf(core)) tape->OnTransfer(core, transfer);
  CoreTally& tally = TallyOf(core);
  LaunchTally& launch = LaunchOf(core);
  const bool crosses_links = !transfer.times.links.empty();
  auto [step, is_new] = tally.step_of_send.try_emplace(
      {transfer.site, TellingBuffer(transfer), crosses_links ? 1 : 0});
  if (is_new) {
    step->second = StepOfWait(launch, crosses_links ? Activity::kRemoteCopy : Activity::kCopy,
                              transfer.site, Describe(transfer));
  }
  RecordSend(tally, transfer.id, std::max(transfer.times.read_at, transfer.times.written_at),
             step->second);

  for (const Buffer* buffer : {transfer.read.buffer, transfer.write.buffer}) {
    if (!buffer->LoadsHbm()) continue;
    launch.hbm_bytes_of_device[buffer->owner.device] += transfer.bytes;
  }
  for (const LinkUse& use : transfer.times.links) {
    launch.link_cycles[{use.link.from_chip, use.link.axis, use.link.forward}] +=
        use.end - use.begin;
  }
}

void Profiler::OnWait(const Core& core, const Wait& wait) {
  if (auto* tape = TapeOf(core)) tape->OnWait(core, wait);
  if (wait.cause == nullptr || core.now == wait.began_at) return;
  CoreTally& tally = TallyOf(core);
  LaunchTally& launch = LaunchOf(core);
  const Arrival& cause = *wait.cause;
  const Cycles stalled = core.now - wait.began_at;
  const Send* send = FindSend(launch, cause);
  const uint32_t step =
      send != nullptr
          ? send->step
          : StepOfWait(launch, cause.is_transfer ? Activity::kCopy : Activity::kOtherDevice,
                       cause.site,
                       absl::StrCat(cause.is_transfer ? "the DMA started" : "the signal sent",
                                    " at ", Place(cause.site), " by another launch"));
  // A core that waits to be started, or for the others to end, is idle rather than stalled.
  if (wait.semaphore->kind != SemaphoreKind::kLaunch) CountWait(tally, wait.site, step, stalled);

  const Cycles under_way = core.now - cause.issued_at;
  if (send != nullptr && send->path.origin() >= running_[core.id.device].device->launch.begin) {
    ContinueFrom(tally, send->path);
    tally.recent.push_back({step, under_way});
    return;
  }
  // The sender's path began before this launch did, so the core keeps to its own.
  tally.recent.push_back({step, std::min(stalled, under_way)});
  if (stalled > under_way) {
    tally.recent.push_back(
        {StepOfWait(launch, Activity::kOtherDevice, wait.site, "another device's work"),
         stalled - under_way});
  }
  Settle(tally);
}

void Profiler::OnDeadlock(std::span<const Stall> stalls, std::span<const Absence> /*absent*/) {
  for (const Stall& stall : stalls) {
    if (stall.semaphore->kind == SemaphoreKind::kLaunch) continue;
    TallyOf(*stall.core);
    running_[stall.core->id.device].blocked.push_back({stall.core, stall.site, stall.core->now});
  }
}

void Profiler::OnAllocate(const Core& launcher, const Buffer& buffer) {
  buffer.watchers.Set(slot(), TapeOf(launcher) != nullptr && !buffer.read_only);
}

void Profiler::OnAccess(const Core& core, const Access& access) {
  if (auto* tape = TapeOf(core)) return tape->OnAccess(core, access);
  access.buffer->watchers.Set(slot(), false);
}

void Profiler::OnEnterScope(const Core& core, const Buffer& buffer) {
  if (auto* tape = TapeOf(core)) tape->OnScopeEdge(core, buffer);
}

void Profiler::OnLeaveScope(const Core& core, const Buffer& buffer) {
  if (auto* tape = TapeOf(core)) tape->OnScopeEdge(core, buffer);
}

void Profiler::OnGridStepBegin(const Core& core) {
  if (auto* tape = TapeOf(core)) tape->OnGridStepBegin(core);
}

void Profiler::OnGridStepEnd(const Core& core) {
  if (auto* tape = TapeOf(core)) tape->OnGridStepEnd(core);
}

void Profiler::OnSemaphoreRead(const Core& core, const Semaphore& /*semaphore*/) {
  if (auto* tape = TapeOf(core))
    tape->Refuse("it polls a semaphore, so its path depends on timing");
}

}  // namespace pallas_sim::traces
