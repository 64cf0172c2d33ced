#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "absl/container/inlined_vector.h"
#include "sim/core.h"

namespace pallas_sim {

enum class SemaphoreKind : uint8_t {
  kRegular,
  // Counts bytes.
  kDma,
  // Belongs to a `collective_id`, and outlives its launches.
  kBarrier,

  // The rest are hidden: the kernel cannot name them.
  // A window of a BlockSpec pipeline.
  kPipeline,
  // A vector subcore's streams. Every wait on one takes all that was issued.
  kStream,
  // `subcore_barrier`.
  kSubcoreBarrier,
  // The barrier at the entry of a kernel that communicates and has none of its own.
  kDeviceBarrier,
  // The start and the end of the cores of a launch.
  kLaunch,
  // The round trip of a `fetch_and_add`.
  kAtomic,
};

constexpr bool IsHidden(SemaphoreKind kind) { return kind >= SemaphoreKind::kPipeline; }

// A signal, or one end of a transfer, on its way to a semaphore.
struct Arrival {
  // That of the signal or the transfer: unique in the run, and the same in every run.
  uint64_t id = 0;
  const Core* issuer = nullptr;
  const Site* site = nullptr;
  bool is_transfer = false;
  int64_t amount = 0;
  Cycles issued_at = 0;
  Cycles arrives_at = 0;
};

struct Semaphore {
  // `sems[1]`, in the author's words, or what a hidden one stands for.
  std::string Name() const;

  SemaphoreKind kind = SemaphoreKind::kRegular;
  // Unique in the run, and the same in every run.
  uint64_t id = 0;
  CoreId owner;
  // No other core can feed it or take from it.
  bool private_to_owner = false;
  // Where it is allocated.
  const Site* site = nullptr;
  // The array that it is part of, and its place there in row-major order.
  struct Array {
    std::string name;
    std::vector<int64_t> shape;
  };
  std::shared_ptr<const Array> array;
  int64_t position = 0;

  // Running totals. What it holds is `arrived - consumed`.
  int64_t issued = 0;
  int64_t arrived = 0;
  int64_t consumed = 0;

  // Issued and not yet in `arrived`, earliest first.
  absl::InlinedVector<Arrival, 1> under_way;
  // Cores that are blocked on it, in the order in which they came.
  absl::InlinedVector<Core*, 1> waiters;
  // The core that waited on it first, or null.
  const Core* first_waiter = nullptr;
  Notes notes;
};

struct Signal {
  const Semaphore* semaphore = nullptr;
  Arrival arrival;
};

// A wait that has returned, at its core's `now`.
struct Wait {
  const Semaphore* semaphore = nullptr;
  int64_t amount = 0;
  const Site* site = nullptr;
  Cycles began_at = 0;
  // What ended it. Null if the core did not have to wait.
  const Arrival* cause = nullptr;
};

// A wait that never returns.
struct Stall {
  const Core* core = nullptr;
  const Semaphore* semaphore = nullptr;
  int64_t amount = 0;
  const Site* site = nullptr;
  // The lines of the kernel that can feed this semaphore, whether or not they ran.
  std::vector<const Site*> feeders;
};

}  // namespace pallas_sim
