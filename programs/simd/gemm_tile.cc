#include "programs/simd/gemm_tile.h"

#include <algorithm>
#include <cstring>

#include "programs/simd/elements.h"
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

template <bool kPairs>
HWY_INLINE Vector AddProducts(Vector left, Vector right, Vector sum) {
#if HWY_TARGET == HWY_AVX3
  if constexpr (kPairs) {
    // Highway has it only in versions newer than Debian's.
    asm("vdpbf16ps %2, %1, %0" : "+v"(sum.raw) : "v"(left.raw), "v"(right.raw));
    return sum;
  }
#endif
  return hn::MulAdd(left, right, sum);
}

template <int kRows, bool kPairs>
HWY_NOINLINE void MultiplyRun(const PanelProduct& product, const float* lhs, const float* panel,
                              int64_t lanes, const float* addend, float* output, int64_t stride) {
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
  const int64_t flip = !kPairs && product.second_first ? 1 : 0;
  for (int64_t step = 0; step < lanes; ++step) {
    const int64_t k = step ^ flip;
#pragma GCC unroll 8
    for (int r = 0; r < kRows; ++r) {
      const Vector left = hn::Set(floats, LoadAt<float>(BytesOf(lhs + k), r * lhs_stride));
#pragma GCC unroll 4
      for (int v = 0; v < kTileVectors; ++v) {
        const Vector right = hn::Load(floats, panel + k * kWidth + v * kLanes);
        sums[r][v] = AddProducts<kPairs>(left, right, sums[r][v]);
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

// Each run of products is summed from zero and then added to the total, as an MXU of this size
// does. So many products of 8-bit integers also sum to less than 2^24, which makes them exact in
// f32.
template <int kRows, bool kPairs>
HWY_INLINE void MultiplyTile(const PanelProduct& product, const float* lhs, const float* addend,
                             float* output, int64_t stride) {
  constexpr int64_t kRunLanes = kPairs ? 64 : 128;
  for (int64_t k = 0; k < product.depth; k += kRunLanes, addend = output) {
    MultiplyRun<kRows, kPairs>(product, lhs + k, product.panel + k * kWidth,
                               std::min(kRunLanes, product.depth - k), addend, output, stride);
  }
}

template <int kRows, bool kPairs>
void MultiplyRows(const PanelProduct& product, int64_t row) {
  const float* lhs = product.lhs + row * product.lhs_stride;
  const int64_t stride = product.output_stride;
  const auto* addend = reinterpret_cast<const float*>(product.addend);
  if (addend != nullptr) addend += row * stride;
  float* output = reinterpret_cast<float*>(product.output) + row * stride;
  if (product.columns == kWidth) {
    MultiplyTile<kRows, kPairs>(product, lhs, addend, output, stride);
    return;
  }
  HWY_ALIGN float padded[kRows * kWidth] = {};  // NOLINT(*-avoid-c-arrays)
  const size_t row_bytes = product.columns * sizeof(float);
  for (int r = 0; r < kRows && addend != nullptr; ++r) {
    std::memcpy(padded + r * kWidth, addend + r * stride, row_bytes);
  }
  MultiplyTile<kRows, kPairs>(product, lhs, padded, padded, kWidth);
  for (int r = 0; r < kRows; ++r) std::memcpy(output + r * stride, padded + r * kWidth, row_bytes);
}

HWY_INLINE void Prefetch(const MatrixPart& part, int64_t first_row, int64_t end_row) {
  constexpr int64_t kLine = 64;
  for (int64_t row = first_row; row < std::min(end_row, part.rows); ++row) {
    for (int64_t at = 0; at < part.row_bytes; at += kLine) {
      __builtin_prefetch(part.data + row * part.stride + at, 0, 2);
      // GCC takes a loop of prefetches for one without effect, and drops it.
      asm volatile("");
    }
  }
}

template <bool kPairs>
void MultiplyAllRows(const PanelProduct& product) {
  const int64_t ahead_each = product.ahead.rows * kTileRows / product.rows + 1;
  for (int64_t row = 0, fetched = 0; row < product.rows; fetched += ahead_each) {
    Prefetch(product.ahead, fetched, fetched + ahead_each);
    const int64_t left = product.rows - row;
    // A tile of two rows has too few sums to keep the host's multipliers busy.
    if (left >= kTileRows && left != 8) {
      MultiplyRows<kTileRows, kPairs>(product, row);
      row += kTileRows;
    } else if (left >= 4) {
      MultiplyRows<4, kPairs>(product, row);
      row += 4;
    } else {
      MultiplyRows<1, kPairs>(product, row++);
    }
  }
}

}  // namespace

int64_t PanelWidth() { return kWidth; }

bool MultipliesPairs() {
#if HWY_TARGET == HWY_AVX3
  return __builtin_cpu_supports("avx512bf16");
#else
  return false;
#endif
}

void MultiplyPanel(const PanelProduct& product) {
  if (product.pairs) return MultiplyAllRows<HWY_TARGET == HWY_AVX3>(product);
  MultiplyAllRows<false>(product);
}

void PairRows(const std::byte* rows, int64_t stride, int64_t depth, int64_t columns, float* panel) {
  const hn::RebindToUnsigned<Floats> words;
  const hn::Rebind<uint16_t, Floats> halves;
  const auto load = [&](const std::byte* row, int64_t c) HWY_ATTR {
    return hn::PromoteTo(words, hn::LoadU(halves, reinterpret_cast<const uint16_t*>(row) + c));
  };
  for (int64_t k = 0; k < depth; ++k, rows += 2 * stride, panel += kWidth) {
    int64_t c = 0;
    for (; c + kLanes <= columns; c += kLanes) {
      const auto pairs = hn::Or(load(rows, c), hn::ShiftLeft<16>(load(rows + stride, c)));
      hn::Store(hn::BitCast(Floats(), pairs), Floats(), panel + c);
    }
    for (; c < columns; ++c) {
      StoreAt(BytesOf(panel), c, BitsAt(rows, 2, c) | BitsAt(rows + stride, 2, c) << 16);
    }
  }
}

}  // namespace pallas_sim::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace pallas_sim::simd {

HWY_EXPORT(PanelWidth);
HWY_EXPORT(MultipliesPairs);
HWY_EXPORT(MultiplyPanel);
HWY_EXPORT(PairRows);

int64_t PanelWidth() { return HWY_DYNAMIC_DISPATCH(PanelWidth)(); }
void MultiplyPanel(const PanelProduct& product) { HWY_DYNAMIC_DISPATCH(MultiplyPanel)(product); }
bool MultipliesPairs() { return HWY_DYNAMIC_DISPATCH(MultipliesPairs)(); }

void PairRows(const std::byte* rows, int64_t stride, int64_t depth, int64_t columns, float* panel) {
  HWY_DYNAMIC_DISPATCH(PairRows)(rows, stride, depth, columns, panel);
}

}  // namespace pallas_sim::simd
#endif
