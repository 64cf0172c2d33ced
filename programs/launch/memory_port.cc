#include "programs/launch/memory_port.h"

#include <algorithm>
#include <array>
#include <cstring>

#include "memory/bits.h"
#include "memory/borrowing.h"
#include "memory/strided_copy.h"
#include "programs/launch/device_launch.h"
#include "programs/ops/compute/host_values.h"

namespace pallas_sim {
namespace {

using Cause = UndefinedSource::Cause;

constexpr int64_t kBytesPerNanosecond = 32;

PooledBlock StreamFor(const Processor& processor, const Footprint& footprint) {
  return processor.machine().pool.Take(CeilDiv(footprint.bits(), 8));
}

void Write(const Footprint& target, const Payload& payload, const Site* site,
           ThreadPool* threads = nullptr) {
  target.Write(payload.stream, threads);
  if (payload.origin != kDefined) target.WriteShadow(payload.shadow, payload.origin, site);
}

void AddOnce(const Processor& processor, const Footprint& target, const Payload& payload,
             const Site* site) {
  const int64_t bytes = CeilDiv(target.bits(), 8);
  const Origin origin = std::max(OriginOfContents(processor, target, site), payload.origin);
  const PooledBlock sum = StreamFor(processor, target);
  const PooledBlock shadow = StreamFor(processor, target);
  target.Read(sum.data());
  AddElements(*payload.add, sum.data(), payload.stream, bytes / ValueBytesOf(*payload.add));
  if (origin != kDefined) target.ReadShadow(shadow.data());
  if (payload.origin != kDefined) {
    for (int64_t i = 0; i < bytes; ++i) shadow.data()[i] |= payload.shadow[i];
  }
  Write(target, {sum.data(), shadow.data(), origin}, site);
}

// An indexed add may name one place twice, so it goes run by run.
void Add(const Processor& processor, const Footprint& target, Payload payload, const Site* site) {
  const std::span<const Run> runs = target.AsAccess(AccessKind::kAdd, site).runs;
  const int bits = BitsOf(*payload.add);
  if (bits < 8)
    throw Fault(FindingKind::kNotSimulated, "adding to memory of under 8 bits is not simulated",
                site);
  const auto splits_elements = [&](Run run) { return (run.end - run.begin) % bits != 0; };
  if (runs.empty() || std::ranges::any_of(runs, splits_elements)) {
    return AddOnce(processor, target, payload, site);
  }
  for (const Run& run : runs) {
    AddOnce(processor, Footprint(target.buffer(), {&run, 1}), payload, site);
    payload.stream += (run.end - run.begin) / 8;
    if (payload.origin != kDefined) payload.shadow += (run.end - run.begin) / 8;
  }
}

void AwaitStream(const Processor& processor, const Footprint& target, const Payload& payload) {
  processor.machine().backlog.Await(HostBytes::Read(payload.stream, CeilDiv(target.bits(), 8)));
}

// Whether a job can move it, as whole bytes at fixed strides.
bool IsPlain(const Footprint& footprint) {
  const View* view = footprint.view();
  return view != nullptr && view->base == nullptr && view->parts == 1 && BitsOf(view->type) >= 8 &&
         BitsOf(view->buffer->type) >= 8 && view->elements() > 0;
}

void Deposit(const Processor& processor, const Footprint& target, const Payload& payload,
             const Site* site) {
  // A single element may come from a scalar's register, which moves on.
  if (processor.machine().backlog.is_open() && payload.origin == kDefined && !payload.add &&
      IsPlain(target) && target.view()->elements() > 1) {
    const int64_t size = target.view()->bytes();
    target.MarkDefined();
    return processor.Compute(
        std::array{HostBytes::Read(payload.stream, size), target.Bounds(/*written=*/true)},
        size / kBytesPerNanosecond,
        [from = payload.stream, to = *target.view()](ThreadPool& threads) {
          ScatterStrided(from, to, &threads);
        });
  }
  AwaitStream(processor, target, payload);
  if (payload.add.has_value()) return Add(processor, target, payload, site);
  Write(target, payload, site, &processor.machine().threads);
}

// Origins are numbered by device, so undefined data gets a new one when it crosses.
Origin OriginOnArrival(const Processor& processor, Origin origin, const Footprint& target) {
  const int from = processor.core().id.device;
  const int to = target.buffer().owner.device;
  if (origin == kDefined || from == to) return origin;
  Machine& machine = processor.machine();
  return machine.device(to).origins.Intern(machine.device(from).origins.SourceOf(origin));
}

// Two views of a transfer have one shape.
void CopyDefined(const Processor& processor, const Footprint& source, const Footprint& target) {
  Machine& machine = processor.machine();
  if (!machine.backlog.is_open() || !IsPlain(source) || !IsPlain(target) ||
      source.buffer().data == target.buffer().data) {
    return CopyValues(source, target, &machine.threads);
  }
  target.MarkDefined();
  processor.Compute(std::array{source.Bounds(/*written=*/false), target.Bounds(/*written=*/true)},
                    target.view()->bytes() / kBytesPerNanosecond,
                    [from = *source.view(), to = *target.view()](ThreadPool& threads) {
                      CopyStrided(from, to, &threads);
                    });
}

void MoveBytes(const Processor& processor, const Footprint& source, const Footprint& target,
               std::optional<ElementType> add, const Site* site) {
  if (!add.has_value() && BorrowInsteadOfCopying(source, target)) return;
  EndBorrowing(target.buffer(), /*keeps_contents=*/true);
  const Origin origin = OriginOfContents(processor, source, site);
  if (origin == kDefined && !add.has_value()) return CopyDefined(processor, source, target);
  const PooledBlock stream = StreamFor(processor, source);
  const PooledBlock shadow = StreamFor(processor, source);
  source.Read(stream.data());
  if (origin != kDefined) source.ReadShadow(shadow.data());
  Deposit(processor, target,
          {stream.data(), shadow.data(), OriginOnArrival(processor, origin, target), add}, site);
}

// Marks what a copy takes from the source's padding, before the real elements land on top of it.
void FillFromPadding(const Processor& processor, const View& source, View target,
                     const Site* site) {
  EndBorrowing(*target.buffer, /*keeps_contents=*/true);
  target.Clip();
  const Footprint all(target);
  const PooledBlock zeros = StreamFor(processor, all);
  const PooledBlock ones = StreamFor(processor, all);
  std::memset(zeros.data(), 0, target.bytes());
  std::memset(ones.data(), 0xFF, target.bytes());
  const Origin origin = processor.OriginOf({Cause::kPadding, site, source.buffer->name});
  Write(all, {zeros.data(), ones.data(), OriginOnArrival(processor, origin, all)}, site);
}

// A write to a member of a union is one to all that its other groups hold.
void DisplaceRivals(const Processor& processor, const Footprint& target, const Site* site) {
  auto& member = static_cast<Allocation&>(target.buffer());
  if (member.rivals.empty() || member.holds_its_memory || target.bits() == 0) return;
  member.holds_its_memory = true;
  for (Allocation* rival : member.rivals) {
    if (!std::exchange(rival->holds_its_memory, false)) continue;
    const Run all{0, rival->bits()};
    const auto everything = [&] { return std::vector{all}; };
    const absl::FunctionRef<std::vector<Run>()> changes = everything;
    Access access = Footprint(*rival, {&all, 1}).AsAccess(AccessKind::kWrite, site);
    access.changes = &changes;
    if (rival->watched) processor.machine().events.EmitAccess(processor.core(), access);
    if (processor.machine().options.track_undefined) ForgetContents(*rival);
    rival->unwritten_cause = Cause::kDisplaced;
    rival->unwritten_by = site;
  }
}

// Tells the machine of a transfer. Returns whether there are bytes to move.
bool Announce(Processor& processor, Transfer& transfer, const Footprint& source,
              const Footprint& target, bool adds) {
  DisplaceRivals(processor, target, transfer.site);
  const bool has_values = target.buffer().data != nullptr && source.buffer().data != nullptr;
  const auto find_changes = [&] {
    const PooledBlock stream = StreamFor(processor, source);
    source.PrepareRead();
    source.Read(stream.data());
    return target.ChangesFrom(stream.data());
  };
  const absl::FunctionRef<std::vector<Run>()> changes = find_changes;
  transfer.read = source.AsAccess(AccessKind::kRead, transfer.site);
  transfer.write = target.AsAccess(adds ? AccessKind::kAdd : AccessKind::kWrite, transfer.site);
  if (has_values && !adds) transfer.write.changes = &changes;
  const auto amount_for = [&](const Semaphore* semaphore) {
    const bool counts_copies =
        semaphore != nullptr &&
        (semaphore->kind == SemaphoreKind::kRegular || semaphore->kind == SemaphoreKind::kBarrier);
    // Kernels that work leave their empty copies out of the count.
    return counts_copies ? std::min<int64_t>(transfer.bytes, 1) : transfer.bytes;
  };
  transfer.read_amount = amount_for(transfer.on_read);
  transfer.written_amount = amount_for(transfer.on_written);
  processor.machine().dma.Start(processor.core(), transfer);
  transfer.write.changes = nullptr;
  return has_values;
}

}  // namespace

Origin OriginOfContents(const Processor& processor, const Footprint& source, const Site* site) {
  if (source.buffer().data == nullptr) return kDefined;
  const UndefinedParts parts = source.PrepareRead();
  if (!parts.unwritten) return parts.origin;
  const auto& buffer = static_cast<const Allocation&>(source.buffer());
  const Cause cause = buffer.unwritten_cause;
  const bool stale = cause == Cause::kStaleBlock;
  return processor.OriginOf({cause, site, buffer.name,
                             stale || cause == Cause::kDisplaced ? buffer.unwritten_by : nullptr,
                             stale ? processor.launch().site() : nullptr});
}

Origin BeginLoad(const Processor& processor, const Footprint& source, const Site* site) {
  if (source.buffer().watched) {
    processor.machine().events.EmitAccess(processor.core(),
                                          source.AsAccess(AccessKind::kRead, site));
  }
  return OriginOfContents(processor, source, site);
}

void Store(const Processor& processor, const Footprint& target, const Payload& payload,
           const Site* site) {
  DisplaceRivals(processor, target, site);
  const bool has_values = target.buffer().data != nullptr;
  if (target.buffer().watched) {
    const auto find_changes = [&] {
      AwaitStream(processor, target, payload);
      return target.ChangesFrom(payload.stream);
    };
    const absl::FunctionRef<std::vector<Run>()> changes = find_changes;
    Access access = target.AsAccess(payload.add ? AccessKind::kAdd : AccessKind::kWrite, site);
    if (has_values && !payload.add) access.changes = &changes;
    processor.machine().events.EmitAccess(processor.core(), access);
  }
  if (has_values) Deposit(processor, target, payload, site);
}

void StartTransfer(Processor& processor, Transfer& transfer, const Footprint& source,
                   const Footprint& target, std::optional<ElementType> add) {
  if (Announce(processor, transfer, source, target, add.has_value())) {
    MoveBytes(processor, source, target, add, transfer.site);
  }
}

void StartEmptyTransfer(Processor& processor, Transfer& transfer, const View& source,
                        const View& target) {
  transfer.bytes = transfer.run_bytes = target.bytes();
  Announce(processor, transfer, Footprint(*source.buffer, {}), Footprint(*target.buffer, {}),
           false);
}

void StartTransfer(Processor& processor, Transfer& transfer, const View& source,
                   const View& target) {
  transfer.bytes = target.bytes();
  transfer.run_bytes = CeilDiv(std::min(RunBits(source), RunBits(target)), 8);
  if (!source.ReachesIntoPadding() && !target.ReachesIntoPadding()) {
    return StartTransfer(processor, transfer, Footprint(source), Footprint(target));
  }
  View from = source;
  View to = target;
  for (int d = 0; d < from.rank(); ++d) {
    from.dims[d].size = to.dims[d].size =
        std::min({from.dims[d].size, from.dims[d].room, to.dims[d].room});
  }
  if (!Announce(processor, transfer, Footprint(from), Footprint(to), false)) return;
  if (source.ReachesIntoPadding() && source.buffer != target.buffer) {
    FillFromPadding(processor, source, target, transfer.site);
  }
  MoveBytes(processor, Footprint(from), Footprint(to), std::nullopt, transfer.site);
}

}  // namespace pallas_sim
