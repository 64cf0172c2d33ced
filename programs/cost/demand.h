#pragma once

#include <array>

#include "programs/ir/ir.h"
#include "sim/chip.h"
#include "sim/work.h"

namespace pallas_sim::cost {

class Layouts;

// What one op asks of a core.
struct Demand {
  double& operator[](Unit unit) { return slots[static_cast<size_t>(unit)]; }

  // For each Unit, the cycles that the op would take if the core had just one unit of that kind.
  std::array<double, kUnitCount> slots = {};
  // The cycles until the first register of the op's result is ready.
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

// Asks the op's row, unless the TPU's compiler works the op out itself.
Demand DemandOf(const ir::Op& op, const Context& context);

// Adds the cross-lane work of transposing the last two dimensions of a value of this type.
void AddTranspose(const ir::Type& type, const Context& context, Demand& demand);

}  // namespace pallas_sim::cost
