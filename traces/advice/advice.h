#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "sim/site.h"
#include "sim/time.h"

namespace pallas_sim::traces {

// One change to a kernel that made a replay of its launch faster.
struct Suggestion {
  // For scripts, as in "more-buffers".
  std::string_view change;
  // The line to edit.
  const Site* site = nullptr;
  std::vector<std::string> buffers;
  // How many more buffers, or the factor by which to unroll or to enlarge. Otherwise 0.
  int amount = 0;
  int64_t extra_vmem_bytes = 0;
  Cycles gain = 0;
  std::string what;
};

// What the experiments on one launch have shown.
struct Advice {
  // The length of that launch.
  Cycles cycles = 0;
  int experiments = 0;
  // Why there were none, or not all. Empty if there were.
  std::string limit;
  // The largest gain comes first. Each was tried by itself, so they do not add up.
  std::vector<Suggestion> suggestions;
};

// A smaller share of a launch is within what the edit itself may cost.
inline constexpr double kLeastGain = 0.03;

// How much of the host's time the experiments may take. All limits are counts, so that every host
// gives the same advice.
struct Effort {
  // The first few launches of each kernel are taken down.
  int64_t launches = 0;
  // Of one launch: its starts, signals and waits; and those with its blocks, loads and stores.
  int64_t actions = 0;
  int64_t events = 0;
  // Over all the replays of one launch.
  int64_t replayed_actions = 0;

  bool operator==(const Effort&) const = default;
};

inline constexpr Effort kPlainEffort = {2, 100'000, 1'000'000, 1'500'000};
inline constexpr Effort kFullEffort = {INT64_MAX, 5'000'000, INT64_MAX, INT64_MAX};

}  // namespace pallas_sim::traces
