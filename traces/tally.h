#pragma once

#include <deque>
#include <memory>
#include <string>
#include <tuple>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "traces/advice/tape_writer.h"
#include "traces/analysis.h"
#include "traces/path.h"

// These types hold what the profiler counts while a launch runs.
namespace pallas_sim::traces {

// A Step is a kind of item on a critical path, and is unrelated to a grid step. Its count is either
// the runs of one block of code, or the cycles spent waiting for `what`.
struct Step {
  Activity activity = Activity::kCompute;
  std::string what;
  // This is the cost of one count.
  Work work;
};

// A Send is a signal or a transfer that may still end a wait.
struct Send {
  uint64_t id = 0;
  Cycles issued_at = 0;
  Cycles arrived_at = 0;
  uint32_t step = 0;
  Path path;
};

struct CoreTally {
  struct Block {
    uint32_t step = 0;
    int64_t count = 0;
    // This many of the runs have been added to the core's path, or dropped with a path that it
    // left.
    int64_t settled = 0;
  };
  struct Waits {
    Cycles cycles = 0;
    int64_t count = 0;
  };

  const Core* core = nullptr;
  std::vector<Block> blocks;
  absl::flat_hash_map<const Work*, uint32_t> block_of_work;
  // The key is the line of the wait and the step that ended it.
  absl::flat_hash_map<std::pair<const Site*, uint32_t>, Waits> waits;

  // The path up to now is `path`, `recent`, and the unsettled runs of the `unsettled` blocks.
  Path path{0};
  Path::Entries recent;
  std::vector<uint32_t> unsettled;

  // The sends are in the order of their issue.
  std::deque<Send> sends;
  // The key is the line, the buffer and the kind of the send.
  absl::flat_hash_map<std::tuple<const Site*, const void*, int>, uint32_t> step_of_send;
};

struct DeviceTally {
  Launch launch;
  // The core that launched the kernel comes first.
  std::vector<std::unique_ptr<CoreTally>> cores;
};

// A LaunchTally covers those devices of one launch that run at the same time.
struct LaunchTally {
  std::vector<Step> steps;
  absl::flat_hash_map<const Work*, uint32_t> step_of_work;
  absl::flat_hash_map<std::tuple<Activity, const Site*, std::string>, uint32_t> step_of_wait;

  std::vector<std::unique_ptr<DeviceTally>> devices;
  absl::flat_hash_map<const Core*, CoreTally*> cores;
  int running = 0;
  // Null unless there are to be experiments on the launch.
  std::unique_ptr<advice::TapeWriter> tape;

  absl::flat_hash_map<int, int64_t> hbm_bytes_of_device;
  // The key is the link's chip, axis and direction.
  absl::flat_hash_map<std::tuple<int, int, bool>, Cycles> link_cycles;
};

// The device must have ended, so that the path of its launching core is complete.
Analysis Analyze(const LaunchTally& launch, const DeviceTally& device);

}  // namespace pallas_sim::traces
