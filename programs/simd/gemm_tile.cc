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
constexpr int kTileVectors = (HWY_TARGET & (HWY_AVX3 | PALLAS_SIM_NEON_TARGETS)) != 0 ? 4 : 2;
constexpr int64_t kLanes = hn::MaxLanes(Floats());
constexpr int64_t kWidth = kTileVectors * kLanes;

// A sum of quads is an i32 already. Any other is an f32.
template <int kPacked>
HWY_INLINE void AddAndStore(Vector sum, bool integer, const float* addend, float* output) {
  const Floats floats;
  const hn::RebindToSigned<Floats> integers;
  const Vector before = addend == nullptr ? hn::Zero(floats) : hn::LoadU(floats, addend);
  const auto whole = kPacked == 4 ? hn::BitCast(integers, sum) : hn::NearestInt(sum);
  const Vector after = integer ? hn::BitCast(floats, hn::Add(hn::BitCast(integers, before), whole))
                               : hn::Add(before, sum);
  hn::StoreU(after, floats, output);
}

template <int kPacked>
HWY_INLINE Vector AddProducts(Vector left, Vector right, Vector sum) {
#if HWY_TARGET == HWY_AVX3
  // Highway has these two only in versions newer than Debian's.
  if constexpr (kPacked == 2) {
    asm("vdpbf16ps %2, %1, %0" : "+v"(sum.raw) : "v"(left.raw), "v"(right.raw));
    return sum;
  } else if constexpr (kPacked == 4) {
    asm("vpdpbusd %2, %1, %0" : "+v"(sum.raw) : "v"(left.raw), "v"(right.raw));
    return sum;
  }
#endif
  return hn::MulAdd(left, right, sum);
}

// A product with the value from which each column's sums start.
struct StartedProduct : PanelProduct {
  HWY_ALIGN float starts[kWidth];  // NOLINT(*-avoid-c-arrays)
};

// The sums of quads start from minus what the left operand's offset will add to them.
[[maybe_unused]] void CancelQuadOffset(StartedProduct& product) {
  const Floats floats;
  const hn::RebindToSigned<Floats> integers;
  const auto offsets = hn::Set(hn::RebindToUnsigned<Floats>(), kQuadOffset * 0x01010101U);
  Vector added[kTileVectors] = {};  // NOLINT(*-avoid-c-arrays)
  for (int64_t k = 0; k < product.depth; ++k) {
#pragma GCC unroll 4
    for (int v = 0; v < kTileVectors; ++v) {
      const Vector right = hn::Load(floats, product.panel + k * kWidth + v * kLanes);
      added[v] = AddProducts<4>(hn::BitCast(floats, offsets), right, added[v]);
    }
  }
  for (int v = 0; v < kTileVectors; ++v) {
    const auto start = hn::Neg(hn::BitCast(integers, added[v]));
    hn::Store(hn::BitCast(floats, start), floats, product.starts + v * kLanes);
  }
}

template <int kRows, int kPacked>
HWY_NOINLINE void MultiplyRun(const StartedProduct& product, const float* lhs, const float* panel,
                              int64_t lanes, const float* addend, float* output, int64_t stride) {
  const Floats floats;
  Vector sums[kRows][kTileVectors];  // NOLINT(*-avoid-c-arrays)
#pragma GCC unroll 8
  for (int r = 0; r < kRows; ++r) {
#pragma GCC unroll 4
    for (int v = 0; v < kTileVectors; ++v) {
      sums[r][v] = kPacked == 4 ? hn::Load(floats, product.starts + v * kLanes) : hn::Zero(floats);
      __builtin_prefetch(output + r * stride + v * kLanes, 1);
    }
  }
  const int64_t lhs_stride = product.lhs_stride;
  const int64_t flip = kPacked == 1 && product.second_first ? 1 : 0;
  for (int64_t step = 0; step < lanes; ++step) {
    const int64_t k = step ^ flip;
#pragma GCC unroll 8
    for (int r = 0; r < kRows; ++r) {
      const Vector left = hn::Set(floats, LoadAt<float>(BytesOf(lhs + k), r * lhs_stride));
#pragma GCC unroll 4
      for (int v = 0; v < kTileVectors; ++v) {
        const Vector right = hn::Load(floats, panel + k * kWidth + v * kLanes);
        sums[r][v] = AddProducts<kPacked>(left, right, sums[r][v]);
      }
    }
  }
  const bool integer = product.integer;
#pragma GCC unroll 8
  for (int r = 0; r < kRows; ++r) {
#pragma GCC unroll 4
    for (int v = 0; v < kTileVectors; ++v) {
      const int64_t at = r * stride + v * kLanes;
      AddAndStore<kPacked>(sums[r][v], integer, addend == nullptr ? nullptr : addend + at,
                           output + at);
    }
  }
}

// Each run of products is summed from zero and then added to the total, as an MXU of this size
// does. So many products of 8-bit integers also sum to less than 2^24, which makes them exact in
// f32.
template <int kRows, int kPacked>
HWY_INLINE void MultiplyTile(const StartedProduct& product, const float* lhs, const float* addend,
                             float* output, int64_t stride) {
  constexpr int64_t kRunLanes = kPacked == 2 ? 64 : 128;
  for (int64_t k = 0; k < product.depth; k += kRunLanes, addend = output) {
    MultiplyRun<kRows, kPacked>(product, lhs + k, product.panel + k * kWidth,
                                std::min(kRunLanes, product.depth - k), addend, output, stride);
  }
}

template <int kRows, int kPacked>
void MultiplyRows(const StartedProduct& product, int64_t row) {
  const float* lhs = product.lhs + row * product.lhs_stride;
  const int64_t stride = product.output_stride;
  const auto* addend = reinterpret_cast<const float*>(product.addend);
  if (addend != nullptr) addend += row * stride;
  float* output = reinterpret_cast<float*>(product.output) + row * stride;
  if (product.columns == kWidth) {
    MultiplyTile<kRows, kPacked>(product, lhs, addend, output, stride);
    return;
  }
  HWY_ALIGN float padded[kRows * kWidth] = {};  // NOLINT(*-avoid-c-arrays)
  const size_t row_bytes = product.columns * sizeof(float);
  for (int r = 0; r < kRows && addend != nullptr; ++r) {
    std::memcpy(padded + r * kWidth, addend + r * stride, row_bytes);
  }
  MultiplyTile<kRows, kPacked>(product, lhs, padded, padded, kWidth);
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

template <int kPacked>
void MultiplyAllRows(const StartedProduct& product) {
  const int64_t ahead_each = product.ahead.rows * kTileRows / product.rows + 1;
  for (int64_t row = 0, fetched = 0; row < product.rows; fetched += ahead_each) {
    Prefetch(product.ahead, fetched, fetched + ahead_each);
    const int64_t left = product.rows - row;
    // A tile of two rows has too few sums to keep the host's multipliers busy.
    if (left >= kTileRows && left != 8) {
      MultiplyRows<kTileRows, kPacked>(product, row);
      row += kTileRows;
    } else if (left >= 4) {
      MultiplyRows<4, kPacked>(product, row);
      row += 4;
    } else {
      MultiplyRows<1, kPacked>(product, row++);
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

bool MultipliesQuads() {
#if HWY_TARGET == HWY_AVX3
  return __builtin_cpu_supports("avx512vnni");
#else
  return false;
#endif
}

void MultiplyPanel(const PanelProduct& panel_product) {
  StartedProduct product = {panel_product};
  if constexpr (HWY_TARGET == HWY_AVX3) {
    if (product.elements_per_lane == 2) return MultiplyAllRows<2>(product);
    if (product.elements_per_lane == 4) {
      CancelQuadOffset(product);
      return MultiplyAllRows<4>(product);
    }
  }
  MultiplyAllRows<1>(product);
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

void QuadRows(const std::byte* rows, int64_t stride, int64_t depth, int64_t columns, float* panel) {
  const hn::RebindToUnsigned<Floats> words;
  const hn::Rebind<uint8_t, Floats> bytes;
  const auto load = [&](int64_t row, int64_t c) HWY_ATTR {
    const auto* from = reinterpret_cast<const uint8_t*>(rows + row * stride) + c;
    return hn::PromoteTo(words, hn::LoadU(bytes, from));
  };
  for (int64_t k = 0; k < depth; ++k, rows += 4 * stride, panel += kWidth) {
    int64_t c = 0;
    for (; c + kLanes <= columns; c += kLanes) {
      const auto low = hn::Or(load(0, c), hn::ShiftLeft<8>(load(1, c)));
      const auto high = hn::Or(hn::ShiftLeft<16>(load(2, c)), hn::ShiftLeft<24>(load(3, c)));
      hn::Store(hn::BitCast(Floats(), hn::Or(low, high)), Floats(), panel + c);
    }
    for (; c < columns; ++c) {
      for (int row = 0; row < 4; ++row) BytesOf(panel + c)[row] = rows[row * stride + c];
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
HWY_EXPORT(MultipliesQuads);
HWY_EXPORT(PairRows);
HWY_EXPORT(QuadRows);

int64_t PanelWidth() { return HWY_DYNAMIC_DISPATCH(PanelWidth)(); }
void MultiplyPanel(const PanelProduct& product) { HWY_DYNAMIC_DISPATCH(MultiplyPanel)(product); }
bool MultipliesPairs() { return HWY_DYNAMIC_DISPATCH(MultipliesPairs)(); }
bool MultipliesQuads() { return HWY_DYNAMIC_DISPATCH(MultipliesQuads)(); }

void QuadRows(const std::byte* rows, int64_t stride, int64_t depth, int64_t columns, float* panel) {
  HWY_DYNAMIC_DISPATCH(QuadRows)(rows, stride, depth, columns, panel);
}

void PairRows(const std::byte* rows, int64_t stride, int64_t depth, int64_t columns, float* panel) {
  HWY_DYNAMIC_DISPATCH(PairRows)(rows, stride, depth, columns, panel);
}

}  // namespace pallas_sim::simd
#endif
