#pragma once

#include <cstdint>
#include <map>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "traces/program_time.h"

namespace pallas_sim {

// What a TPU would run for one compiled program, in order: XLA's ops with their costs, the kernels,
// and the loops and branches around kernels. python/pallas_sim/_xla/plan.py writes it as JSON.
struct Plan {
  struct Step;

  struct Sequence {
    std::vector<Step> steps;
    // The kernels that it can launch first, and whether it can end without any launch.
    std::set<int64_t> first_kernels;
    bool may_launch_nothing = true;
    bool has_other_lanes = false;
  };

  struct Step {
    enum class Kind : uint8_t { kOp, kLaunch, kLoop, kBranch };

    Kind kind = Kind::kOp;
    Lane lane = Lane::kTensorCore;
    // Earlier steps of the sequence whose results it needs. Those of its own lane may be missing.
    std::vector<size_t> after;
    // An index into `ops`, the number of a kernel, or a loop's trips, which may be kUnknownTrips.
    int64_t number = 0;
    // A loop's body, or a branch's arms, the dearest first.
    std::vector<Sequence> inner;
  };

  static constexpr int64_t kUnknownTrips = -1;

  static absl::StatusOr<Plan> Parse(std::string_view json, int device_count);

  std::vector<int> devices;
  std::vector<XlaOp> ops;
  Sequence main;
  // For each call of the session, the number that the steps have for its kernel.
  std::map<int64_t, int64_t> kernel_of_call;
  std::set<std::string> notes;
  // The most that a device's arrays take at once, and the line at which they do.
  int64_t peak_hbm_bytes = 0;
  std::string peak_file;
  int peak_line = 0;
};

}  // namespace pallas_sim
