#pragma once

#include <optional>

#include "programs/ir/ir.h"
#include "sim/coverage.h"

namespace pallas_sim {

// Whether the op is a start, a wait or a signal, as coverage names them.
std::optional<CoveragePoint::Kind> StepKindOf(const ir::Op& op);

}  // namespace pallas_sim
