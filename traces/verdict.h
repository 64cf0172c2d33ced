#pragma once

#include <string_view>

#include "sim/chip.h"
#include "traces/analysis.h"

namespace pallas_sim::traces {

// Fractions of the device's peak, over the whole launch.
struct Utilization {
  double mxu = 0;
  // With the padding that it is fed.
  double mxu_busy = 0;
  double vector = 0;
  double sparse_core_vector = 0;
  double hbm = 0;
  // The busiest one.
  double links = 0;
};

// What keeps a launch from being faster.
struct Bound {
  // For scripts: "hbm".
  std::string_view name;
  // For people: "HBM bandwidth".
  std::string_view words;
  std::string_view advice;
};

Utilization UtilizationOf(const LaunchSummary& launch, const Chip& chip);
Bound BoundOf(const Analysis& analysis, const Utilization& use);

}  // namespace pallas_sim::traces
