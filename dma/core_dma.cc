#include "dma/core_dma.h"

#include <algorithm>

#include "sim/violation.h"

namespace pallas_sim {
namespace {

using enum TransferKind;
using enum BuiltinSemaphore;

int64_t AmountFor(const Semaphore* semaphore, int64_t bytes) {
  const bool counts_copies = semaphore != nullptr && (semaphore->kind == SemaphoreKind::kRegular ||
                                                      semaphore->kind == SemaphoreKind::kBarrier);
  // Kernels that work leave their empty copies out of the count.
  return counts_copies ? std::min<int64_t>(bytes, 1) : bytes;
}

View FirstRowOf(View view) {
  view.dims.erase(view.dims.begin());
  return view;
}

int64_t OffsetOfRow(const MemoryGate& memory, const View& indexed, int32_t row, const Site* site) {
  const View::Dim& rows = indexed.dims[0];
  if (row < 0 || row >= rows.size) memory.FailOutOfBounds(indexed, {0, row, 1, rows.size}, site);
  return row * rows.stride;
}

}  // namespace

TransferKind KindOfCopy(CoreKind issuer, bool is_remote, bool from_own_vmem, bool to_own_vmem) {
  if (is_remote) return kRemote;
  if (issuer != CoreKind::kVectorSubcore || from_own_vmem == to_own_vmem) return kDma;
  return from_own_vmem ? kPush : kPull;
}

// A SparseCore checks no bounds, and kernels that work have spare subcores copy from past the end
// of one array in HBM to past the end of another.
bool CoreDma::IsStray(const Copy& copy) const {
  const auto is_past_the_end = [](const View& view) {
    return view.overrun.has_value() && view.overrun->start >= view.overrun->extent &&
           view.buffer->space == MemorySpace::kHbm && view.undefined_index == kDefined;
  };
  return is_past_the_end(copy.source) && is_past_the_end(copy.target) && copy.kind == kDma &&
         core_.id.kind != CoreKind::kTensorCore && copy.target.elements() > 0;
}

// An empty copy touches nothing, wherever it lies.
void CoreDma::CheckEnd(const View& view, const Site* site) const {
  const bool is_empty = view.overrun.has_value() && view.overrun->size >= 0 && view.elements() == 0;
  if (!is_empty || view.undefined_index != kDefined) memory_.CheckAddress(view, site);
}

void CoreDma::ChooseSemaphores(const Copy& copy, Transfer& transfer) {
  const Site* site = copy.site;
  if (copy.on_read != nullptr)
    transfer.on_read = &issuer_.SemaphoreAt(*copy.on_read, core_.id, site);
  if (copy.kind == kPush) {
    // A push ignores the semaphore of its target: only a fence tells that its data has arrived.
    if (copy.on_read == nullptr) transfer.on_read = &issuer_.BuiltinSemaphoreOf(kPushReads, site);
    transfer.on_written = &issuer_.BuiltinSemaphoreOf(kPushWrites, site);
  } else if (copy.on_written != nullptr) {
    transfer.on_written = &issuer_.SemaphoreAt(*copy.on_written, copy.receiver, site);
  } else {
    DCHECK(copy.kind == kPull);
    transfer.on_written = &issuer_.BuiltinSemaphoreOf(kPulls, site);
  }
}

void CoreDma::Start(const Copy& copy) {
  const auto& [kind, source, target, receiver, on_read, on_written, site] = copy;
  DCHECK(kind == kRemote || receiver == core_.id);
  const bool is_stray = IsStray(copy);
  if (is_stray) {
    events_.Emit(&Observer::OnViolation, core_,
                 Violation{site, Violation::StrayCopy{&source, &target}});
  } else {
    CheckEnd(source, site);
    CheckEnd(target, site);
    if (target.passes_last_tile) memory_.CheckPaddingWritten(target, site);
  }
  if (!source.HasSameShape(target))
    events_.Fail(core_, {site, Violation::CopyOfOtherShape{&source, &target}});
  Transfer transfer{.kind = kind, .site = site, .receiver = receiver};
  ChooseSemaphores(copy, transfer);
  if (kind == kRemote) {
    View theirs = target;
    theirs.buffer = &issuer_.CounterpartOn(receiver, *target.buffer, site);
    return Move(transfer, source, theirs);
  }
  if (!is_stray) return Move(transfer, source, target);
  // It takes its time and feeds its semaphores, but touches no memory.
  issuer_.CatchUp(site);
  transfer.bytes = transfer.run_bytes = target.bytes();
  Issue(transfer, {source.buffer, AccessKind::kRead, site},
        {target.buffer, AccessKind::kWrite, site});
  issuer_.EndStep();
}

void CoreDma::StartForPipeline(const View& source, const View& target, Semaphore& on_written,
                               const Site* site) {
  Transfer transfer{
      .kind = kPipeline, .site = site, .receiver = core_.id, .on_written = &on_written};
  Move(transfer, source, target);
}

void CoreDma::Move(Transfer& transfer, const View& source, const View& target) {
  issuer_.CatchUp(transfer.site);
  transfer.bytes = target.bytes();
  transfer.run_bytes = CeilDiv(std::min(RunBits(source), RunBits(target)), 8);
  const auto is_late = [&] {
    View from = source;
    View to = target;
    from.Clip();
    to.Clip();
    return IssueLate(transfer, Footprint(from), Footprint(to), std::nullopt,
                     [source, target] { return LateCopy::Cut(source, target); });
  };
  if (engine_.director == nullptr || !is_late()) {
    memory_.Copy(source, target, transfer.site,
                 [&](const Access& read, const Access& write) { Issue(transfer, read, write); });
  }
  issuer_.EndStep();
}

void CoreDma::Issue(Transfer& transfer, const Access& read, const Access& write,
                    Lateness lateness) {
  transfer.read = read;
  transfer.write = write;
  transfer.read_amount = AmountFor(transfer.on_read, transfer.bytes);
  transfer.written_amount = AmountFor(transfer.on_written, transfer.bytes);
  engine_.Start(core_, transfer, lateness);
}

bool CoreDma::IssueLate(Transfer& transfer, const Footprint& source, const Footprint& target,
                        std::optional<Addition> addition, const LateCopy::Cutter& cutter) {
  if (transfer.bytes == 0) return false;
  std::vector<BitRange> read_ranges;
  std::vector<BitRange> written_ranges;
  transfer.read = source.AsAccess(AccessKind::kRead, transfer.site, read_ranges);
  transfer.write = target.AsAccess(addition ? AccessKind::kAdd : AccessKind::kWrite, transfer.site,
                                   written_ranges);
  const Lateness lateness = engine_.director->LatenessOf(core_, transfer);
  if (lateness == Lateness::kNone) return false;
  Issue(transfer, transfer.read, transfer.write, lateness);
  engine_.director->Keep(std::make_unique<LateCopy>(transfer, lateness, memory_, cutter, addition));
  return true;
}

// Each row is a piece. A list in memory is read again, since it may have changed.
LateCopy::Cutter CoreDma::CutterOf(const IndexedCopy& copy, std::vector<int32_t> rows) const {
  const std::optional<View> list =
      copy.rows_in_memory != nullptr ? std::optional(*copy.rows_in_memory) : std::nullopt;
  return
      [&memory = memory_, indexed = copy.indexed, dense = copy.dense, list, rows = std::move(rows),
       ignored = copy.ignored_row, gathers = copy.kind == kGather, site = copy.site]() mutable {
        if (list.has_value()) {
          memory.ReadUnannounced(Footprint(*list), site)
              .CopyTo(reinterpret_cast<std::byte*>(rows.data()));
        }
        std::vector<LateCopy::Piece> pieces;
        for (int64_t i = 0; i < std::ssize(rows); ++i) {
          if (rows[i] == ignored) continue;
          View far = FirstRowOf(indexed);
          View near = FirstRowOf(dense);
          far.offset += OffsetOfRow(memory, indexed, rows[i], site);
          near.offset += i * dense.dims[0].stride;
          pieces.push_back({gathers ? far : near, gathers ? near : far});
        }
        return pieces;
      };
}

// A list in memory is read by the transfer, for as long as its source is.
std::vector<int32_t> CoreDma::RowNumbers(const IndexedCopy& copy, Transfer& transfer) const {
  std::vector<int32_t> rows;
  Origin origin = copy.origin_of_vector;
  if (const View* list = copy.rows_in_memory) {
    memory_.CheckWholeArray(*list, copy.site);
    const ReadLease read = memory_.ReadUnannounced(Footprint(*list), copy.site);
    rows.resize(list->elements());
    read.CopyTo(reinterpret_cast<std::byte*>(rows.data()));
    origin = read.origin();
    transfer.offsets = Access{list->buffer, AccessKind::kRead, copy.site, list};
  } else {
    const ValueBytes& vector = *copy.rows_in_vector;
    rows.resize(vector.bytes / sizeof(int32_t));
    std::copy_n(vector.data, vector.bytes, reinterpret_cast<std::byte*>(rows.data()));
  }
  if (origin != kDefined) memory_.ReportDecision(origin, "an address", copy.site);
  return rows;
}

// A gather's semaphore tells that the rows have arrived, a scatter's only that they have been read.
void CoreDma::Start(const IndexedCopy& copy) {
  const View& indexed = copy.indexed;
  const View& dense = copy.dense;
  const Site* site = copy.site;
  const bool gathers = copy.kind == kGather;
  DCHECK(gathers || copy.kind == kScatter);
  memory_.CheckWholeArray(indexed, site);
  memory_.CheckWholeArray(dense, site);
  Transfer transfer{.kind = copy.kind, .site = site, .receiver = core_.id, .bytes = dense.bytes()};
  (gathers ? transfer.on_written : transfer.on_read) =
      &issuer_.SemaphoreAt(copy.semaphore, core_.id, site);
  if (!gathers) transfer.on_written = &issuer_.BuiltinSemaphoreOf(kScatterWrites, site);
  issuer_.CatchUp(site);

  const std::vector<int32_t> rows = RowNumbers(copy, transfer);
  const View indexed_row = FirstRowOf(indexed);
  const View dense_row = FirstRowOf(dense);
  const int64_t extent = indexed.dims[0].size;
  if (dense.dims[0].size != std::ssize(rows) ||
      (!rows.empty() && indexed.bits() != extent * dense_row.bits())) {
    events_.Fail(core_, {site, Violation::WrongRowCount{}});
  }
  std::vector<int64_t> in_indexed;
  std::vector<int64_t> in_dense;
  in_indexed.reserve(rows.size());
  for (int64_t i = 0; i < std::ssize(rows); ++i) {
    const int32_t row = rows[i];
    if (row == copy.ignored_row) continue;
    in_indexed.push_back(OffsetOfRow(memory_, indexed, row, site));
    if (copy.ignored_row.has_value()) in_dense.push_back(i * dense.dims[0].stride);
  }
  transfer.rows = std::ssize(in_indexed);
  transfer.run_bytes = rows.empty() ? 0 : dense_row.bytes();
  const Footprint far = Footprint::Repeated(indexed_row, in_indexed);
  const Footprint near =
      copy.ignored_row ? Footprint::Repeated(dense_row, in_dense) : Footprint(dense);
  const Footprint& source = gathers ? far : near;
  const Footprint& target = gathers ? near : far;
  if (engine_.director == nullptr ||
      !IssueLate(transfer, source, target, copy.addition, CutterOf(copy, rows))) {
    memory_.Copy(source, target, copy.addition, site,
                 [&](const Access& read, const Access& write) { Issue(transfer, read, write); });
  }
  issuer_.EndStep();
}

void CoreDma::WaitForSize(const CopyWait& wait) {
  if (wait.sized.undefined_size != kDefined) {
    memory_.ReportDecision(wait.sized.undefined_size, "a wait's amount", wait.site);
  }
  issuer_.WaitAt(*wait.semaphore, wait.sized.bytes(), wait.site);
}

void CoreDma::WaitForSource(const CopyWait& wait) {
  if (wait.semaphore != nullptr) return WaitForSize(wait);
  DCHECK(wait.kind == kPush);
  issuer_.Drain(kPushReads, wait.site);
}

void CoreDma::WaitForTarget(const CopyWait& wait) {
  if (wait.kind == kPush) {
    // This wait is a fence for all that the subcore has sent.
    issuer_.Drain(kPushWrites, wait.site);
    return issuer_.Drain(kScatterWrites, wait.site);
  }
  if (wait.semaphore != nullptr) return WaitForSize(wait);
  DCHECK(wait.kind == kPull);
  issuer_.Drain(kPulls, wait.site);
}

void CoreDma::WaitForStreams(const Site* site) {
  for (const BuiltinSemaphore stream : {kPushReads, kPushWrites, kScatterWrites, kPulls}) {
    issuer_.Drain(stream, site);
  }
}

}  // namespace pallas_sim
