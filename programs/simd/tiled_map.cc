#include "programs/simd/tiled_map.h"

#include <algorithm>
#include <utility>

namespace pallas_sim::simd {
namespace {

constexpr int64_t kTileLanes = 1024;
using Tile = std::array<std::byte, kTileLanes * kLaneBytes>;
alignas(64) constexpr Tile kZeros = {};

}  // namespace

TiledMap::TiledMap(std::span<const Port> inputs, const Kernel& kernel, const Port& output)
    : input_count_(static_cast<int>(inputs.size())), kernel_(kernel), output_(output) {
  std::copy(inputs.begin(), inputs.end(), inputs_.begin());
  if (!kernel_) std::swap(kernel_, inputs_[0].conversion);
  if (!kernel_) std::swap(kernel_, output_.conversion);
  if (!kernel_) kernel_ = Kernel::Map([](uint32_t x) { return x; });
}

void TiledMap::Run(const Inputs& inputs, std::byte* output, int64_t begin, int64_t end) const {
  alignas(64) std::array<Tile, kMaxInputs + 1> tiles;  // NOLINT(*-member-init)
  for (int64_t at = begin; at < end; at += kTileLanes) {
    const int64_t count = std::min(kTileLanes, end - at);
    Inputs lanes = {};
    for (int i = 0; i < input_count_; ++i) {
      lanes[i] = inputs[i] == nullptr ? kZeros.data() : inputs[i] + at * inputs_[i].bytes;
      if (!inputs_[i].conversion) continue;
      inputs_[i].conversion({lanes[i]}, tiles[i].data(), count);
      lanes[i] = tiles[i].data();
    }
    std::byte* const results = output + at * output_.bytes;
    kernel_(lanes, output_.conversion ? tiles.back().data() : results, count);
    if (output_.conversion) output_.conversion({tiles.back().data()}, results, count);
  }
}

}  // namespace pallas_sim::simd
