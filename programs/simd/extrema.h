#pragma once

#include <cmath>

#include "programs/simd/float_format.h"

namespace pallas_sim::simd {

// IEEE 754-2019's minimum and maximum: NaN wins, and -0 is less than +0.
inline float Minimum(float x, float y) {
  // The two orders of comparison differ only for zeros and NaN, whose bits the OR keeps.
  return FloatOfBits(BitsOfFloat(x < y ? x : y) | BitsOfFloat(y < x ? y : x));
}

inline float Maximum(float x, float y) { return -Minimum(-x, -y); }

// These two ignore a NaN.
inline float MinimumNumber(float x, float y) {
  return Minimum(std::isnan(x) ? y : x, std::isnan(y) ? x : y);
}

inline float MaximumNumber(float x, float y) { return -MinimumNumber(-x, -y); }

}  // namespace pallas_sim::simd
