#include "checks/races/history.h"

#include <algorithm>

#include "checks/races/race_pair.h"

namespace pallas_sim {
namespace {

using Bytes = RaceFindings::Bytes;

// The record of a finished transfer stays for a while, so that a later access to the same bits
// still finds it and logs the order that it assumes.
constexpr int64_t kLeastAccessesPerSweep = 32;
// A read normally replaces only the reads on its own semaphores. To bound the records, it also
// drops its core's finished reads of the same bits beyond this many.
constexpr int kMostFinishedReads = 128;

bool IsStreamWrite(const Accessor& accessor) {
  return accessor.kind != AccessKind::kRead &&
         (accessor.transfer == TransferKind::kPush || accessor.transfer == TransferKind::kScatter);
}

// One subcore's pushes and scatters land in the order in which they started.
bool LandInOrder(const Accessor& a, const Accessor& b) {
  return a.core == b.core && IsStreamWrite(a) && IsStreamWrite(b);
}

// Returns whether all that comes after `later` also comes after `earlier`, whatever the schedule:
// the two are on one core, or are transfers that the same waits finish.
bool EndsNoLater(const Record& earlier, const Record& later) {
  if (!earlier.by.transfer) return earlier.by.core == later.by.core;
  return later.by.transfer && HaveSameSemaphores(earlier.batches, later.batches);
}

}  // namespace

const Shared<Subject>& History::SubjectOf(const Buffer& buffer, const Core& core) {
  if (subject_ == nullptr) subject_ = new Subject(buffer, core);
  return subject_;
}

AccessCheck::AccessCheck(const Context& context, const Core& core, const Access& access,
                         History& history, const Transfer* transfer, const Batches& batches)
    : context_(context),
      core_(core),
      clock_(context.ordering.ClockOf(core)),
      access_(access),
      history_(history),
      record_{.by = {access.site, core.index, access.kind},
              .moment = {core.steps, core.now, core.now},
              .next_step = clock_.stamp().step + 1,
              .batches = batches} {
  if (transfer != nullptr) {
    record_.by.transfer = transfer->kind;
    record_.moment = MomentOf(core, *transfer, access.kind);
  }
  ForEachBox(access, [&](const Box& box) { pieces_.push_back({box}); });
}

void AccessCheck::Check() {
  if (history_.records.size() == 0) return;
  for (Piece& piece : pieces_) {
    own_write_repeats_ = false;
    finished_reads_ = 0;
    history_.records.FilterOverlapping(
        piece.box, [&](Record& earlier) { return CheckAgainst(earlier, piece); }, &record_.by);
    for (const Record& write : racing_writes_) {
      const bool harmless = piece.repeats_bytes && (write.repeats_bytes || own_write_repeats_);
      Report(write, piece.box, harmless ? Bytes::kSame : Bytes::kDiffer);
    }
    racing_writes_.clear();
  }
}

bool AccessCheck::CheckAgainst(Record& earlier, Piece& piece) {
  if (!CanConflict(earlier.by.kind, record_.by.kind)) {
    if (Supersedes(earlier, piece.box)) return true;
    return earlier.by.core == core_.index && earlier.IsOverAt(clock_) &&
           ++finished_reads_ > kMostFinishedReads && Covers(piece.box, earlier.box);
  }
  if (LandInOrder(earlier.by, record_.by)) return Supersedes(earlier, piece.box);
  return earlier.IsOverAt(clock_) ? CheckAgainstFinished(earlier, piece)
                                  : CheckAgainstRacing(earlier, piece);
}

bool AccessCheck::Supersedes(const Record& earlier, const Box& box) const {
  return earlier.by.kind == record_.by.kind && EndsNoLater(earlier, record_) &&
         Covers(box, earlier.box);
}

bool AccessCheck::CheckAgainstFinished(Record& earlier, Piece& piece) {
  Assume(earlier, piece.box);
  if (record_.by.kind == AccessKind::kRead && earlier.by.kind == AccessKind::kWrite &&
      earlier.by.core == core_.index && Covers(earlier.box, piece.box)) {
    piece.repeats_bytes = true;
    own_write_repeats_ = earlier.repeats_bytes;
  }
  return access_.buffer->private_to_owner ||
         (record_.by.kind == AccessKind::kWrite && Covers(piece.box, earlier.box));
}

bool AccessCheck::CheckAgainstRacing(Record& earlier, Piece& piece) {
  const bool is_news = earlier.raced_with != record_.by.site || record_.by.site == nullptr;
  if (record_.by.kind == AccessKind::kRead) {
    if (is_news) racing_writes_.push_back(earlier);
    earlier.raced_with = record_.by.site;
    return false;
  }
  const Bytes bytes = CompareWith(earlier);
  if (is_news) Report(earlier, piece.box, bytes);
  if (bytes != Bytes::kDiffer) {
    piece.repeats_bytes = true;
    return Supersedes(earlier, piece.box);
  }
  earlier.raced_with = record_.by.site;
  return record_.by.kind == AccessKind::kWrite && Covers(piece.box, earlier.box);
}

// A write that changes no byte is harmless to another write, and to a read of bytes that the reader
// wrote itself. Any other read races with it, whatever the bytes happen to be.
Bytes AccessCheck::CompareWith(const Record& earlier) {
  const bool comparable = earlier.by.kind == AccessKind::kWrite ||
                          (earlier.by.kind == AccessKind::kRead && earlier.repeats_bytes);
  if (!comparable || record_.by.kind != AccessKind::kWrite) return Bytes::kDiffer;
  if (access_.changes == nullptr) return Bytes::kUnknown;
  if (!changes_) changes_ = (*access_.changes)();
  const auto under_earlier = [&](BitRange run) { return Overlaps(Box::Of(run), earlier.box); };
  return std::ranges::any_of(*changes_, under_earlier) ? Bytes::kDiffer : Bytes::kSame;
}

Conflict AccessCheck::ConflictWith(const Record& earlier, const Box& box) const {
  return {.subject = history_.SubjectOf(*access_.buffer, core_),
          .earlier = earlier.by,
          .later = record_.by,
          .box = box,
          .time = core_.now,
          .earlier_moment = earlier.moment,
          .later_moment = record_.moment};
}

void AccessCheck::Assume(Record& earlier, const Box& box) {
  // Only a core's first access after a record is logged. A schedule that lets a later access of
  // that core overtake the record lets the first one overtake it too.
  if (std::exchange(earlier.assumed_over_by, core_.index) == core_.index) return;
  const Batch* batch = earlier.by.transfer ? earlier.FinishedBatchAt(clock_) : nullptr;
  const Stamp on = batch != nullptr ? batch->drained_by : Stamp{earlier.by.core, earlier.next_step};
  if (on.core == core_.index && (batch == nullptr || batch->semaphore->fed_by_owner_alone)) return;
  AssumedOrder order{ConflictWith(earlier, box), clock_.stamp(), on, earlier.batches};
  if (order.batches[0] != batch) std::swap(order.batches[0], order.batches[1]);
  context_.ordering.reorder_check().Assume(std::move(order));
}

void AccessCheck::Report(const Record& earlier, const Box& box, Bytes bytes) {
  const std::pair key(earlier.by, bytes);
  if (std::ranges::count(reported_, key) > 0) return;
  reported_.push_back(key);
  Finding finding = context_.findings.Race(ConflictWith(earlier, box), earlier, bytes);
  finding.SeenOn(core_);
  if (earlier.batches[1] == nullptr) return context_.events.Report(finding);
  context_.ordering.reorder_check().ReportIfReachable(std::move(finding), clock_.stamp(),
                                                      earlier.batches);
}

RowTable* AccessCheck::RowTableIfIndexed() const {
  const bool is_indexed =
      record_.by.transfer == TransferKind::kGather || record_.by.transfer == TransferKind::kScatter;
  if (!is_indexed || access_.runs.empty()) return nullptr;
  const BitRange row = access_.runs.front();
  return history_.records.TableFor(row.end - row.begin, access_.buffer->bits());
}

void AccessCheck::Remember() {
  const Buffer& buffer = *access_.buffer;
  RecordIndex& records = history_.records;
  if (record_.by.transfer || !RacesOnlyWithTransfers(buffer)) {
    RowTable* const rows = RowTableIfIndexed();
    bool has_rows = false;
    for (const Piece& piece : pieces_) {
      record_.box = piece.box;
      record_.repeats_bytes = piece.repeats_bytes;
      if (rows != nullptr && rows->Add(record_, /*continues=*/has_rows)) {
        has_rows = true;
        continue;
      }
      const Box whole = records.Add(record_).box;
      if (whole.run == piece.box.run && whole.loops == piece.box.loops) continue;
      // The new record was joined with its neighbours, so it may now cover records that an earlier
      // iteration of its loop left.
      records.FilterOverlapping(piece.box, [&](const Record& earlier) {
        const bool is_older = earlier.by.transfer ? earlier.batches != record_.batches
                                                  : earlier.next_step != record_.next_step;
        return is_older && Supersedes(earlier, whole);
      });
    }
  }
  if (!RacesOnlyWithTransfers(buffer)) return;
  SweepNowAndThen();
  buffer.watchers.Set(context_.slot, !buffer.read_only && records.size() > 0);
}

void AccessCheck::SweepNowAndThen() {
  const bool is_due =
      ++history_.accesses_since_sweep >= kLeastAccessesPerSweep + history_.kept_by_sweep;
  // A sweep also runs before the index has to sort its records, which is slower than a list. That
  // early sweep drops only transfers whose order needs no logging.
  if (!is_due && !history_.records.IsAboutToFile()) return;
  const auto& ids = context_.ordering.ids();
  // A read of a read-only buffer can race only with the end of the launch, and that end comes after
  // a wait by any core of the buffer's device.
  history_.records.FilterAll([&](const Record& record) {
    return std::ranges::any_of(record.batches, [&](const Shared<Batch>& batch) {
      return batch != nullptr && batch->drained() &&
             (is_due || batch->semaphore->fed_by_owner_alone) &&
             (batch->IsOverAt(clock_) ||
              (access_.buffer->read_only &&
               ids[batch->drained_by.core].device == access_.buffer->owner.device));
    });
  });
  if (!is_due) return;
  history_.accesses_since_sweep = 0;
  history_.kept_by_sweep = static_cast<int64_t>(history_.records.size());
}

}  // namespace pallas_sim
