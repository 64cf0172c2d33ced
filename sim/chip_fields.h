#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "sim/chip.h"

namespace pallas_sim {

// One key of a chip file, and where its value goes.
struct ChipField {
  // "tensor_core.mxus".
  std::string_view key;
  std::variant<int*, int64_t*, double*, bool*, std::string*> target;
  // What a number may be. The bounds keep every time and size well within 64 bits.
  double least = 0;
  double most = 0;
};

std::vector<ChipField> FieldsOf(Chip& chip);

}  // namespace pallas_sim
