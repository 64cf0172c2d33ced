#pragma once

#include <cstdint>
#include <limits>
#include <optional>
#include <vector>

#include "dma/transfer.h"
#include "runtime/debug/condition.h"
#include "runtime/debug/places.h"

// Where a run is to stop, and why it has.
//
// A *moment* counts the statements that all cores have begun in one recording, and the ends of its
// rounds. The first is 1. Runs are deterministic, so a moment names one state.
namespace pallas_sim::debug {

inline constexpr int64_t kNever = std::numeric_limits<int64_t>::max();

struct Trap {
  // The kernel's number in the session, and one of its statements.
  int64_t call = 0;
  int statement = 0;
  // Empty means any.
  std::optional<CoreId> core;
  std::vector<Term> condition;
};

struct Watch {
  BufferFacts buffer;
  // Sorted.
  std::vector<BitRange> bits;
  // Otherwise it means that buffer in each launch of the kernel, and both copies of a block.
  bool is_exact = false;
};

struct Goal {
  int64_t moment = kNever;
  std::vector<Trap> traps;
  std::vector<Watch> watches;
  bool stops_at_round_ends = false;
};

// A store or a copy that has met a watch.
struct Write {
  // Its place in Goal::watches.
  int watch = 0;
  // The latest moment before it, and the one before its core began this grid step.
  int64_t moment = 0;
  int64_t moment_of_step = 0;
  // How many loads, stores and transfers came before it. Only a search counts them all.
  int64_t accesses = 0;
  CoreId core;
  std::vector<int32_t> grid_step;
  Cycles cycle = 0;
  const Site* site = nullptr;
  bool adds = false;
  BufferFacts buffer;
  Extent extent;
  int64_t bit = 0;

  // The rest is for a copy.
  std::optional<TransferKind> transfer;
  BufferFacts source;
  Extent source_extent;
  int64_t source_bit = 0;
  // What chose the block, for a pipeline's copy.
  const Site* index_map = nullptr;
};

struct Stop {
  enum class Reason : uint8_t {
    // These two are moments.
    kStatement,
    kRoundEnd,
    // These come between moments, and only in the live run.
    kRoundBegin,
    kFinding,
    // A replay has failed, as `error` says. It cannot go on.
    kFailure,
  };

  Reason reason = Reason::kStatement;
  int64_t moment = 0;
  // The one that is about to begin a statement.
  std::optional<CoreId> core;
  // Those since the last stop, the latest for each watch.
  std::vector<Write> writes;
  bool is_paused = false;
  std::string error;
};

}  // namespace pallas_sim::debug
