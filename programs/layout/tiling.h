#pragma once

#include <cstdint>

#include "programs/ir/ir.h"
#include "programs/layout/layout.h"

namespace pallas_sim::layout {

// How the array behind a ref lies in VMEM.
struct Tiling {
  // A tile is this many rows of lanes. For an array of one dimension they follow each other.
  int64_t rows = 1;
  // The array is one tile wide, so each row follows the one before.
  bool has_plain_rows = false;
};

Tiling TilingOf(const ir::Value& ref, const Target& target);

}  // namespace pallas_sim::layout
