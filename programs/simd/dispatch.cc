#include "programs/simd/dispatch.h"

#include "hwy/targets.h"

namespace pallas_sim::simd {

HostLevel BestHostLevel() {
  static const int64_t targets = hwy::SupportedTargets();
  if ((targets & HWY_AVX3) != 0) return HostLevel::kAvx512;
  if ((targets & HWY_AVX2) != 0) return HostLevel::kAvx2;
  return HostLevel::kBaseline;
}

}  // namespace pallas_sim::simd
