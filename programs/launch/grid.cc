#include "programs/launch/grid.h"

#include <algorithm>
#include <cstring>
#include <deque>

#include "absl/cleanup/cleanup.h"
#include "programs/ir/ir.h"
#include "programs/launch/device_launch.h"
#include "programs/launch/parallel_axes.h"
#include "programs/launch/window_pipeline.h"

namespace pallas_sim {
namespace {

Shape BoundsOf(const CoreProgram& program, const DeviceLaunch& launch,
               const CoreExecution& execution) {
  Shape bounds = program.grid;
  auto operand = launch.memory().operands().begin();
  for (int64_t& bound : bounds) {
    if (bound != ir::kDynamic) continue;
    const HostArray& array = *operand++;
    if (array.data == nullptr || array.type != ElementType::kI32 ||
        ElementCount(array.shape) != 1) {
      execution.Fail(launch.site(), Violation::BadGridBound{});
    }
    int32_t value = 0;
    std::memcpy(&value, array.data, sizeof(value));
    bound = std::max(value, 0);
  }
  return bounds;
}

// The parallel dimension that leaves the busier core the smallest share, the outermost of equals.
std::optional<size_t> DimensionToSplit(const CoreProgram& program, const Shape& bounds) {
  if (std::ranges::count(program.roles, GridRole::kCore) > 0) return std::nullopt;
  std::optional<size_t> best;
  const auto busiest = [&](size_t d) { return CeilDiv(bounds[d], program.cores); };
  for (size_t d = 0; d < bounds.size(); ++d) {
    if (program.roles[d] != GridRole::kParallel) continue;
    if (!best || busiest(d) * bounds[*best] < busiest(*best) * bounds[d]) best = d;
  }
  return best;
}

// The steps of one core, in row-major order.
class GridWalk {
 public:
  GridWalk(const CoreProgram& program, const Shape& bounds, const CoreId& core)
      : first_(bounds.size(), 0), end_(bounds.begin(), bounds.end()) {
    for (size_t d = 0; d < bounds.size(); ++d) {
      if (program.roles[d] != GridRole::kCore && program.roles[d] != GridRole::kSubcore) continue;
      first_[d] = program.roles[d] == GridRole::kCore ? core.core : core.subcore;
      end_[d] = first_[d] + 1;
    }
    if (const std::optional<size_t> d = DimensionToSplit(program, bounds)) {
      const int64_t share = CeilDiv(bounds[*d], program.cores);
      first_[*d] = static_cast<int32_t>(std::min(share * core.core, bounds[*d]));
      end_[*d] = static_cast<int32_t>(std::min(share * (core.core + 1), bounds[*d]));
    }
  }

  bool empty() const { return !std::ranges::equal(first_, end_, std::less<>()); }
  const GridStep& first() const { return first_; }

  // Returns false after the last.
  bool Advance(GridStep& step) const {
    for (size_t d = step.size(); d-- > 0;) {
      if (++step[d] < end_[d]) return true;
      step[d] = first_[d];
    }
    return false;
  }

 private:
  GridStep first_;
  GridStep end_;
};

}  // namespace

void RunGrid(DeviceLaunch& launch, CoreExecution& execution, const CoreProgram& program) {
  HostResources& host = launch.machine().host();
  Core& core = execution.core();
  const Site* site = launch.site();
  execution.grid_bounds = BoundsOf(program, launch, execution);
  const GridWalk walk(program, execution.grid_bounds, core.id);
  if (walk.empty()) return;
  // A mesh's indices name the core, and make no steps.
  const bool has_steps = std::ranges::any_of(program.roles, [](GridRole role) {
    return role == GridRole::kSequential || role == GridRole::kParallel;
  });

  const Function& body = program.body;
  Frame frame(body.slots, body.views, host.pool, host.deferred_jobs, &execution);
  execution.frame = &frame;
  const absl::Cleanup leave_frame = [&] { execution.frame = nullptr; };
  for (size_t ref = 0; ref < body.refs.size(); ++ref) {
    frame.view(body.refs[ref]) = View::Of(execution.Instance(program.refs[ref]));
  }
  std::deque<WindowPipeline> windows;
  for (const Window& window : program.windows)
    windows.emplace_back(launch, execution, program, window);
  ParallelAxes parallel_axes(
      launch, program, execution,
      program.cores > 1 ? DimensionToSplit(program, execution.grid_bounds) : std::nullopt);

  GridStep step = walk.first();
  if (has_steps) core.grid_step = step;
  for (WindowPipeline& window : windows) window.StartScalarPrefetch();
  for (WindowPipeline& window : windows) window.FinishScalarPrefetch();
  for (WindowPipeline& window : windows) window.Begin(step);
  for (bool has_next = true; has_next;) {
    execution.Poll(site);
    for (size_t d = 0; d < step.size(); ++d) frame.SetScalar(body.indices[d], step[d]);
    if (has_steps) {
      core.grid_step = step;
      execution.Emit(&Observer::OnGridStepBegin);
      execution.Spend(program.step_overhead);
    }
    const std::optional<int> crossed_axis = parallel_axes.BeginStep(step);
    has_next = walk.Advance(step);
    for (WindowPipeline& window : windows) window.StartCopies(has_next ? &step : nullptr);
    for (size_t w = 0; w < windows.size(); ++w) {
      Buffer*& block = frame.view(body.refs[program.windows[w].ref]).buffer;
      if (Allocation* another = windows[w].AwaitBlock()) {
        block = another;
        parallel_axes.BeginBlock(w);
      } else if (crossed_axis.has_value() && program.windows[w].is_output) {
        parallel_axes.ShareBlock(w, *block, *crossed_axis);
      }
    }
    body.code.Run(frame);
    execution.EndNamedScopes();
    for (size_t w = 0; w < windows.size(); ++w) {
      if (windows[w].LeavesBlock()) parallel_axes.EndBlock(w);
      windows[w].EndStep();
    }
    if (has_steps) execution.Emit(&Observer::OnGridStepEnd);
  }
  core.grid_step.clear();
  frame.EndUnitStates();
  for (WindowPipeline& window : windows) window.End();
}

}  // namespace pallas_sim
