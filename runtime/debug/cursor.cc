#include "runtime/debug/cursor.h"

#include <algorithm>
#include <stdexcept>

namespace pallas_sim::debug {
namespace {

const Site* IndexMapOf(const Program& program, const Transfer& transfer) {
  for (const CoreProgram& part : program.core_programs) {
    for (const Window& window : part.windows) {
      if (window.blocks == transfer.read.buffer->index ||
          window.blocks == transfer.write.buffer->index) {
        return window.index_map_site;
      }
    }
  }
  return nullptr;
}

}  // namespace

std::optional<Stop> Cursor::Wait(std::chrono::milliseconds patience) {
  std::unique_lock lock(mutex_);
  changed_.wait_for(lock, patience, [this] { return news_.has_value() || is_woken_; });
  is_woken_ = false;
  return std::exchange(news_, std::nullopt);
}

void Cursor::Resume(Goal goal) {
  const std::lock_guard lock(mutex_);
  if (!is_held_) throw std::logic_error("the run has not stopped");
  goal_ = std::move(goal);
  news_.reset();
  is_held_ = false;
  changed_.notify_all();
}

void Cursor::Wake() {
  const std::lock_guard lock(mutex_);
  is_woken_ = true;
  changed_.notify_all();
}

void Cursor::SetSteered(bool is_steered) {
  const std::lock_guard lock(mutex_);
  is_steered_ = is_steered;
  if (is_steered || !is_held_) return;
  news_.reset();
  is_held_ = false;
  changed_.notify_all();
}

void Cursor::Hold(Stop stop) {
  // The other thread may look at any byte.
  machine_->host().deferred_jobs.Close();
  stop.moment = progress_->moment;
  if (stop.reason == Stop::Reason::kStatement || stop.reason == Stop::Reason::kRoundEnd) {
    stop.writes = std::exchange(writes_, {});
    stop.is_paused = is_pausing_.exchange(false);
  }
  {
    std::unique_lock lock(mutex_);
    if (is_steered_) {
      news_ = std::move(stop);
      is_held_ = true;
      changed_.notify_all();
      changed_.wait(lock, [this] { return !is_held_; });
    }
    if (!is_steered_) goal_ = {};
  }
  Arm();
}

const Progress& Cursor::progress() const {
  const std::lock_guard lock(mutex_);
  if (!is_held_ || progress_->group == nullptr) throw std::logic_error("the run has not stopped");
  return *progress_;
}

DeviceLaunch* Cursor::LaunchOn(int device) const {
  const auto found = progress_->devices.find(device);
  if (found == progress_->devices.end()) return nullptr;
  // The debugger changes nothing in it.
  return const_cast<DeviceLaunch*>(progress_->group->Find(device, *found->second.call->program));
}

BufferFacts Cursor::FactsOf(const Buffer& buffer) const {
  const Progress::OfDevice& device = progress_->devices.at(buffer.owner.device);
  return {.key = {device.launch, buffer.index, buffer.copy, buffer.owner},
          .kernel = device.call->spec.name,
          .name = buffer.name,
          .space = buffer.space,
          .type = buffer.type,
          .shape = buffer.shape,
          .operand = device.call->program->allocations[buffer.index].operand};
}

Buffer* Cursor::Find(const BufferKey& key) const {
  const DeviceLaunch* launch = LaunchOn(key.owner.device);
  if (launch == nullptr || progress_->devices.at(key.owner.device).launch != key.launch)
    return nullptr;
  return launch->memory().Find(key.index, key.copy, key.owner);
}

bool Cursor::Means(const Watch& watch, const Buffer& buffer) const {
  const BufferKey& key = watch.buffer.key;
  if (key.index != buffer.index || key.owner != buffer.owner) return false;
  const Progress::OfDevice& device = progress_->devices.at(buffer.owner.device);
  if (watch.is_exact) return key.launch == device.launch && key.copy == buffer.copy;
  return watch.buffer.kernel == device.call->spec.name && watch.buffer.name == buffer.name &&
         watch.buffer.shape == buffer.shape;
}

void Cursor::Arm() {
  traps_.clear();
  for (const Trap& trap : goal_.traps) {
    if (trap.statement >= std::ssize(traps_)) traps_.resize(trap.statement + 1);
    traps_[trap.statement].push_back(&trap);
  }
  if (watches_all_ || progress_->group == nullptr) return;
  // A buffer that is no longer watched drops out at its next access.
  for (const Watch& watch : goal_.watches) {
    const BufferKey& key = watch.buffer.key;
    const DeviceLaunch* launch = LaunchOn(key.owner.device);
    if (launch == nullptr || key.index >= std::ssize(launch->program().allocations)) continue;
    for (int copy = 0; copy < launch->program().allocations[key.index].copies; ++copy) {
      if (const Buffer* buffer = launch->memory().Find(key.index, copy, key.owner))
        buffer->watchers.Set(slot(), true);
    }
  }
}

void Cursor::OnAdd(LaunchGroup& group, const LaunchRequest& request) {
  progress_->group = &group;
  progress_->devices[request.device] = {progress_->launches++, request.call};
}

void Cursor::OnLaunchBegin(const Core& /*launcher*/, const Launch& launch) {
  for (const CoreExecution& execution : LaunchOn(launch.device)->executions()) {
    const int index = execution.core().index;
    if (index >= std::ssize(progress_->cores)) progress_->cores.resize(index + 1);
    progress_->cores[index] = {};
    progress_->cores[index].begun_at.resize(
        progress_->devices.at(launch.device).call->program->statements.size());
  }
}

void Cursor::OnCoreBegin(const Core& core) { OnGridStepBegin(core); }

void Cursor::OnGridStepBegin(const Core& core) { StateOf(core).moment_of_step = progress_->moment; }

void Cursor::OnRoundEnd(LaunchGroup& /*group*/) {
  if (++progress_->moment >= goal_.moment || goal_.stops_at_round_ends || !writes_.empty() ||
      is_pausing_) {
    Hold({.reason = Stop::Reason::kRoundEnd});
  }
}

void Cursor::OnRelease(LaunchGroup& /*group*/, bool halts) {
  const auto goes = [&](int device) {
    const DeviceLaunch* launch = LaunchOn(device);
    return halts || launch == nullptr || launch->finished();
  };
  std::erase_if(progress_->flights, [&](const Progress::Flight& flight) {
    return goes(flight.issuer.device) || goes(flight.target->owner.device);
  });
  std::erase_if(progress_->devices, [&](const auto& entry) { return goes(entry.first); });
}

bool Cursor::IsTrapped(const CoreExecution& execution, const Statement& statement) const {
  const Core& core = execution.core();
  return std::ranges::any_of(traps_[statement.index], [&](const Trap* trap) {
    return trap->call == core.launch->call && trap->core.value_or(core.id) == core.id &&
           MayHold(trap->condition, execution, statement);
  });
}

void Cursor::OnStatement(const CoreExecution& execution, const Statement& statement) {
  Progress::OfCore& state = StateOf(execution.core());
  const int64_t moment = ++progress_->moment;
  state.statement = &statement;
  auto& [last, before] = state.begun_at[statement.index];
  before = std::exchange(last, moment);
  const bool has_traps = statement.index < std::ssize(traps_) && !traps_[statement.index].empty();
  if (moment >= goal_.moment || !writes_.empty() || is_pausing_.load(std::memory_order_relaxed) ||
      (has_traps && IsTrapped(execution, statement))) {
    Hold({.reason = Stop::Reason::kStatement, .core = execution.core().id});
  }
}

void Cursor::OnAccess(const Core& core, const Access& access) {
  const auto means = [&](const Watch& watch) { return Means(watch, *access.buffer); };
  if (!watches_all_ && std::ranges::none_of(goal_.watches, means))
    return access.buffer->watchers.Set(slot(), false);
  OnCounted(core);
  if (access.kind != AccessKind::kRead) NoteWrite(core, access, nullptr);
  ++progress_->accesses;
}

void Cursor::OnTransfer(const Core& core, const Transfer& transfer) {
  OnCounted(core);
  NoteWrite(core, transfer.write, &transfer);
  ++progress_->accesses;

  std::vector<Progress::Flight>& flights = progress_->flights;
  if (flights.size() > 2 * progress_->flights_after_pruning + 16) {
    std::erase_if(flights, std::mem_fn(&Progress::Flight::is_over));
    progress_->flights_after_pruning = flights.size();
  }
  flights.push_back({transfer.kind, transfer.site, core.id, transfer.read.buffer,
                     transfer.write.buffer, Extent::Of(transfer.read), Extent::Of(transfer.write),
                     transfer.started_at, transfer.times.written_at, transfer.on_written,
                     transfer.on_written->issued});
}

void Cursor::NoteWrite(const Core& core, const Access& write, const Transfer* transfer) {
  for (int watch = 0; watch < std::ssize(goal_.watches); ++watch) {
    if (!Means(goal_.watches[watch], *write.buffer)) continue;
    const std::optional<Overlap> overlap = FindOverlap(write, goal_.watches[watch].bits);
    if (!overlap.has_value()) continue;
    Write noted{.watch = watch,
                .moment = progress_->moment,
                .moment_of_step = StateOf(core).moment_of_step,
                .accesses = progress_->accesses,
                .core = core.id,
                .grid_step = core.grid_step,
                .cycle = core.now,
                .site = write.site,
                .adds = write.kind == AccessKind::kAdd,
                .buffer = FactsOf(*write.buffer),
                .extent = Extent::Of(write),
                .bit = overlap->bit};
    if (transfer != nullptr) {
      noted.transfer = transfer->kind;
      noted.source = FactsOf(*transfer->read.buffer);
      noted.source_extent = Extent::Of(transfer->read);
      noted.source_bit = BitAtPosition(transfer->read, overlap->position);
      if (transfer->kind == TransferKind::kPipeline)
        noted.index_map = IndexMapOf(LaunchOn(core.id.device)->program(), *transfer);
    }
    OnWatched(std::move(noted));
  }
}

void Cursor::OnWatched(Write write) {
  std::erase_if(writes_, [&](const Write& other) { return other.watch == write.watch; });
  writes_.push_back(std::move(write));
}

}  // namespace pallas_sim::debug
