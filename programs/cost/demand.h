#pragma once

#include <array>

#include "programs/ir/ir.h"
#include "sim/chip.h"
#include "sim/work.h"

namespace pallas_sim::cost {

// What one op, or one step of it, asks of a core.
struct Demand {
  // The MXUs take a matmul's weights a few tiles at a time, and all rows stream through those.
  struct Passes {
    double count = 1;
    // The result comes in this many groups of columns, one after the other.
    double column_groups = 1;
    // The cycles by which the first weights go ahead.
    double lead = 0;
  };

  double& operator[](Unit unit) { return slots[static_cast<size_t>(unit)]; }
  double operator[](Unit unit) const { return slots[static_cast<size_t>(unit)]; }

  // For each Unit, the cycles that the op would take if the core had just one unit of that kind.
  std::array<double, kUnitCount> slots = {};
  // The cycles from the issue of the op on one register until that register's result is ready.
  double latency = 0;
  // The part of the MXUs' slots that is neither padding nor waiting.
  double useful_matrix_slots = 0;
  Passes passes;
};

inline Demand OnUnit(Unit unit, double slots, double latency) {
  Demand demand = {.latency = latency};
  demand[unit] = slots;
  return demand;
}

// What an op's demand depends on, beside the op.
struct Context {
  const Chip& chip;
  CoreKind core;
  // How many vector registers the op works on, and how many different ones its last operand has.
  double registers = 0;
  double last_operand_registers = 0;
};

}  // namespace pallas_sim::cost
