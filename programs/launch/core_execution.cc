#include "programs/launch/core_execution.h"

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "host/printable.h"
#include "host/text.h"
#include "programs/launch/device_launch.h"
#include "programs/launch/launch_group.h"
#include "semaphores/operations.h"

namespace pallas_sim {

CoreExecution::CoreExecution(DeviceLaunch& launch, Core& core)
    : machine_(launch.machine()),
      events_(machine_.events()),
      launch_(launch),
      core_(core),
      director_(machine_.dma().director),
      steps_before_(core.steps),
      memory_(core, events_, machine_.device(core.id.device).origins(), machine_.host().pool,
              machine_.host().deferred_jobs,
              {machine_.options().track_undefined, machine_.options().reference,
               machine_.options().fill_nan}),
      dma_(core, *this, memory_, machine_.dma(), events_),
      position_(launch.site()),
      instances_(launch.program().allocations.size()) {}

int CoreExecution::logical_device() const { return launch_.logical_device(); }

bool CoreExecution::checks_bounds() const { return !launch_.spec().disable_bounds_checks; }

Allocation& CoreExecution::Instance(int index, int copy) const {
  if (copy == 0 && instances_[index] != nullptr) return *instances_[index];
  Allocation* own = launch_.memory().Find(index, copy, core_.id);
  // This is the memory of another kind of core, and that kind has fewer cores in this launch.
  if (own == nullptr) own = launch_.memory().Find(index, copy, {.kind = core_.id.kind});
  if (copy == 0) instances_[index] = own;
  return *own;
}

void CoreExecution::LeaveScope(int index) const {
  Allocation& buffer = Instance(index);
  Emit(&Observer::OnLeaveScope, buffer);
  buffer.visited.Clear();
  // What another core writes there may be meant for the next time round.
  if (!launch_.program().allocations[index].reached_by_others) memory_.Forget(buffer);
}

bool CoreExecution::VisitOutputBlock(const Shape& key, const OutputBlock& block) const {
  return Instance(block.buffer->index, block.buffer->copy)
      .visited.Visit(core_, events_, key, block);
}

void CoreExecution::StopSpinning(int64_t rounds, const Site* site) const {
  // It is waiting for a core that has already been stopped, and reported.
  if (launch_.group().faulted()) throw Halted{};
  Fail(site, Violation::EndlessLoop{rounds});
}

void CoreExecution::Idle(Cycles cycles, const Site* site) {
  const auto [entry, is_new] = idle_work_.try_emplace({site, cycles});
  if (is_new) entry->second = Overhead(cycles, site);
  Spend(entry->second);
}

void CoreExecution::Print(std::string_view text, const Site* site) const {
  const Mesh* mesh = core_.launch->mesh.get();
  const bool labels = machine_.options().label_prints;
  if (mesh == nullptr && !labels) return machine_.Print(text);
  const std::string place = mesh != nullptr ? mesh->PlaceOf(core_.id.device) : "";
  std::string label =
      absl::StrCat("device ", core_.id.device, place.empty() ? "" : absl::StrCat(" (", place, ")"));
  if (labels) {
    label = absl::StrCat(Printable(ToString(*site)), ", ", label, ", ", NameOnDevice(core_.id));
    if (!core_.grid_step.empty()) {
      absl::StrAppend(&label, ", grid step (", absl::StrJoin(core_.grid_step, ", "), ")");
    }
  }
  machine_.Print(absl::StrCat("[", label, "] ", ToAbsl(text)));
}

Semaphore& CoreExecution::SemaphoreAt(const View& ref, const CoreId& owner, const Site* site) {
  const int index = ref.buffer->index;
  const bool is_own = owner == core_.id;
  if (!is_own && launch_.program().allocations[index].is_barrier) {
    return BuiltinSemaphoreOn(owner, BuiltinSemaphore::kBarrier, site,
                              *launch_.spec().collective_id);
  }
  const Allocation& array = is_own ? Instance(index) : CounterpartOn(owner, *ref.buffer, site);
  DCHECK(!is_own || &array == ref.buffer);
  memory_.CheckAddress(ref, site);
  int64_t address = ref.offset;
  if (ref.base != nullptr) ForEachRun(ref, [&](BitRange run) { address = run.begin; });
  const int64_t position = address / BitsOf(ElementType::kSemaphore);
  DCHECK(position >= 0 && position < std::ssize(*array.semaphores));
  return (*array.semaphores)[position];
}

void CoreExecution::WaitAt(const View& ref, int64_t amount, const Site* site) {
  // Kernels wait for nothing in place of a branch, and then it does not matter on what.
  if (amount == 0 && ref.overrun.has_value()) return;
  Wait(SemaphoreAt(ref, core_.id, site), amount, site,
       launch_.program().allocations[ref.buffer->index].feeders);
}

void CoreExecution::Wait(Semaphore& semaphore, int64_t amount, const Site* site,
                         std::span<const Site* const> feeders) {
  awaited_ = &semaphore;
  awaited_amount_ = amount;
  feeders_ = feeders;
  CatchUp(site);
  if (semaphore.first_waiter == nullptr) semaphore.first_waiter = &core_;
  if (semaphore.first_waiter != &core_) launch_.leaves_order_open = true;
  if (director_ != nullptr) {
    director_->BeforeUse(core_, semaphore, SemaphoreUse::kWait, amount, site);
  }
  Await(core_, semaphore, amount, site, events_);
  awaited_ = nullptr;
  EndStep();
}

void CoreExecution::Signal(Semaphore& semaphore, int64_t amount, const Site* site) {
  if (amount < 0 && !semaphore.private_to_owner) {
    CatchUpForOpenOrder(semaphore, SemaphoreUse::kNegativeSignal, site);
  } else {
    CatchUp(site);
    if (director_ != nullptr) {
      director_->BeforeUse(core_, semaphore, SemaphoreUse::kSignal, amount, site);
    }
  }
  SignalAtOnce(semaphore, amount, site);
}

int64_t CoreExecution::ReadSemaphore(const View& ref, const Site* site) {
  Semaphore& semaphore = SemaphoreAt(ref, core_.id, site);
  CatchUpForOpenOrder(semaphore, SemaphoreUse::kRead, site);
  const int64_t count = CountAt(semaphore, core_.now);
  Emit(&Observer::OnSemaphoreRead, semaphore);
  EndStep();
  return count;
}

void CoreExecution::CatchUpForOpenOrder(Semaphore& semaphore, SemaphoreUse use, const Site* site) {
  CatchUp(site);
  launch_.leaves_order_open = true;
  if (director_ != nullptr) director_->BeforeUse(core_, semaphore, use, 0, site);
}

std::optional<Stall> CoreExecution::stall() const {
  if (awaited_ == nullptr) return std::nullopt;
  return Stall{&core_, awaited_, awaited_amount_, position_, {feeders_.begin(), feeders_.end()}};
}

Semaphore& CoreExecution::BuiltinSemaphoreOf(BuiltinSemaphore builtin, const Site* site) {
  Semaphore*& semaphore = builtins_.at(static_cast<size_t>(builtin));
  if (semaphore == nullptr) semaphore = &BuiltinSemaphoreOn(core_.id, builtin, site);
  return *semaphore;
}

Semaphore& CoreExecution::BuiltinSemaphoreOn(const CoreId& owner, BuiltinSemaphore builtin,
                                             const Site* site, uint64_t key) {
  return machine_.device(owner.device).Builtin(owner, builtin, site, key)->front();
}

void CoreExecution::Drain(BuiltinSemaphore stream, const Site* site) {
  Semaphore* semaphore = builtins_.at(static_cast<size_t>(stream));
  if (semaphore != nullptr && semaphore->issued > semaphore->consumed) {
    Wait(*semaphore, semaphore->issued - semaphore->consumed, site);
  }
}

// A barrier goes through its first member, so that it takes steps in proportion to the members, and
// so that nobody can arrive for the next barrier before all have arrived for this one.
void CoreExecution::Barrier(std::span<const CoreId> members, BuiltinSemaphore builtin, uint64_t key,
                            const Site* site) {
  if (members.size() < 2) return;
  const auto semaphore_of = [&](const CoreId& member) -> Semaphore& {
    return BuiltinSemaphoreOn(member, builtin, site, key);
  };
  if (core_.id != members.front()) {
    Signal(semaphore_of(members.front()), 1, site);
    return Wait(semaphore_of(core_.id), 1, site);
  }
  Wait(semaphore_of(core_.id), std::ssize(members) - 1, site);
  for (const CoreId& member : members.subspan(1)) Signal(semaphore_of(member), 1, site);
}

CoreId CoreExecution::Resolve(const RemoteAddress& address, CoreKind kind, const Site* site) const {
  const CoreId& own = core_.id;
  const std::vector<int>& devices = launch_.spec().devices;
  if (address.device.has_value() && static_cast<size_t>(*address.device) >= devices.size()) {
    Fail(site, Violation::DeviceOutsideMesh{*address.device, std::ssize(devices)});
  }
  const bool same_side = (kind == CoreKind::kTensorCore) == (own.kind == CoreKind::kTensorCore);
  const CoreId peer{.device = address.device.has_value() ? devices[*address.device] : own.device,
                    .kind = kind,
                    .core = address.core.value_or(same_side ? own.core : 0),
                    .subcore = address.subcore.value_or(kind == own.kind ? own.subcore : 0)};
  if (machine_.HasCore(peer)) return peer;
  Fail(site, Violation::CoreOutsideChip{peer, machine_.chip().name});
}

Allocation& CoreExecution::CounterpartOn(const CoreId& peer, const Buffer& own, const Site* site) {
  const DeviceLaunch* theirs = peer.device == core_.id.device ? &launch_ : nullptr;
  while (theirs == nullptr) {
    theirs = launch_.group().Find(peer.device, launch_.program());
    if (theirs != nullptr) break;
    peer_entry_ =
        machine_.device(core_.id.device)
            .MakeSemaphores(SemaphoreKind::kDeviceBarrier, core_.id, site,
                            std::make_shared<const Semaphore::Array>(Semaphore::Array{absl::StrCat(
                                "the entry of device ", peer.device, " into this kernel")}));
    position_ = site;
    awaited_ = &peer_entry_->front();
    awaited_amount_ = 1;
    feeders_ = {};
    launch_.group().SleepUntilNextEntry(core_);
    awaited_ = nullptr;
  }
  if (Allocation* found = theirs->memory().Find(own.index, own.copy, peer)) return *found;
  Fail(site, Violation::CoreOutsideMesh{peer, &own});
}

void CoreExecution::BeginNamedScope(std::string_view name, const Site* site) {
  ++open_scopes_;
  Emit(&Observer::OnNamedScopeBegin, name, site);
}

void CoreExecution::EndNamedScope() {
  if (open_scopes_ == 0) return;
  --open_scopes_;
  Emit(&Observer::OnNamedScopeEnd);
}

void CoreExecution::EndNamedScopes() {
  while (open_scopes_ > 0) EndNamedScope();
}

}  // namespace pallas_sim
