#pragma once

#include <span>

#include "absl/functional/function_ref.h"
#include "programs/schedule/charges.h"
#include "programs/schedule/task_builder.h"

namespace pallas_sim::schedule {

// Schedules the code, and gives the cycles of one of the rounds.
using CyclesPerRound = absl::FunctionRef<double(const FunctionFacts&, Rounds)>;

// Schedules code that has been charged again, as it would be after each edit that the advice knows,
// and notes what that saves. `rounds` are those that it has now, and `most_rounds` can have.
void NoteSavings(const StraightCode& code, std::span<const int> steps,
                 const FunctionFacts& function, Rounds rounds, int most_rounds,
                 CyclesPerRound schedule);

}  // namespace pallas_sim::schedule
