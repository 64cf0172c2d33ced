#pragma once

#include <cstdint>

#include "absl/container/inlined_vector.h"
#include "memory/view.h"

namespace pallas_sim {

// A view's addresses as the fewest nested loops around one contiguous run. All in bits.
struct LoopNest {
  struct Loop {
    int64_t count = 0;
    int64_t stride = 0;
  };

  explicit LoopNest(const View& view) : run(BitsOf(view.type) / view.parts), offset(view.offset) {
    AddOuter(view.parts, view.part_stride);
    for (int d = view.rank(); d-- > 0;) AddOuter(view.dims[d].size, view.dims[d].stride);
  }

  // Where the view's bit number `position` is.
  int64_t AddressOf(int64_t position) const {
    int64_t address = offset + position % run;
    int64_t rest = position / run;
    for (const Loop& loop : loops) {
      address += rest % loop.count * loop.stride;
      rest /= loop.count;
    }
    return address;
  }

  // Zero for an empty view.
  int64_t run;
  int64_t offset;
  // Innermost first.
  absl::InlinedVector<Loop, 6> loops;

 private:
  void AddOuter(int64_t count, int64_t stride) {
    if (count == 1) return;
    if (count == 0) {
      run = 0;
    } else if (loops.empty() && stride == run) {
      run *= count;
    } else if (!loops.empty() && stride == loops.back().count * loops.back().stride) {
      loops.back().count *= count;
    } else {
      loops.push_back({count, stride});
    }
  }
};

}  // namespace pallas_sim
