#pragma once

#include "programs/launch/launch_group.h"

// Finds where a NaN began, or another hazard. A launch runs at full speed, and then its outputs are
// scanned. Only if they or a probe give cause is it run again, from its inputs and on a machine of
// its own. Each such run marks fewer elements, until one is left that a result depends on.
namespace pallas_sim {

bool MayNeedSecondLook(const Program& program, const EngineOptions& options);

// Reports the hazards of a group whose launches have all finished and been closed.
void TakeSecondLook(Machine& machine, const LaunchGroup& group);

}  // namespace pallas_sim
