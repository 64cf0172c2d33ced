#pragma once

#include <algorithm>
#include <cstdint>

#include "memory/bit_set.h"
#include "memory/buffer.h"

namespace pallas_sim {

// Which parts of a buffer hold no defined value, by the byte, or by the element where that is less.
class Definedness {
 public:
  Definedness(const Buffer& buffer, bool unwritten)
      : granule(std::min(BitsOf(buffer.type), 8)),
        unwritten(buffer.bits() / granule, unwritten),
        tainted(buffer.bits() / granule, false) {}

  // In bits.
  int granule;
  // Nothing has been stored there. The host's bytes are arbitrary until someone reads them.
  BitSet unwritten;
  // What was stored there came from undefined data.
  BitSet tainted;
  // Of the latest such store: where its data came from, and its own line.
  uint32_t origin = 0;
  const Site* tainted_at = nullptr;
};

}  // namespace pallas_sim
