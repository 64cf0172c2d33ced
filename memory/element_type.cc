#include "memory/element_type.h"

#include <algorithm>
#include <array>

namespace pallas_sim {
namespace {

constexpr auto kNames = std::to_array<std::string_view>({"i1",
                                                         "i2",
                                                         "i4",
                                                         "i8",
                                                         "i16",
                                                         "i32",
                                                         "f4E2M1FN",
                                                         "f8E3M4",
                                                         "f8E4M3",
                                                         "f8E4M3FN",
                                                         "f8E4M3FNUZ",
                                                         "f8E4M3B11FNUZ",
                                                         "f8E5M2",
                                                         "f8E5M2FNUZ",
                                                         "f8E5M3FNU",
                                                         "f8E8M0FNU",
                                                         "bf16",
                                                         "f16",
                                                         "f32",
                                                         "!tpu.semaphore",
                                                         "!tpu.dma_semaphore"});

}  // namespace

std::string_view NameOf(ElementType type) { return kNames.at(static_cast<size_t>(type)); }

std::optional<ElementType> ElementTypeNamed(std::string_view name) {
  const auto* found = std::find(kNames.begin(), kNames.end(), name);
  if (found == kNames.end()) return std::nullopt;
  return static_cast<ElementType>(found - kNames.begin());
}

}  // namespace pallas_sim
