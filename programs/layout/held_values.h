#pragma once

#include <vector>

#include "programs/layout/register_code.h"

namespace pallas_sim::layout {

// A result that has to be kept whole. Any other flows to its readers a register at a time, or is
// loaded again from where it came.
struct HeldValue {
  // The step that makes it, and the last one that reads it.
  int step;
  int last_reader;
};

// In the order of their steps.
std::vector<HeldValue> FindHeldValues(const RegisterCode& code);

// The steps whose results are held when the most registers are.
std::vector<const Step*> HeldAtPeak(const RegisterCode& code);

}  // namespace pallas_sim::layout
