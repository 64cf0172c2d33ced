#pragma once

#include <memory>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "programs/code.h"
#include "programs/compile/coverage/meter.h"
#include "programs/ir/ir.h"
#include "programs/ops/op_builder.h"
#include "sim/work.h"

namespace pallas_sim {

// Gives each straight run of ops a counter, and emits the code that counts. It knows the ops as the
// author wrote them, so one that is later dropped, merged or fused counts like its neighbours.
class CoveragePlan {
 public:
  using Term = KernelCounters::Term;

  // The module must not have been simplified yet.
  CoveragePlan(const ir::Module& module, int devices);

  const std::shared_ptr<KernelCounters>& counters() const { return counters_; }
  const std::vector<const ir::Op*>& WrittenOps(const ir::Block& region) const {
    return written_ops_.at(&region);
  }
  Term Reached(const ir::Op& op) const { return ops_.at(&op); }
  // How often `lower` was not below the upper bound of a `for` loop, when a core got there.
  Term Skips(const ir::Op& loop, const ir::Value& lower);

  // Only the counters of these terms get code, so all points come before any of that.
  void AddPoint(const CoveragePoint& point, const std::vector<Term>& terms);

  // The code that comes before the op which ends a run. It is empty if no point needs it, and
  // otherwise also spends the run's work: an instruction of its own would slow a tight loop.
  Code Counting(const ir::Op& last, const Work& work, OpBuilder& builder) const;
  // Has the final code of an op inside a run note when it halts the core.
  void WatchForHalts(const ir::Op& op, Code& code) const;

 private:
  struct SkipCounter {
    int counter = 0;
    // Null unless a point needs it.
    const ir::Value* lower = nullptr;
  };

  void Number(const ir::Block& region, int& counters);

  absl::flat_hash_map<const ir::Block*, std::vector<const ir::Op*>> written_ops_;
  absl::flat_hash_map<const ir::Op*, Term> ops_;
  absl::flat_hash_map<const ir::Op*, SkipCounter> skips_;
  absl::flat_hash_set<int> used_counters_;
  std::shared_ptr<KernelCounters> counters_;
};

}  // namespace pallas_sim
