#include "memory/region.h"

#include <algorithm>
#include <limits>

#include "absl/strings/str_cat.h"
#include "memory/hazard.h"
#include "memory/loop_nest.h"

namespace pallas_sim {

Reach Reach::Of(const Access& access) {
  Reach reach{{std::numeric_limits<int64_t>::max(), 0}};
  const auto add = [&](BitRange bounds, int64_t bits) {
    reach.bounds.begin = std::min(reach.bounds.begin, bounds.begin);
    reach.bounds.end = std::max(reach.bounds.end, bounds.end);
    reach.bits += bits;
  };
  for (const BitRange run : access.runs) add(run, run.end - run.begin);
  if (access.view != nullptr) {
    ForEachNest(*access.view, [&](const LoopNest& nest) { add(nest.FromBounds(), nest.bits()); });
  }
  return reach.bits > 0 ? reach : Reach();
}

Region Region::Of(const Shape& shape, ElementType type, const Reach& reach) {
  Region region{IndexOfElement(shape, reach.bounds.begin / BitsOf(type)),
                IndexOfElement(shape, (reach.bounds.end - 1) / BitsOf(type))};
  int64_t slice_bits = BitsOf(type);
  for (size_t d = 0; d < shape.size(); ++d) {
    slice_bits *= std::max<int64_t>(++region.end[d] - region.begin[d], 0);
  }
  region.is_exact = slice_bits == reach.bits;
  // Bits that are no slice can lie anywhere in the rows between their first and their last.
  bool widens = false;
  for (size_t d = 0; d < shape.size() && !region.is_exact; ++d) {
    if (widens) {
      region.begin[d] = 0;
      region.end[d] = shape[d];
    }
    widens = widens || region.end[d] != region.begin[d] + 1;
  }
  return region;
}

std::string Region::Indices() const {
  std::string text = "[";
  for (size_t d = 0; d < begin.size(); ++d) {
    absl::StrAppend(&text, d == 0 ? "" : ", ", begin[d]);
    if (end[d] != begin[d] + 1) absl::StrAppend(&text, ":", end[d]);
  }
  return text + "]";
}

}  // namespace pallas_sim
