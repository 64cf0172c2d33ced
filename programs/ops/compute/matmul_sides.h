#pragma once

#include <array>

#include "programs/ir/ir.h"

namespace pallas_sim::compute {

// The roles of the dimensions of one of a matmul's operands.
struct Side {
  Shape batch;
  Shape free;
  Shape contracted;
};

std::array<Side, 2> SidesOf(const ir::Op& op);
// Whether a right operand is a transpose that costs nothing: the MXU loads weights either way
// round.
bool IsTransposedByMxu(const ir::Value& weights);

}  // namespace pallas_sim::compute
