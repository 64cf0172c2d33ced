#pragma once

#include <cstdint>
#include <optional>

#include "checks/ordering/ledger.h"
#include "checks/shadow/box.h"
#include "dma/transfer.h"

namespace pallas_sim {

// Who touches memory, how, and at which line.
struct Toucher {
  const Site* site = nullptr;
  // Core::index of the core that loads, stores or starts the transfer.
  int core = -1;
  AccessKind kind = AccessKind::kRead;
  std::optional<TransferKind> transfer;

  bool operator==(const Toucher&) const = default;
};

// An access that a later one may race with.
struct Record {
  // The batch whose wait comes before `clock`, if there is one.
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
  Toucher by;
  // The step of its core that follows it. A load or a store is over by then.
  int64_t next_step = 0;
  // For a transfer.
  Batches batches;
  // A write: it raced with others, and wrote the same bytes as they. A read: its core had written
  // all of those bytes itself.
  bool repeats_bytes = false;
  // These two keep a loop from logging or reporting the same thing at each turn.
  int relied_on_by = -1;
  const Site* raced_with = nullptr;
};

}  // namespace pallas_sim
