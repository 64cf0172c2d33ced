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

// After a pipeline's write-back at `copy`: if that moved undefined data, the line to show is the
// store that put it in the block. Returns whether it did.
inline bool KeepLineOfStore(const Buffer& block, Buffer& array, const Site* copy) {
  if (array.undefined == nullptr || array.undefined->tainted_at != copy ||
      block.undefined == nullptr || block.undefined->tainted.empty()) {
    return false;
  }
  array.undefined->tainted_at = block.undefined->tainted_at;
  return true;
}

}  // namespace pallas_sim
