#pragma once

#include <string_view>
#include <vector>

#include "programs/compile/program.h"
#include "programs/compile/statement_plan.h"
#include "programs/ir/ir.h"
#include "programs/ops/checked_comparisons.h"

namespace pallas_sim {

class CoveragePlan;

// What the passes over one kernel share.
struct KernelContext {
  // The allocation that a memref is a view of. It is always known, as no region yields a memref.
  int RootOf(const ir::Value& memref, const ir::Op& user) const;
  AllocationSpec& AllocationOf(const ir::Value& memref, const ir::Op& user) const {
    return program.allocations[RootOf(memref, user)];
  }
  // Whether no ops may be fused, or share a slot that one of them changes.
  bool KeepsOpsApart() const {
    return options.reference || op_events != nullptr || is_probed || TellsStepperOfOps();
  }
  bool TellsStepperOfOps() const { return options.stepping == Stepping::kStatementsAndOps; }
  int AddAllocation(AllocationSpec allocation) const;
  const ir::Op& FunctionNamed(std::string_view name) const;

  const KernelSpec& spec;
  const Chip& chip;
  const EngineOptions& options;
  const ir::Module& module;
  Program& program;
  // By value id, `roots` has the allocation behind a ref, or -1, and `needed` says whether the run
  // has to compute the value.
  std::vector<int> roots;
  std::vector<bool> needed;
  bool unit_state_needed = true;
  CheckedVectors checked_vectors = FindCheckedVectors(module);
  // This is null unless an observer wants to see each op.
  const Events* op_events = nullptr;
  // See Program::Probed.
  bool is_probed = false;
  // These two are null unless the kernel's Instruments ask for them.
  CoveragePlan* coverage = nullptr;
  ProductSwitch* product_switch = nullptr;
  // By value id, if there is such a switch.
  std::vector<bool> skippable_products;
  // Empty unless the kernel is compiled for a Stepper.
  StatementPlan statements;
};

}  // namespace pallas_sim
