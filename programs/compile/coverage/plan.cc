#include "programs/compile/coverage/plan.h"

#include <utility>

#include "programs/launch/core_execution.h"
#include "programs/ops/typed_ops.h"

namespace pallas_sim {
namespace {

bool EndsRun(const ir::Op& op) {
  return op.effect() == Effect::kStep || op.effect() == Effect::kControl;
}

// The counts are those of the run whose results the program gets.
void Count(const KernelCounters::Counter& counter, const CoreExecution& execution) {
  if (execution.is_first_run()) counter.Count(execution.core().id.device);
}

}  // namespace

CoveragePlan::CoveragePlan(const ir::Module& module, int devices) {
  int counters = 0;
  for (const ir::Op* function : module.functions) {
    for (const ir::Block& body : function->regions) Number(body, counters);
  }
  counters_ = std::make_shared<KernelCounters>(counters, devices);
}

void CoveragePlan::Number(const ir::Block& region, int& counters) {
  written_ops_[&region] = {region.ops.begin(), region.ops.end()};
  Term next;
  for (const ir::Op* op : region.ops) {
    if (next.position == 0) next.counter = counters++;
    ops_[op] = next;
    next.position = EndsRun(*op) ? 0 : next.position + 1;
    if (op->Has(Trait::kFor)) skips_[op].counter = counters++;
    for (const ir::Block& inner : op->regions) Number(inner, counters);
  }
}

CoveragePlan::Term CoveragePlan::Skips(const ir::Op& loop, const ir::Value& lower) {
  SkipCounter& skips = skips_.at(&loop);
  skips.lower = &lower;
  return {skips.counter};
}

void CoveragePlan::AddPoint(const CoveragePoint& point, const std::vector<Term>& terms) {
  for (const Term& term : terms) {
    used_counters_.insert(term.counter);
    counters_->points[point].push_back(term);
  }
}

Code CoveragePlan::Counting(const ir::Op& last, const Work& work, OpBuilder& builder) const {
  Code code;
  const int counter = Reached(last).counter;
  if (!EndsRun(last) || !used_counters_.contains(counter)) return code;
  code.Append([runs = counters_->At(counter), &work, alive = counters_](Frame& frame) {
    Count(runs, frame.execution());
    frame.execution().Spend(work);
  });
  if (last.Has(Trait::kFor) && skips_.at(&last).lower != nullptr) {
    const SkipCounter& wanted = skips_.at(&last);
    code.Append([skips = counters_->At(wanted.counter), lower = builder.SlotOf(*wanted.lower),
                 upper = builder.SlotOf(ForOp(last).upper)](Frame& frame) {
      if (frame.Integer(lower) < frame.Integer(upper)) return;
      Count(skips, frame.execution());
    });
  }
  return code;
}

void CoveragePlan::WatchForHalts(const ir::Op& op, Code& code) const {
  if (code.empty() || EndsRun(op)) return;
  code.WatchForThrows([counters = counters_, place = Reached(op)](const Frame& frame) {
    if (frame.execution().is_first_run()) counters->NoteHalt(place.counter, place.position);
  });
}

}  // namespace pallas_sim
