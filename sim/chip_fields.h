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
  // A file may leave it out, and then it keeps the value that Chip gives it.
  bool is_optional = false;
};

std::vector<ChipField> FieldsOf(Chip& chip);
// Whether a file may have the key though no figure depends on it.
bool IsRetiredChipKey(std::string_view key);

}  // namespace pallas_sim
