#pragma once

#include "programs/cost/demand.h"
#include "programs/layout/register_code.h"

namespace pallas_sim::schedule {

cost::Demand DemandOf(const layout::Step& step, const layout::RegisterCode& code, const Chip& chip,
                      CoreKind core);

// How many units of the kind the compiler keeps busy at best.
double UnitsOf(Unit unit, const Chip& chip, CoreKind core);

// How many registers a value takes where no layout says so.
double PlainRegisters(const ir::Type& type, const Chip& chip, CoreKind core);

}  // namespace pallas_sim::schedule
