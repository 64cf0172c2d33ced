#include "programs/simd/gemm_tile.h"

#include <cstring>

#include "programs/simd/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "programs/simd/gemm_tile.cc"
#include "hwy/foreach_target.h"
#include "hwy/highway.h"

HWY_BEFORE_NAMESPACE();
namespace pallas_sim::simd::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;
using Floats = hn::ScalableTag<float>;
using Vector = hn::Vec<Floats>;

// A tile's sums stay in the host's registers, of which AVX-512 and NEON have 32 and AVX2 has 16.
constexpr int kTileRows = 6;
constexpr int kTileVectors = HWY_TARGET == HWY_AVX3 || HWY_TARGET == HWY_NEON ? 4 : 2;
constexpr int64_t kLanes = hn::MaxLanes(Floats());
constexpr int64_t kWidth = kTileVectors * kLanes;

HWY_INLINE void AddAndStore(Vector sum, bool integer, const float* addend, float* output) {
  const Floats floats;
  const hn::RebindToSigned<Floats> integers;
  const Vector before = addend == nullptr ? hn::Zero(floats) : hn::LoadU(floats, addend);
  const Vector after =
      integer ? hn::BitCast(floats, hn::Add(hn::BitCast(integers, before), hn::NearestInt(sum)))
              : hn::Add(before, sum);
  hn::StoreU(after, floats, output);
}

template <int kRows>
HWY_NOINLINE void MultiplyTile(const PanelProduct& product, const float* lhs, const float* addend,
                               float* output, int64_t stride) {
  const Floats floats;
  Vector sums[kRows][kTileVectors];  // NOLINT(*-avoid-c-arrays)
#pragma GCC unroll 8
  for (int r = 0; r < kRows; ++r) {
#pragma GCC unroll 4
    for (int v = 0; v < kTileVectors; ++v) {
      sums[r][v] = hn::Zero(floats);
      __builtin_prefetch(output + r * stride + v * kLanes, 1);
    }
  }
  const int64_t lhs_stride = product.lhs_stride;
  const float* panel = product.panel;
  for (const float* end = lhs + product.depth; lhs != end; ++lhs, panel += kWidth) {
#pragma GCC unroll 8
    for (int r = 0; r < kRows; ++r) {
      const Vector left = hn::Set(floats, lhs[r * lhs_stride]);
#pragma GCC unroll 4
      for (int v = 0; v < kTileVectors; ++v) {
        sums[r][v] = hn::MulAdd(left, hn::Load(floats, panel + v * kLanes), sums[r][v]);
      }
    }
  }
  const bool integer = product.integer;
#pragma GCC unroll 8
  for (int r = 0; r < kRows; ++r) {
#pragma GCC unroll 4
    for (int v = 0; v < kTileVectors; ++v) {
      const int64_t at = r * stride + v * kLanes;
      AddAndStore(sums[r][v], integer, addend == nullptr ? nullptr : addend + at, output + at);
    }
  }
}

template <int kRows>
void MultiplyRows(const PanelProduct& product, int64_t row) {
  const float* lhs = product.lhs + row * product.lhs_stride;
  const int64_t stride = product.output_stride;
  const auto* addend = reinterpret_cast<const float*>(product.addend);
  if (addend != nullptr) addend += row * stride;
  float* output = reinterpret_cast<float*>(product.output) + row * stride;
  if (product.columns == kWidth) {
    MultiplyTile<kRows>(product, lhs, addend, output, stride);
    return;
  }
  HWY_ALIGN float padded[kRows * kWidth] = {};  // NOLINT(*-avoid-c-arrays)
  const size_t row_bytes = product.columns * sizeof(float);
  for (int r = 0; r < kRows && addend != nullptr; ++r) {
    std::memcpy(padded + r * kWidth, addend + r * stride, row_bytes);
  }
  MultiplyTile<kRows>(product, lhs, padded, padded, kWidth);
  for (int r = 0; r < kRows; ++r) std::memcpy(output + r * stride, padded + r * kWidth, row_bytes);
}

}  // namespace

int64_t PanelWidth() { return kWidth; }

void MultiplyPanel(const PanelProduct& product) {
  int64_t row = 0;
  for (; row + kTileRows <= product.rows; row += kTileRows) MultiplyRows<kTileRows>(product, row);
  for (; row + 2 <= product.rows; row += 2) MultiplyRows<2>(product, row);
  if (row < product.rows) MultiplyRows<1>(product, row);
}

}  // namespace pallas_sim::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace pallas_sim::simd {

HWY_EXPORT(PanelWidth);
HWY_EXPORT(MultiplyPanel);

int64_t PanelWidth() { return HWY_DYNAMIC_DISPATCH(PanelWidth)(); }
void MultiplyPanel(const PanelProduct& product) { HWY_DYNAMIC_DISPATCH(MultiplyPanel)(product); }

}  // namespace pallas_sim::simd
#endif
