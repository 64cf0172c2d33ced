#pragma once

#include "checks/races/race_pair.h"
#include "checks/schedule_results.h"
#include "runtime/schedules/repeater.h"

namespace pallas_sim::schedules {

// Looks for a schedule in which a race of the repeater's launches happens and does damage. With
// `page`, the witness has that schedule drawn. With `carried`, its first access may be a copy
// from an earlier launch.
Witness FindWitness(const Repeater& repeater, const RacePair& race, const RecorderOptions* page,
                    const CarriedCopies* carried = nullptr);

}  // namespace pallas_sim::schedules
