#pragma once

#include <array>

#include "programs/cost/layout.h"
#include "programs/ir/ir.h"
#include "sim/chip.h"
#include "sim/work.h"

namespace pallas_sim::cost {

// What one op asks of a core.
struct Demand {
  double& operator[](Unit unit) { return slots[static_cast<size_t>(unit)]; }

  // By Unit: the cycles that it would take if the core had just one unit of the kind.
  std::array<double, kUnitCount> slots = {};
  // Until the first register of its result is ready.
  double latency = 0;
  // The part of the MXUs' slots that is neither padding nor waiting.
  double useful_matrix_slots = 0;
};

// What an op's demand depends on, beside the op.
struct Context {
  const Chip& chip;
  CoreKind core;
  const Layouts& layouts;
};

// An op that it does not know by name costs one ALU op for each register, or one scalar op.
Demand DemandOf(const ir::Op& op, const Context& context);

// `tpu.matmul`, and the ops that drive one MXU by hand.
Demand MatmulDemand(const ir::Op& op, const Context& context);
Demand MxuStepDemand(const ir::Op& op, const Context& context);

// Adds the cross-lane work of transposing the last two dimensions of a value of this type.
void AddTranspose(const ir::Type& type, const Context& context, Demand& demand);

}  // namespace pallas_sim::cost
