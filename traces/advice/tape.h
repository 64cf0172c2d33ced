#pragma once

#include <array>
#include <compare>
#include <cstdint>
#include <deque>
#include <map>
#include <string>
#include <vector>

#include "dma/transfer.h"
#include "sim/work.h"

// A tape has all that decides the time of one launch, and none of its values: each core's starts,
// signals and waits, the work between them, and what it touches of the buffers.
namespace pallas_sim::traces::advice {

// A place in one core's program.
struct Moment {
  static Moment End() { return {INT64_MAX, INT64_MAX}; }
  auto operator<=>(const Moment&) const = default;

  // Action `i` is at 2i + 1, and the work before it at 2i.
  int64_t order = 0;
  // The cycles that the core has been busy for.
  Cycles clock = 0;
};

// A box around some bits of a buffer: a range of them, and a range within each row.
struct Extent {
  bool Overlaps(const Extent& other) const {
    return bits.begin < other.bits.end && other.bits.begin < bits.end &&
           columns.begin < other.columns.end && other.columns.begin < columns.end;
  }
  bool operator==(const Extent&) const = default;

  BitRange bits = {0, INT64_MAX};
  BitRange columns = {0, INT64_MAX};
};

struct Touch {
  Moment first;
  Moment last;
  Extent extent;
  const Site* site = nullptr;
  bool writes = false;
};

struct TapedBuffer {
  // Like the real one in all that the fabric reads, and without bytes.
  Buffer model;
  // Its loads and stores were too many to follow, so no copy of it can be moved.
  bool is_opaque = false;
};

enum class Direction : uint8_t { kIn, kOut, kRemote };
enum class Author : uint8_t { kKernel, kBlockSpec, kEmitPipeline };

// The copies that fill or drain one of the kernel's buffers, on all cores.
struct Stream {
  std::string name;
  Direction direction = Direction::kIn;
  Author author = Author::kKernel;
  CoreKind core = CoreKind::kTensorCore;
  MemorySpace space = MemorySpace::kVmem;
  // Buffer::index.
  int allocation = 0;
  // A BlockSpec's window that has two buffers already.
  bool is_double = false;
};

// What the fabric needs to time a copy. Copies that are alike share one.
struct CopyShape {
  Transfer transfer;
  View source;
  View target;
};

struct ActionId {
  bool exists() const { return track >= 0; }

  int track = -1;
  int action = 0;
};

enum End : uint8_t { kSource, kTarget };

// A copy or a signal.
struct Send {
  bool is_copy() const { return shape >= 0; }

  struct Side {
    int buffer = -1;
    Extent extent;
    // The wait which tells that the copy is done with this side.
    ActionId wait;
  };

  ActionId start;
  int shape = -1;
  int stream = -1;
  // For a signal.
  Cycles latency = 0;
  // By End.
  std::array<Side, 2> sides;
  // The list of rows of a gather or a scatter, if that is in memory.
  Side rows;
};

// One end of a send, as a wait sees it.
struct Need {
  int send = 0;
  End end = kTarget;
};

struct Action {
  Cycles clock = 0;
  const Site* site = nullptr;
  // -1 for a wait.
  int send = -1;
  // For a wait, a range of Tape::needs.
  int first_need = 0;
  int needs = 0;
  SemaphoreKind semaphore = SemaphoreKind::kDma;
};

struct GridStepSpan {
  Moment begin;
  Moment end;
};

// One block of code, run some times between two actions.
struct Stretch {
  int64_t order = 0;
  int work = 0;
  int64_t count = 0;
};

// What one core did.
struct Track {
  Moment At(int action) const { return {2 * int64_t{action} + 1, actions[action].clock}; }
  Moment Before(int action) const { return {2 * int64_t{action}, actions[action].clock}; }
  Moment After(int action) const { return {2 * int64_t{action} + 2, actions[action].clock}; }
  Moment Now() const { return {2 * std::ssize(actions), busy}; }

  CoreId core;
  Cycles begin = 0;
  Cycles busy = 0;
  // The fixed cost of the launch, before which the kernel can do nothing.
  Cycles entry = 0;
  // What the pipeline's own code takes of each grid step.
  Cycles step_overhead = 0;
  std::vector<Action> actions;
  std::vector<Stretch> stretches;
  std::vector<GridStepSpan> steps;
  // The innermost axis of the grid that moves, and how many steps it has.
  int inner_axis = -1;
  int64_t inner_steps = 0;
  // By buffer: its loads and stores, and where its `run_scoped` begins and ends.
  std::map<int, std::vector<Touch>> touches;
  std::map<int, std::vector<Moment>> scope_edges;
};

struct Tape {
  std::deque<Track> tracks;
  std::vector<Send> sends;
  std::vector<Need> needs;
  std::vector<Stream> streams;
  std::vector<Work> works;
  std::deque<TapedBuffer> buffers;
  std::deque<CopyShape> shapes;
  int64_t actions = 0;
};

}  // namespace pallas_sim::traces::advice
