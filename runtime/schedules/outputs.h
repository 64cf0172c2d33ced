#pragma once

#include <cstddef>
#include <span>
#include <string>
#include <vector>

#include "checks/schedule_results.h"
#include "programs/launch/device_launch.h"

namespace pallas_sim::schedules {

// One result of a launch, as a run has left it.
struct Output {
  std::string name;
  int device = 0;
  ElementType type = ElementType::kI32;
  Shape shape;
  std::vector<std::byte> bytes;
  // The bits that are undefined. Empty if there are none.
  std::vector<std::byte> undefined;
};

void AppendOutputs(DeviceLaunch& launch, std::vector<Output>& outputs);

// The outputs that differ between two runs of the same launches. An element that is undefined in
// just one of them differs, whatever its bits.
std::vector<Witness::Change> Changes(std::span<const Output> plain, std::span<const Output> other);

// "3 of 8 elements of `o_ref` change, ...". There must be at least one change.
std::string Describe(std::span<const Witness::Change> changes, bool names_devices);

}  // namespace pallas_sim::schedules
