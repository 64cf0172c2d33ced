#include "runtime/plans/plan.h"

#include <algorithm>
#include <stdexcept>

#include "absl/strings/str_cat.h"
#include "traces/json.h"

namespace pallas_sim {
namespace {

using traces::Json;
using Kind = Plan::Step::Kind;

constexpr int kMostDepth = 100;
constexpr int64_t kMostCycles = int64_t{1} << 52;

// A plan may come from a capture, and so from anywhere.
void Require(bool holds, const char* what) {
  if (!holds) throw std::invalid_argument(what);
}

XlaOp ReadOp(const Json& json) {
  XlaOp op{.name = json.at("name"),
           .bound = json.at("bound"),
           .file = json.at("file"),
           .line = json.at("line"),
           .count = json.at("count"),
           .cycles = json.at("cycles"),
           .flops = json.at("flops"),
           .hbm_bytes = json.at("hbm_bytes")};
  Require(op.cycles >= 0 && op.count >= 0 && op.hbm_bytes >= 0, "an op's cost is negative");
  op.cycles = std::min(op.cycles, kMostCycles);
  op.count = std::min(op.count, kMostCycles);
  return op;
}

void NoteLaunches(const Plan::Step& step, Plan::Sequence& sequence) {
  sequence.has_other_lanes |= step.lane != Lane::kTensorCore;
  if (!sequence.may_launch_nothing || step.kind == Kind::kOp) return;
  if (step.kind == Kind::kLaunch) sequence.first_kernels.insert(step.number);
  for (const Plan::Sequence& inner : step.inner) {
    sequence.first_kernels.insert(inner.first_kernels.begin(), inner.first_kernels.end());
  }
  sequence.may_launch_nothing =
      (step.kind == Kind::kLoop && step.number == Plan::kUnknownTrips) ||
      std::ranges::any_of(step.inner, &Plan::Sequence::may_launch_nothing);
}

Plan::Sequence ReadSequence(const Json& steps, int depth, Plan& plan) {
  Require(depth < kMostDepth, "its loops and branches are nested too deeply");
  Plan::Sequence sequence;
  for (const Json& json : steps) {
    Plan::Step step{.after = json.value("after", std::vector<size_t>())};
    Require(std::ranges::all_of(step.after, [&](size_t i) { return i < sequence.steps.size(); }),
            "a step comes after a later one");
    const bool is_beside = json.value("beside", false);
    if (json.contains("kernel")) {
      step.kind = Kind::kLaunch;
      step.number = json.at("kernel");
      if (is_beside) step.lane = Lane::kSparseCore;
    } else if (json.contains("loop")) {
      step.kind = Kind::kLoop;
      step.number = json.value("trips", Plan::kUnknownTrips);
      Require(step.number > 0 || step.number == Plan::kUnknownTrips, "a loop has no trips");
      step.inner.push_back(ReadSequence(json.at("loop"), depth + 1, plan));
    } else if (json.contains("arms")) {
      step.kind = Kind::kBranch;
      for (const Json& arm : json.at("arms")) {
        step.inner.push_back(ReadSequence(arm, depth + 1, plan));
      }
    } else {
      step.number = std::ssize(plan.ops);
      if (is_beside) step.lane = Lane::kLinks;
      plan.ops.push_back(ReadOp(json));
    }
    NoteLaunches(step, sequence);
    sequence.steps.push_back(std::move(step));
  }
  return sequence;
}

}  // namespace

absl::StatusOr<Plan> Plan::Parse(std::string_view text, int device_count) try {
  const Json json = Json::parse(text);
  const Json& peak = json.at("peak_hbm");
  Plan plan{.peak_hbm_bytes = peak.at("bytes"),
            .peak_file = peak.at("file"),
            .peak_line = peak.at("line")};
  json.at("devices").get_to(plan.devices);
  json.at("calls").get_to(plan.kernel_of_call);
  json.at("notes").get_to(plan.notes);
  const std::set<int> distinct(plan.devices.begin(), plan.devices.end());
  Require(!distinct.empty() && distinct.size() == plan.devices.size() && *distinct.begin() >= 0 &&
              *distinct.rbegin() < device_count,
          "its devices are not those of this run");
  plan.main = ReadSequence(json.at("steps"), 0, plan);
  return plan;
} catch (const std::exception& error) {
  return absl::InvalidArgumentError(absl::StrCat("a program's plan is wrong: ", error.what()));
}

}  // namespace pallas_sim
