#include "programs/ops/compute/host_values.h"

#include <algorithm>
#include <array>

#include "absl/strings/str_format.h"
#include "programs/simd/float_format.h"
#include "programs/simd/tiled_map.h"

namespace pallas_sim {

void AddElements(ElementType type, std::byte* accumulator, const std::byte* addend, int64_t count) {
  using simd::TiledMap;
  const simd::Reading reading = simd::NaturalReadingOf(type);
  const simd::Kernel add = IsFloat(type)
                               ? simd::Kernel::Map([](float x, float y) { return x + y; })
                               : simd::Kernel::Map([](uint32_t x, uint32_t y) { return x + y; });
  const TiledMap::Port input = TiledMap::Input(type, reading);
  const TiledMap map(std::array{input, input}, add, TiledMap::Output(type, reading));

  constexpr int64_t kChunk = 1024;
  std::array<std::byte, kChunk * simd::kLaneBytes> sums;  // NOLINT(*-member-init)
  for (int64_t at = 0; at < count; at += kChunk) {
    const int64_t size = std::min(kChunk, count - at);
    map.Run({accumulator + at * input.bytes, addend + at * input.bytes}, sums.data(), 0, size);
    std::memcpy(accumulator + at * input.bytes, sums.data(), size * input.bytes);
  }
}

double ElementAsDouble(ElementType type, const std::byte* element) {
  const uint32_t lane =
      simd::Widen(type, simd::NaturalReadingOf(type), simd::BitsAt(element, ValueBytesOf(type), 0));
  if (IsFloat(type)) return simd::FloatOfBits(lane);
  return static_cast<int32_t>(lane);
}

std::string ElementAsText(ElementType type, const std::byte* element) {
  const double value = ElementAsDouble(type, element);
  return IsInteger(type) ? absl::StrFormat("%.0f", value) : absl::StrFormat("%.7g", value);
}

}  // namespace pallas_sim
