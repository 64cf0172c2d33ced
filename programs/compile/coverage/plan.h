#pragma once

#include <memory>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "programs/code.h"
#include "programs/compile/coverage/meter.h"
#include "programs/ir/ir.h"

namespace pallas_sim {

// Gives each region of a kernel a counter, and emits the code that counts. It knows the ops as the
// author wrote them, so one that is later dropped, merged or fused counts like its neighbours.
class CoveragePlan {
 public:
  // Some instructions of a region. Only the last of their ops can halt the core.
  struct Stretch {
    const ir::Op* last = nullptr;
    Code code;
  };

  // The module must not have been simplified yet.
  CoveragePlan(const ir::Module& module, int devices);

  const std::shared_ptr<KernelCounters>& counters() const { return counters_; }
  const std::vector<const ir::Op*>& WrittenOps(const ir::Block& region) const {
    return regions_.at(&region).ops;
  }
  KernelCounters::Term Entries(const ir::Block& region) const {
    return {regions_.at(&region).counter};
  }
  KernelCounters::Term Reached(const ir::Op& op) const { return ops_.at(&op); }
  // How often a `for` loop had no iteration.
  KernelCounters::Term Skips(const ir::Op& loop) const { return {skips_.at(&loop)}; }

  // Returns the code of a region, which also counts it.
  Code Counted(const ir::Block& region, std::vector<Stretch> stretches) const;
  // Returns the code of a `for` loop, which also counts its skips.
  Code CountingSkips(const ir::Op& loop, Code code) const;

 private:
  struct Region {
    int counter = 0;
    std::vector<const ir::Op*> ops;
  };

  void Number(const ir::Block& region, int& counters);

  absl::flat_hash_map<const ir::Block*, Region> regions_;
  absl::flat_hash_map<const ir::Op*, KernelCounters::Term> ops_;
  absl::flat_hash_map<const ir::Op*, int> skips_;
  std::shared_ptr<KernelCounters> counters_;
};

}  // namespace pallas_sim
