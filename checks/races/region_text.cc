#include "checks/races/region_text.h"

#include "absl/strings/str_cat.h"
#include "memory/region.h"

namespace pallas_sim {

std::string RegionText(const Subject& buffer, const Box& box) {
  if (buffer.shape.empty() || box.run == 0) return buffer.name;
  Reach reach{{box.offset, box.end()}, box.run};
  for (int i = 0; i < box.depth; ++i) reach.bits *= box.loops[i].count;
  const Region region = Region::Of(buffer.shape, buffer.type, reach);
  return absl::StrCat(region.is_exact ? "" : "part of ", buffer.name, region.Indices());
}

}  // namespace pallas_sim
