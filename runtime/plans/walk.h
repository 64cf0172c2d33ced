#pragma once

#include <functional>
#include <vector>

#include "runtime/plans/plan.h"

namespace pallas_sim {

// One device's way through a plan. The host runs XLA's ops unseen, so the launches are all that
// tells which arm a branch took, and how often an uncounted loop went round. The walk goes from
// each launch to the next, and gives every step on the way its time in its lane.
class PlanWalk {
 public:
  // Hears of each stretch of time that the walk gives away.
  using Tell = std::function<void(ProgramEvent::Kind, Lane, Cycles begin, const XlaOp&)>;

  // The plan must outlive it.
  PlanWalk(const Plan& plan, Cycles begin, double hbm_bytes_per_cycle, Tell tell);

  // Where the TensorCore's clock stands.
  Cycles now() const { return now_; }
  // By the index of the op.
  const std::vector<int64_t>& op_runs() const { return op_runs_; }

  struct Start {
    Lane lane = Lane::kTensorCore;
    // On the SparseCores' lane it may be earlier than `now`.
    Cycles time = 0;
  };

  // Goes on to the next launch of `kernel`. EndLaunch must follow.
  Start BeginLaunch(int64_t kernel, bool uses_sparse_cores, bool may_run_beside);
  void EndLaunch(const Start& start, Cycles end, double hbm_bytes);
  // Goes on to the end of the program.
  void Finish() { GoTo(kNoKernel); }
  // In place of that, this only waits for what has been started.
  void Abandon() {
    if (!frames_.empty()) JoinLanes();
  }

 private:
  static constexpr int64_t kNoKernel = -1;

  struct Span {
    Lane lane = Lane::kTensorCore;
    Cycles begin = 0;
    Cycles end = 0;
    double hbm_bytes = 0;
    // What HBM's being shared adds to it has been counted.
    bool is_settled = false;
  };

  struct Frame {
    const Plan::Sequence* sequence = nullptr;
    // Null unless it is a loop's body.
    const Plan::Step* loop = nullptr;
    int64_t trips = 0;
    size_t next = 0;
    Cycles begin = 0;
    // One for each step so far, but only if the sequence has other lanes.
    std::vector<Span> spans;
  };

  // Returns the step of the kernel, or null at the end of the plan.
  const Plan::Step* GoTo(int64_t kernel);
  void RunOp(const Plan::Step& step);
  void Enter(const Plan::Step& step, int64_t kernel);
  void Leave(int64_t kernel);
  void EndStep(const Span& span);
  Cycles StartOf(const Plan::Step& step, Lane lane);
  void Settle(Span& span);
  void WaitUntil(Cycles time, Lane lane);
  void JoinLanes();
  Cycles& FreeAt(Lane lane);

  const Plan& plan_;
  const double hbm_bytes_per_cycle_;
  const Tell tell_;
  Cycles now_;
  Cycles sparse_cores_free_at_;
  Cycles links_free_at_;
  bool uses_sparse_cores_ = false;
  std::vector<Frame> frames_;
  std::vector<int64_t> op_runs_;
};

}  // namespace pallas_sim
