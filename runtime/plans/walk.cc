#include "runtime/plans/walk.h"

#include <algorithm>
#include <cmath>
#include <utility>

namespace pallas_sim {
namespace {

using Kind = Plan::Step::Kind;

// Both only keep a damaged capture from overflowing the clock, or from walking for ever.
constexpr Cycles kEndOfTime = Cycles{1} << 60;
constexpr int64_t kMostStepsBetweenLaunches = int64_t{1} << 26;

bool GoesRound(const Plan::Step& loop, int64_t trips, int64_t kernel) {
  return loop.number == Plan::kUnknownTrips ? loop.inner.front().first_kernels.contains(kernel)
                                            : trips < loop.number;
}

const Plan::Sequence* ArmFor(const Plan::Step& branch, int64_t kernel) {
  auto arm = std::ranges::find_if(
      branch.inner, [&](const Plan::Sequence& one) { return one.first_kernels.contains(kernel); });
  if (arm == branch.inner.end()) {
    arm = std::ranges::find_if(branch.inner, &Plan::Sequence::may_launch_nothing);
  }
  return arm == branch.inner.end() ? nullptr : &*arm;
}

}  // namespace

PlanWalk::PlanWalk(const Plan& plan, Cycles begin, double hbm_bytes_per_cycle, Tell tell)
    : plan_(plan),
      hbm_bytes_per_cycle_(hbm_bytes_per_cycle),
      tell_(std::move(tell)),
      now_(begin),
      sparse_cores_free_at_(begin),
      links_free_at_(begin),
      frames_{{.sequence = &plan.main, .begin = begin}},
      op_runs_(plan.ops.size()) {}

PlanWalk::Start PlanWalk::BeginLaunch(int64_t kernel, bool uses_sparse_cores, bool may_run_beside) {
  uses_sparse_cores_ = uses_sparse_cores;
  const Plan::Step* const step = GoTo(kernel);
  if (step == nullptr) return {.time = now_};
  const Lane lane = may_run_beside ? step->lane : Lane::kTensorCore;
  if (lane == Lane::kTensorCore && uses_sparse_cores) {
    WaitUntil(sparse_cores_free_at_, Lane::kSparseCore);
  }
  return {lane, StartOf(*step, lane)};
}

void PlanWalk::EndLaunch(const Start& start, Cycles end, double hbm_bytes) {
  if (uses_sparse_cores_) sparse_cores_free_at_ = end;
  EndStep({start.lane, start.time, end, hbm_bytes});
}

const Plan::Step* PlanWalk::GoTo(int64_t kernel) {
  for (int64_t left = kMostStepsBetweenLaunches; left > 0 && !frames_.empty(); --left) {
    const Frame& frame = frames_.back();
    if (frame.next == frame.sequence->steps.size()) {
      Leave(kernel);
      continue;
    }
    const Plan::Step& step = frame.sequence->steps[frame.next];
    if (step.kind == Kind::kOp) {
      RunOp(step);
    } else if (step.kind != Kind::kLaunch) {
      Enter(step, kernel);
    } else if (step.number == kernel) {
      return &step;
    } else {
      EndStep({.begin = now_, .end = now_});
    }
  }
  frames_.clear();
  return nullptr;
}

void PlanWalk::RunOp(const Plan::Step& step) {
  const XlaOp& op = plan_.ops[step.number];
  const Cycles begin = StartOf(step, step.lane);
  ++op_runs_[step.number];
  tell_(ProgramEvent::Kind::kXla, step.lane, begin, op);
  EndStep({step.lane, begin, std::min(begin + op.cycles, kEndOfTime), op.hbm_bytes});
}

// XLA lets nothing run on across the start or the end of a loop or a branch.
void PlanWalk::Enter(const Plan::Step& step, int64_t kernel) {
  JoinLanes();
  if (step.kind == Kind::kLoop && GoesRound(step, 0, kernel)) {
    frames_.push_back({.sequence = &step.inner.front(), .loop = &step, .begin = now_});
  } else if (const auto* arm = step.kind == Kind::kBranch ? ArmFor(step, kernel) : nullptr) {
    frames_.push_back({.sequence = arm, .begin = now_});
  } else {
    EndStep({.begin = now_, .end = now_});
  }
}

void PlanWalk::Leave(int64_t kernel) {
  JoinLanes();
  Frame& frame = frames_.back();
  if (frame.loop != nullptr && GoesRound(*frame.loop, ++frame.trips, kernel)) {
    frame.next = 0;
    frame.begin = now_;
    frame.spans.clear();
    return;
  }
  frames_.pop_back();
  if (frames_.empty()) return;
  frames_.back().begin = now_;
  EndStep({.begin = now_, .end = now_});
}

void PlanWalk::EndStep(const Span& span) {
  FreeAt(span.lane) = span.end;
  if (frames_.empty()) return;
  Frame& frame = frames_.back();
  ++frame.next;
  if (frame.sequence->has_other_lanes) frame.spans.push_back(span);
}

// XLA starts the work of the other lanes as early as its operands allow, wherever it is written.
Cycles PlanWalk::StartOf(const Plan::Step& step, Lane lane) {
  Frame& frame = frames_.back();
  if (!frame.sequence->has_other_lanes) return now_;
  Cycles ready_at = frame.begin;
  for (const size_t index : step.after) {
    Span& span = frame.spans[index];
    Settle(span);
    if (lane == Lane::kTensorCore) WaitUntil(span.end, span.lane);
    ready_at = std::max(ready_at, span.end);
  }
  return std::max(ready_at, FreeAt(lane));
}

// Each lane has been timed as if HBM were its own. If they have moved more together than HBM can,
// both are late by the difference.
void PlanWalk::Settle(Span& span) {
  if (span.lane == Lane::kTensorCore || std::exchange(span.is_settled, true)) return;
  double others = 0;
  for (const Span& other : frames_.back().spans) {
    const Cycles shared = std::min(span.end, other.end) - std::max(span.begin, other.begin);
    if (other.lane != Lane::kTensorCore || shared <= 0) continue;
    others += other.hbm_bytes * static_cast<double>(shared) /
              static_cast<double>(other.end - other.begin);
  }
  const double too_much =
      (span.hbm_bytes + others) / hbm_bytes_per_cycle_ - static_cast<double>(span.end - span.begin);
  const double late = std::min({too_much, std::min(span.hbm_bytes, others) / hbm_bytes_per_cycle_,
                                static_cast<double>(kEndOfTime - std::max(now_, span.end))});
  if (late < 1) return;
  const XlaOp delay{.name = "HBM is shared", .cycles = std::llround(late)};
  tell_(ProgramEvent::Kind::kWait, Lane::kTensorCore, now_, delay);
  now_ += delay.cycles;
  span.end += delay.cycles;
  FreeAt(span.lane) = std::max(FreeAt(span.lane), span.end);
}

void PlanWalk::WaitUntil(Cycles time, Lane lane) {
  if (time <= now_) return;
  tell_(ProgramEvent::Kind::kWait, Lane::kTensorCore, now_,
        {.name = lane == Lane::kLinks ? "wait for a collective" : "wait for the SparseCores",
         .cycles = time - now_});
  now_ = time;
}

void PlanWalk::JoinLanes() {
  for (Span& span : frames_.back().spans) Settle(span);
  WaitUntil(sparse_cores_free_at_, Lane::kSparseCore);
  WaitUntil(links_free_at_, Lane::kLinks);
}

Cycles& PlanWalk::FreeAt(Lane lane) {
  if (lane == Lane::kTensorCore) return now_;
  return lane == Lane::kLinks ? links_free_at_ : sparse_cores_free_at_;
}

}  // namespace pallas_sim
