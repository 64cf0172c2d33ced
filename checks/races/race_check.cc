#include "checks/races/race_check.h"

#include <algorithm>

#include "absl/container/flat_hash_map.h"
#include "checks/races/history.h"
#include "checks/races/near_misses.h"
#include "checks/races/scope_entry.h"

namespace pallas_sim {
namespace {

// Returns whether a transfer had finished when `clock` was saved. Record::IsOverAt would be wrong
// for a saved clock: it takes every step of the clock's own core as past, even a later one.
bool WasOverAt(const Record& record, const Clock& clock) {
  return std::ranges::any_of(record.batches, [&](const Shared<Batch>& batch) {
    return batch != nullptr && batch->drained() &&
           clock.Of(batch->drained_by.core) >= batch->drained_by.step;
  });
}

class RaceDetector : public Observer {
 public:
  explicit RaceDetector(const Events& events)
      : events_(events),
        ordering_(slot(), {.broken =
                               [this](const BrokenOrder& broken) {
                                 Report(findings_.InAnotherSchedule(broken));
                               },
                           .confirmed = [this](const Finding& finding) { Report(finding); }}),
        near_misses_(ordering_.ids()),
        findings_(ordering_.ids(), near_misses_),
        context_{ordering_, findings_, events, slot()} {}

  bool WantsAccesses() const override { return true; }

  void OnLaunchBegin(const Core& launcher, const Launch& launch) override {
    DeviceOf(launcher.id.device).launch_site = launch.site;
    findings_.SetAccessTimes(launcher.id.device, launch.access_times);
  }
  void OnLaunchEnd(const Core& launcher, const Launch& /*launch*/) override {
    near_misses_.OnLaunchEnd(launcher.id.device);
    findings_.SetAccessTimes(launcher.id.device, nullptr);
  }
  void OnQuiet() override { ordering_.reorder_check().Settle(); }
  void OnMeeting(const Meeting& meeting) override { ordering_.OnMeeting(meeting); }
  void OnReset(std::span<const int> devices) override {
    ordering_.reorder_check().Forget();
    for (const int device : devices) ++DeviceOf(device).resets;
  }

  void OnAllocate(const Core& launcher, const Buffer& buffer) override {
    History& history = HistoryOf(buffer);
    history.allocated = NextStepOf(launcher);
    history.launch_site = DeviceOf(launcher.id.device).launch_site;
    history.freed = false;
    buffer.watchers.Set(slot(), !RacesOnlyWithTransfers(buffer));
  }

  void OnAllocateSemaphore(const Core& launcher, const Semaphore& semaphore) override {
    SemaphoreHistory::Of(semaphore, slot()).allocated = NextStepOf(launcher);
  }

  void OnFree(const Core& launcher, const Buffer& buffer) override {
    History& history = HistoryOf(buffer);
    const Clock& clock = ordering_.ClockOf(launcher);
    history.freed = true;
    history.launch_site = DeviceOf(launcher.id.device).launch_site;
    history.records.FilterAll([&](const Record& record) {
      // A local copy is reported for its target only, so that it gives one finding and not two.
      const bool is_local_read =
          record.by.kind == AccessKind::kRead && record.by.transfer != TransferKind::kRemote;
      if (!record.by.transfer || is_local_read) return true;
      // Another core's copy is judged against the end of the scope only now. While the kernel ran,
      // the owner could have entered the scope again and awaited the copy there.
      if (history.left_scope && !WasOverAt(record, *history.left_scope)) {
        ReportInFlight(launcher, buffer, record, /*of_scope=*/true);
      } else if (!record.IsOverAt(clock)) {
        ReportInFlight(launcher, buffer, record, /*of_scope=*/false);
      }
      return true;
    });
  }

  void OnEnterScope(const Core& core, const Buffer& buffer) override {
    if (!buffer.usage.has_late_scope) return;
    Stamp& entered = HistoryOf(buffer).entered_scope;
    if (entered.core < 0) entered = NextStepOf(core);
  }

  void OnLeaveScope(const Core& core, const Buffer& buffer) override {
    const Clock& clock = ordering_.ClockOf(core);
    History& history = HistoryOf(buffer);
    const bool is_own = buffer.space == MemorySpace::kVmem || buffer.space == MemorySpace::kSmem;
    if (is_own && !buffer.private_to_owner && core.id == buffer.owner) history.left_scope = clock;
    history.records.FilterAll([&](const Record& record) {
      if (!record.by.transfer || record.by.core != core.index || record.IsOverAt(clock)) {
        return buffer.private_to_owner;
      }
      ReportInFlight(core, buffer, record, /*of_scope=*/true);
      return true;
    });
    if (buffer.private_to_owner) buffer.watchers.Set(slot(), false);
  }

  void OnAccess(const Core& core, const Access& access) override {
    AccessCheck check(context_, core, access, HistoryOf(*access.buffer));
    CheckLifetime(core, access, std::nullopt);
    check.Check();
    check.Remember();
  }

  void OnSignal(const Core& core, const Signal& signal) override {
    CheckLifetime(core, *signal.semaphore, signal.arrival.site);
    ordering_.OnSignal(core, *signal.semaphore, signal.arrival.site);
    if (signal.semaphore->kind != SemaphoreKind::kRegular || signal.arrival.amount <= 0) return;
    near_misses_.OnSignal(SemaphoreHistory::Of(*signal.semaphore, slot()),
                          ordering_.ClockOf(core).stamp(), signal.arrival.site);
  }

  void OnTransfer(const Core& core, const Transfer& transfer) override {
    const Batches written = {JoinBatch(transfer.on_written, transfer.site)};
    const bool has_two_ends =
        transfer.on_read != nullptr && transfer.on_read != transfer.on_written;
    const Batches read =
        has_two_ends ? Batches{JoinBatch(transfer.on_read, transfer.site), written[0]} : written;
    if (CheckLifetime(core, transfer.write, transfer.kind)) {
      CheckLifetime(core, *transfer.on_written, transfer.site);
      CheckScope(core, transfer);
    }
    const auto check_read = [&](std::optional<AccessCheck>& check, const Access& access) {
      if (!NeedsRecord(access, read)) return;
      check.emplace(context_, core, access, HistoryOf(*access.buffer), &transfer, read).Check();
    };
    std::optional<AccessCheck> source;
    check_read(source, transfer.read);
    std::optional<AccessCheck> offsets;
    if (transfer.offsets) check_read(offsets, *transfer.offsets);
    AccessCheck target(context_, core, transfer.write, HistoryOf(*transfer.write.buffer), &transfer,
                       written);
    target.Check();
    if (source) source->Remember();
    if (offsets) offsets->Remember();
    target.Remember();
    if (const Buffer& buffer = *transfer.write.buffer; HistoryOf(buffer).freed) {
      OnFreedAlready(core, buffer);
    }
    if (has_two_ends) ordering_.OnSignal(core, *transfer.on_read, transfer.site);
    ordering_.OnSignal(core, *transfer.on_written, transfer.site);
  }

  void OnWait(const Core& core, const Wait& wait) override { ordering_.OnWait(core, wait); }

  void OnSemaphoreRead(const Core& core, const Semaphore& semaphore) override {
    ordering_.OnRead(core, semaphore);
  }

 private:
  struct Device {
    const Site* launch_site = nullptr;
    int resets = 0;
  };

  Shared<Batch> JoinBatch(const Semaphore* semaphore, const Site* site) const {
    return SemaphoreHistory::Of(*semaphore, slot()).JoinBatch(site);
  }

  // A transfer's read of a read-only buffer cannot race with a write. The read needs a record only
  // if it can outlast the kernel: in a remote copy, or on a semaphore that is passed to a later
  // kernel.
  static bool NeedsRecord(const Access& read, const Batches& batches) {
    return !read.buffer->read_only || batches[1] != nullptr || batches[0]->semaphore->IsCarried();
  }

  void Report(const Finding& finding) const { events_.Report(finding); }

  Device& DeviceOf(int device) {
    if (device >= std::ssize(devices_)) devices_.resize(device + 1);
    return devices_[device];
  }

  Stamp NextStepOf(const Core& core) {
    return {core.index, ordering_.ClockOf(core).stamp().step + 1};
  }

  History& HistoryOf(const Buffer& buffer) {
    auto& history = buffer.notes.FindOrAdd<History>(slot());
    const int resets = DeviceOf(buffer.owner.device).resets;
    if (std::exchange(history.resets, resets) != resets) history.records = {};
    return history;
  }

  // Returns whether `core` is known to come after an allocation on another device, and reports a
  // missing barrier if it is not. `describe` is called only for a report, or when the core first
  // assumes that order.
  bool CheckAllocated(const Core& core, Stamp allocated, absl::FunctionRef<Conflict()> describe) {
    if (allocated.core < 0) return true;
    const Clock& clock = ordering_.ClockOf(core);
    if (!clock.Covers(allocated)) {
      Report(findings_.MissingBarrier(describe()).SeenOn(core));
      return false;
    }
    int64_t& assumed = assumed_allocations_[{core.index, allocated.core}];
    if (assumed < allocated.step) {
      assumed = allocated.step;
      ordering_.reorder_check().Assume({describe(), clock.stamp(), allocated});
    }
    return true;
  }

  bool CheckLifetime(const Core& core, const Access& access, std::optional<TransferKind> transfer) {
    const Buffer& buffer = *access.buffer;
    if (buffer.owner.device == core.id.device) return true;
    History& history = HistoryOf(buffer);
    return CheckAllocated(core, history.allocated, [&] {
      Conflict conflict{.subject = history.SubjectOf(buffer, core),
                        .with_allocation = true,
                        .earlier = {history.launch_site, history.allocated.core},
                        .later = {access.site, core.index, access.kind, transfer},
                        .box = Box::Of({0, buffer.bits()}),
                        .time = core.now};
      ForEachBox(access, [&](const Box& box) { conflict.box = box; });
      return conflict;
    });
  }

  void CheckLifetime(const Core& core, const Semaphore& semaphore, const Site* site) {
    if (semaphore.owner.device == core.id.device) return;
    const Stamp allocated = SemaphoreHistory::Of(semaphore, slot()).allocated;
    CheckAllocated(core, allocated, [&] {
      return Conflict{.subject = new Subject(semaphore, core),
                      .with_allocation = true,
                      .earlier = {DeviceOf(semaphore.owner.device).launch_site, allocated.core},
                      .later = {site, core.index},
                      .time = core.now};
    });
  }

  void CheckScope(const Core& core, const Transfer& transfer) {
    const Buffer& buffer = *transfer.write.buffer;
    if (!buffer.usage.has_late_scope || buffer.owner == core.id || transfer.bytes == 0) return;
    const Stamp entered = HistoryOf(buffer).entered_scope;
    if (entered.core >= 0 && ordering_.ClockOf(core).Covers(entered)) return;
    Report(ScopeNotEntered(transfer).DoneBy(core));
  }

  void OnFreedAlready(const Core& core, const Buffer& buffer) {
    HistoryOf(buffer).records.FilterAll([&](const Record& record) {
      if (record.by.transfer) ReportInFlight(core, buffer, record, /*of_scope=*/false);
      return true;
    });
  }

  void ReportInFlight(const Core& core, const Buffer& buffer, const Record& record, bool of_scope) {
    // A copy may outlive its kernel if its semaphore is passed to a later kernel and its buffer is
    // an array in HBM, which XLA keeps alive.
    const auto is_carried = [](const Shared<Batch>& batch) {
      return batch != nullptr && batch->semaphore->IsCarried();
    };
    const bool outlives_kernel = buffer.space == MemorySpace::kHbm && !buffer.scoped;
    if (outlives_kernel && std::ranges::any_of(record.batches, is_carried)) return;
    History& history = HistoryOf(buffer);
    Report(findings_
               .InFlight(*history.SubjectOf(buffer, core), record,
                         of_scope ? buffer.site : history.launch_site, of_scope)
               .SeenOn(core));
  }

  const Events& events_;
  Ordering ordering_;
  NearMisses near_misses_;
  RaceFindings findings_;
  AccessCheck::Context context_;
  std::vector<Device> devices_;
  // This maps a core and another device's launching core to the step of the latest allocation that
  // the first has been assumed to come after.
  absl::flat_hash_map<std::pair<int, int>, int64_t> assumed_allocations_;
};

}  // namespace

std::unique_ptr<Observer> MakeRaceCheck(const Events& events) {
  return std::make_unique<RaceDetector>(events);
}

}  // namespace pallas_sim
