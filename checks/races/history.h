#pragma once

#include <optional>
#include <utility>
#include <vector>

#include "checks/ordering/ordering.h"
#include "checks/races/race_findings.h"
#include "checks/shadow/shadow.h"
#include "sim/observer.h"

namespace pallas_sim {

// What the race check keeps about one buffer.
struct History : Note {
  static constexpr NoteSlot kSlot = NoteSlot::kOrdering;

  // `core` is one that is running the buffer's kernel.
  const Shared<Subject>& SubjectOf(const Buffer& buffer, const Core& core);

  Shadow shadow;
  // The launcher's step after the allocation, and the kernel's line.
  Stamp allocated;
  const Site* launch_site = nullptr;
  bool freed = false;
  // For a core's own scoped buffer: its clock when it last left the scope.
  std::optional<Clock> left_scope;
  // How often its device had been reset when it was last touched.
  int resets = 0;
  // Of the last sweep for finished records.
  int64_t accesses_since_sweep = 0;
  int64_t kept_by_sweep = 0;

 private:
  Shared<Subject> subject_;
};

// Whether only transfers under way can race with an access to it. Its loads and stores then need
// no record, and no look while it has none.
inline bool RacesOnlyWithTransfers(const Buffer& buffer) {
  return buffer.private_to_owner || buffer.read_only;
}

// One load, store or end of a transfer, on its way into its buffer's history.
class Touch {
 public:
  struct Context {
    Ordering& ordering;
    const RaceFindings& findings;
    const Events& events;
  };

  // The last two are for one end of a transfer.
  Touch(const Context& context, const Core& core, const Access& access, History& history,
        std::optional<TransferKind> transfer = std::nullopt, const Batches& batches = {});

  // Reports its races, logs what it relies on, and drops the records that it supersedes.
  void Check();
  // Apart from Check, so that the two ends of one transfer do not meet.
  void Remember();

 private:
  struct Piece {
    Box box;
    bool repeats_bytes = false;
  };

  // These return whether to drop the earlier record.
  bool Meet(Record& earlier, Piece& piece);
  bool MeetFinished(Record& earlier, Piece& piece);
  bool MeetRacing(Record& earlier, Piece& piece);
  bool Supersedes(const Record& earlier, const Box& box) const;

  void Rely(Record& earlier, const Box& box);
  RaceFindings::Bytes CompareWith(const Record& earlier);
  void Report(const Record& earlier, const Box& box, RaceFindings::Bytes bytes);
  Conflict ConflictWith(const Record& earlier, const Box& box) const;
  void SweepNowAndThen();

  const Context& context_;
  const Core& core_;
  const Clock& clock_;
  const Access& access_;
  History& history_;
  Record record_;
  absl::InlinedVector<Piece, 1> pieces_;

  // Of the piece in hand. A read is judged once all the writes under it are known.
  std::vector<Record> racing_writes_;
  bool own_write_repeats_ = false;
  int finished_reads_ = 0;
  std::optional<std::vector<Run>> changes_;
  std::vector<std::pair<Toucher, RaceFindings::Bytes>> reported_;
};

}  // namespace pallas_sim
