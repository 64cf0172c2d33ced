#include "runtime/schedules/carried_copies.h"

#include <algorithm>
#include <cstring>

#include "semaphores/operations.h"

namespace pallas_sim::schedules {
namespace {

using Place = CarriedCopy::Place;

// On a semaphore, it says that the semaphore ends with its launch.
struct Mark : Note {
  int64_t number = 0;
};

View InBuffer(View view, Buffer* buffer) {
  view.buffer = buffer;
  if (view.base != nullptr) view.base = std::make_shared<const View>(InBuffer(*view.base, buffer));
  return view;
}

Allocation& AllocationAt(Place place, std::span<DeviceLaunch* const> launches) {
  return launches[place.launch]->executions().front().Instance(place.number);
}

// An array that its launch only reads is still XLA's own.
void MakeWritable(Allocation& array, DeviceLaunch& launch) {
  const AllocationSpec& spec = launch.program().allocations[array.index];
  array.read_only = false;
  if (spec.result >= 0 || array.storage) return;
  array.storage = launch.machine().host().pool.Take(array.bytes());
  std::memcpy(array.storage.data(), launch.memory().operands()[spec.operand].data, array.bytes());
  array.Attach(array.storage.data());
}

// Takes back what the copy has given a semaphore. One that the launches do not have is made up.
Semaphore* TakeBack(const std::optional<Place>& place, int64_t& amount, const Transfer& transfer,
                    std::span<DeviceLaunch* const> launches) {
  DeviceLaunch& launch = *launches[place.value_or(Place()).launch];
  Semaphore* semaphore = nullptr;
  if (place.has_value()) {
    semaphore = launch.memory().LastingSemaphores()[place->number];
    amount = std::clamp<int64_t>(semaphore->arrived, 0, amount);
    semaphore->issued = semaphore->arrived -= amount;
  } else {
    const Semaphores made =
        launch.machine()
            .device(launch.device())
            .MakeSemaphores(SemaphoreKind::kDma, {.device = launch.device()}, transfer.site,
                            std::make_shared<const Semaphore::Array>());
    launch.Keep(made);
    semaphore = &made->front();
  }
  if (amount > 0) {
    Post(*semaphore, {.id = transfer.id,
                      .issuer = &launch.executions().front().core(),
                      .site = transfer.site,
                      .is_transfer = true,
                      .amount = amount,
                      .arrives_at = kNever});
  }
  return semaphore;
}

}  // namespace

std::unique_ptr<LateCopy> CarriedCopy::Restart(std::span<DeviceLaunch* const> launches,
                                               Lateness lateness) const {
  DeviceLaunch& home = *launches[target_place.launch];
  const MemoryGate& memory = home.executions().front().memory();
  const View to = InBuffer(target, &AllocationAt(target_place, launches));
  MakeWritable(AllocationAt(target_place, launches), home);
  // What it has read already is what its target holds now.
  const bool reads_late = lateness == Lateness::kReadAndWrite;
  const View from =
      reads_late ? InBuffer(source, &AllocationAt(source_place.value(), launches)) : to;

  Transfer again = transfer;
  // The rerun's own ids count from 1.
  again.id = 0;
  again.on_written = TakeBack(on_written, again.written_amount, again, launches);
  if (reads_late && on_read.has_value()) {
    again.on_read = TakeBack(on_read, again.read_amount, again, launches);
  }
  auto late = std::make_unique<LateCopy>(
      again, lateness, memory, [&] { return LateCopy::Cut(from, to); }, std::nullopt);
  const Origin origin =
      undefined.empty()
          ? kDefined
          : memory.OriginOf({UndefinedCause::kNeverWritten, transfer.site, to.buffer->name});
  memory.Write(Footprint(to), transfer.site).Put({overwritten.data(), undefined.data(), origin});
  return late;
}

void CarriedCopies::OnLaunchBegin(const Core& /*launcher*/, const Launch& launch) {
  std::erase_if(entries_, [&](const Entry& entry) { return entry.awaited_on == launch.device; });
}

void CarriedCopies::OnAllocateSemaphore(const Core& /*launcher*/, const Semaphore& semaphore) {
  semaphore.notes.FindOrAdd<Mark>(slot());
}

int64_t CarriedCopies::NumberOf(const Buffer& buffer) {
  int64_t& number = buffer.notes.FindOrAdd<Mark>(slot()).number;
  if (number == 0) number = ++buffers_numbered_;
  return number;
}

void CarriedCopies::OnTransfer(const Core& core, const Transfer& transfer) {
  const Semaphore& semaphore = *transfer.on_written;
  const bool is_carried =
      semaphore.kind <= SemaphoreKind::kDma && semaphore.notes.Find<Mark>(slot()) == nullptr;
  if (!is_carried || transfer.read.view == nullptr || transfer.write.view == nullptr) return;
  Entry& entry =
      entries_.emplace_back(Entry{.copy = {transfer, *transfer.read.view, *transfer.write.view},
                                  .step = core.steps,
                                  .source = NumberOf(*transfer.read.buffer),
                                  .target = NumberOf(*transfer.write.buffer),
                                  .on_read = transfer.on_read != nullptr ? transfer.on_read->id : 0,
                                  .on_written = semaphore.id});
  CarriedCopy& copy = entry.copy;
  copy.transfer.on_read = copy.transfer.on_written = nullptr;
  HostResources& host = machine_.host();
  const MemoryGate memory(core, machine_.events(), machine_.device(core.id.device).origins(),
                          host.pool, host.deferred_jobs,
                          {.fills_with_ones = machine_.options().fill_nan});
  const ReadLease old = memory.ReadUnannounced(Footprint(copy.target), transfer.site);
  copy.overwritten.resize(copy.target.bytes());
  old.CopyTo(copy.overwritten.data());
  if (old.origin() == kDefined) return;
  copy.undefined.resize(copy.target.bytes());
  old.CopyShadowTo(copy.undefined.data());
}

void CarriedCopies::OnWait(const Core& core, const Wait& wait) {
  if (wait.semaphore->issued != wait.semaphore->consumed) return;
  for (Entry& entry : entries_) {
    if (entry.on_written == wait.semaphore->id) entry.awaited_on = core.id.device;
  }
}

std::optional<CarriedCopy> CarriedCopies::Find(const RacePair::Side& side,
                                               std::span<DeviceLaunch* const> launches) const {
  const auto entry = std::ranges::find_if(entries_, [&](const Entry& one) {
    return one.copy.transfer.issuer == side.core && one.step == side.moment.step;
  });
  if (entry == entries_.end()) return std::nullopt;
  CarriedCopy copy = entry->copy;
  bool has_target = false;
  for (size_t at = 0; at < launches.size(); ++at) {
    const std::vector<AllocationSpec>& specs = launches[at]->program().allocations;
    for (int number = 0; number < std::ssize(specs); ++number) {
      if (specs[number].operand < 0 || specs[number].is_semaphore()) continue;
      const auto* mark = AllocationAt({at, number}, launches).notes.Find<Mark>(slot());
      if (mark != nullptr && mark->number == entry->source) copy.source_place = {at, number};
      if (mark == nullptr || mark->number != entry->target) continue;
      copy.target_place = {at, number};
      has_target = true;
    }
    const std::vector<Semaphore*> semaphores = launches[at]->memory().LastingSemaphores();
    for (int number = 0; number < std::ssize(semaphores); ++number) {
      const uint64_t id = semaphores[number]->id;
      if (id == entry->on_written) copy.on_written = {at, number};
      if (id == entry->on_read && id != entry->on_written) copy.on_read = {at, number};
    }
  }
  const bool lacks_source = side.kind == AccessKind::kRead && !copy.source_place.has_value();
  return has_target && !lacks_source ? std::optional(std::move(copy)) : std::nullopt;
}

}  // namespace pallas_sim::schedules
