#pragma once

#include <cstdint>

#include "checks/boxes/box.h"
#include "checks/ordering/conflict.h"
#include "checks/ordering/semaphore_history.h"

namespace pallas_sim {

inline bool CanConflict(AccessKind a, AccessKind b) { return a != b || a == AccessKind::kWrite; }

// A Record describes a past access that a later one may race with.
struct Record {
  // Returns a batch of the transfer whose draining wait comes before `clock`, or null.
  const Batch* FinishedBatchAt(const Clock& clock) const {
    for (const Shared<Batch>& batch : batches) {
      if (batch != nullptr && batch->IsOverAt(clock)) return batch.get();
    }
    return nullptr;
  }

  bool IsOverAt(const Clock& clock) const {
    return by.transfer ? FinishedBatchAt(clock) != nullptr : clock.Covers({by.core, next_step});
  }

  Box box;
  Accessor by;
  // Records that are joined span the moments of all of them.
  Moment moment;
  // This is the first step that the core takes after the access. A load or a store is over by then.
  int64_t next_step = 0;
  // These are set only for a transfer, which is over once either of them is.
  Batches batches;
  // For a write, this means that it raced with other writes but wrote the same bytes as they did.
  // For a read, it means that the reading core had written all of those bytes itself.
  bool repeats_bytes = false;
  // The last core that assumed this access to be over, and the last line that raced with it, are
  // kept so that a loop does not log or report the same thing in each iteration.
  int assumed_over_by = -1;
  const Site* raced_with = nullptr;
};

}  // namespace pallas_sim
