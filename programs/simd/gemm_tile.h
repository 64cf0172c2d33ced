#pragma once

#include <cstddef>
#include <cstdint>

namespace pallas_sim::simd {

// output = addend + lhs * panel, for one panel of the right operand. Strides are in elements.
struct PanelProduct {
  int64_t rows = 0;
  int64_t depth = 0;
  // At most PanelWidth().
  int64_t columns = 0;
  const float* lhs = nullptr;
  int64_t lhs_stride = 0;
  // `depth` rows of PanelWidth() each, aligned.
  const float* panel = nullptr;
  // Null for zeros. It may be the output itself, and has the same stride.
  const std::byte* addend = nullptr;
  std::byte* output = nullptr;
  int64_t output_stride = 0;
  // The addend and the output are i32; every sum is a whole number that f32 holds exactly.
  bool integer = false;
};

int64_t PanelWidth();
void MultiplyPanel(const PanelProduct& product);

}  // namespace pallas_sim::simd
