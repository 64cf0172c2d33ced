#pragma once

#include <array>
#include <compare>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "sim/chip.h"

namespace pallas_sim {

using Coords = std::array<int, 3>;

// One direction of the cable between two neighbouring chips.
struct Link {
  int from_chip = 0;
  int to_chip = 0;
  int axis = 0;
  // Towards higher coordinates, or around from the last to the first.
  bool forward = true;

  auto operator<=>(const Link&) const = default;
};

// The shape of a slice. Chips are numbered with x fastest, and a chip's devices are adjacent.
class Topology {
 public:
  // `shape` is in chips, such as "4x4x8", or empty for the usual shape of so many devices.
  // `devices` may be 0 when a shape is given. An error lists the nearest valid choices.
  static absl::StatusOr<Topology> Create(const Chip& chip, int devices, std::string_view shape);

  int device_count() const { return device_count_; }
  const Coords& shape() const { return shape_; }
  bool Wraps(int axis) const { return wraps_[axis]; }
  int ChipOf(int device) const { return device / devices_per_chip_; }
  int CoreOnChip(int device) const { return device % devices_per_chip_; }
  Coords CoordsOf(int chip) const;
  // Along x, then y, then z, each the shorter way round. Empty within a chip.
  std::vector<Link> Route(int from_device, int to_device) const;
  // "4x4x8", as Create takes it.
  std::string ToString() const;

 private:
  Coords shape_ = {1, 1, 1};
  std::array<bool, 3> wraps_ = {};
  int axes_ = 2;
  int device_count_ = 1;
  int devices_per_chip_ = 1;
};

}  // namespace pallas_sim
