#pragma once

#include <cstdint>
#include <map>
#include <set>
#include <utility>
#include <vector>

#include "traces/advice/bench.h"

namespace pallas_sim::traces::advice {

// One edit, made to the copies of some streams.
struct Move {
  Author author = Author::kKernel;
  // With both, the copies that fill buffers start earlier, and those that drain them end later.
  bool starts_earlier = false;
  bool waits_later = false;
  bool crosses_steps = false;
  // For each stream.
  int more_buffers = 0;
  std::set<int> streams;
};

// Finds the line that is named most often.
class Poll {
 public:
  void Add(const Site* site);
  const Site* Winner() const;

 private:
  using Votes = std::pair<const Site*, int64_t>;
  std::vector<Votes> votes_;
};

// The lines of one stream's actions that have moved, and of those that they have moved up to.
struct MovedLines {
  Poll actions;
  Poll stops;
};

struct MoveOutcome {
  Bench::Result result;
  int64_t extra_bytes = 0;
  // By stream.
  std::map<int, MovedLines> starts;
  std::map<int, MovedLines> waits;
};

// Tells the kernel's author how to make the move.
Suggestion Suggest(const Move& move, const MoveOutcome& outcome, const Bench& bench);

}  // namespace pallas_sim::traces::advice
