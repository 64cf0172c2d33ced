#pragma once

#include <string_view>
#include <vector>

#include "programs/compile/program.h"
#include "programs/ir/ir.h"
#include "programs/op_builder.h"

namespace pallas_sim {

// What the passes over one kernel share.
struct KernelContext {
  // The allocation that a memref is a view of. It is always known, as no region yields a memref.
  int RootOf(const ir::Value& memref, const ir::Op& user) const;
  AllocationSpec& AllocationOf(const ir::Value& memref, const ir::Op& user) const {
    return program.allocations[RootOf(memref, user)];
  }
  int AddAllocation(AllocationSpec allocation) const;
  const ir::Op& FunctionNamed(std::string_view name) const;

  const KernelSpec& spec;
  const Chip& chip;
  const EngineOptions& options;
  const ir::Module& module;
  Program& program;
  // By value id: the allocation, or -1; and whether the run has to compute it.
  std::vector<int> roots;
  std::vector<bool> needed;
  bool unit_state_needed = true;
};

// Ops that are not simulated count as kLocal, which keeps them until they are refused.
Effect EffectOf(const ir::Op& op);

// Visits the ops of a block and of all regions in it, each before those inside it.
template <typename Visit>
void ForEachOp(const ir::Block& block, const Visit& visit) {
  for (const ir::Op* op : block.ops) {
    visit(*op);
    for (const ir::Block& region : op->regions) ForEachOp(region, visit);
  }
}

}  // namespace pallas_sim
