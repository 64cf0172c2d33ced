#pragma once

#include <optional>
#include <utility>
#include <vector>

#include "checks/ordering/ordering.h"
#include "checks/races/race_findings.h"
#include "checks/races/record_index.h"
#include "sim/observer.h"

namespace pallas_sim {

// A History is all that the race check remembers about one buffer.
struct History : Note {
  // Returns the buffer's description for reports. `core` must be running the buffer's kernel.
  const Shared<Subject>& SubjectOf(const Buffer& buffer, const Core& core);

  RecordIndex records;
  // The buffer exists from this step of the core that launched its kernel, at `launch_site`.
  Stamp allocated;
  const Site* launch_site = nullptr;
  bool freed = false;
  // Its owner's first step after it first entered the buffer's scope, if that has happened.
  Stamp entered_scope;
  // If the buffer is scoped and other cores can reach it, this is its owner's clock at the latest
  // exit from the scope.
  std::optional<Clock> left_scope;
  // The buffer's device had been reset this often at the last access. A new reset voids the
  // records.
  int resets = 0;
  // These two counts decide when the next sweep for finished records is due.
  int64_t accesses_since_sweep = 0;
  int64_t kept_by_sweep = 0;

 private:
  Shared<Subject> subject_;
};

// Returns whether an access to the buffer can race with nothing but a transfer under way. Loads and
// stores of such a buffer leave no record, and need no check while it has no records.
inline bool RacesOnlyWithTransfers(const Buffer& buffer) {
  return buffer.private_to_owner || buffer.read_only;
}

// An AccessCheck compares one new access with the records of its buffer, and then adds a record for
// it. The access is a load, a store, or the read or the write of a transfer.
class AccessCheck {
 public:
  struct Context {
    Ordering& ordering;
    const RaceFindings& findings;
    const Events& events;
    const ObserverSlot& slot;
  };

  // `transfer` and `batches` are given only for the read or the write of a transfer.
  AccessCheck(const Context& context, const Core& core, const Access& access, History& history,
              const Transfer* transfer = nullptr, const Batches& batches = {});

  // Reports the races of the access, logs the orders that it assumes, and drops the records that it
  // makes redundant.
  void Check();
  // Adds the record. A transfer checks its read and its write before it remembers either, so that
  // the two are not compared with each other.
  void Remember();

 private:
  // An access is split into pieces that are each one box.
  struct Piece {
    Box box;
    bool repeats_bytes = false;
  };

  // Each of these four returns whether the earlier record can be dropped.
  bool CheckAgainst(Record& earlier, Piece& piece);
  bool CheckAgainstFinished(Record& earlier, Piece& piece);
  bool CheckAgainstRacing(Record& earlier, Piece& piece);
  bool Supersedes(const Record& earlier, const Box& box) const;

  void Assume(Record& earlier, const Box& box);
  RaceFindings::Bytes CompareWith(const Record& earlier);
  void Report(const Record& earlier, const Box& box, RaceFindings::Bytes bytes);
  Conflict ConflictWith(const Record& earlier, const Box& box) const;
  RowTable* RowTableIfIndexed() const;
  void SweepNowAndThen();

  const Context& context_;
  const Core& core_;
  const Clock& clock_;
  const Access& access_;
  History& history_;
  Record record_;
  absl::InlinedVector<Piece, 1> pieces_;

  // The next three describe the piece that is being checked. Its racing writes are collected first,
  // because a read's severity depends on all the writes under it.
  std::vector<Record> racing_writes_;
  bool own_write_repeats_ = false;
  int finished_reads_ = 0;
  std::optional<std::vector<BitRange>> changes_;
  std::vector<std::pair<Accessor, RaceFindings::Bytes>> reported_;
};

}  // namespace pallas_sim
