#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "memory/access.h"
#include "semaphores/semaphore.h"
#include "sim/topology.h"

namespace pallas_sim {

enum class TransferKind : uint8_t {
  // A copy that the kernel starts, other than those below.
  kDma,
  // A fetch or a write-back of a BlockSpec pipeline.
  kPipeline,
  // To another core or device, with a semaphore at each end.
  kRemote,
  // A vector subcore's streams. Its pushes and scatters land in the order in which they started.
  kPush,
  kPull,
  kGather,
  kScatter,
};

struct LinkUse {
  Link link;
  Cycles begin = 0;
  Cycles end = 0;
};

struct TransferTimes {
  // The data moves from `flows_at` until `written_at`; before that it is latency and queueing.
  Cycles flows_at = 0;
  Cycles read_at = 0;
  Cycles written_at = 0;
  // In the order of the route. Uses of one link overlap only where one has overtaken another.
  std::vector<LinkUse> links;
};

// One copy. Its bytes move at its start, which no race-free kernel can tell from any later time.
struct Transfer {
  // Unique in the run, and the same in every run.
  uint64_t id = 0;
  TransferKind kind = TransferKind::kDma;
  const Site* site = nullptr;
  CoreId issuer;
  // The core at the far end, which is the issuer unless the transfer is remote.
  CoreId receiver;

  Access read;
  Access write;
  // The list of rows, where a gather or a scatter takes it from memory. It is read like the source.
  std::optional<Access> offsets;

  int64_t bytes = 0;
  // The length of its contiguous stretches, at the end that has the shorter ones.
  int64_t run_bytes = 0;
  // For a gather or a scatter.
  int64_t rows = 0;

  // Each semaphore gains its amount. The reads are over once either one is drained, the write only
  // once `on_written` is. `on_read` may be null, and both may be the same.
  Semaphore* on_read = nullptr;
  Semaphore* on_written = nullptr;
  // The amounts are `bytes`, or at most 1 for a regular semaphore.
  int64_t read_amount = 0;
  int64_t written_amount = 0;

  Cycles started_at = 0;
  TransferTimes times;
};

}  // namespace pallas_sim
