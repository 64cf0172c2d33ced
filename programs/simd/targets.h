#pragma once

// Highway's NEON needs AES, which some Arm hosts lack. From 1.0.4 on, the next bit is for those.
#define PALLAS_SIM_NEON_TARGETS (HWY_NEON | HWY_NEON << 1)

// Comes before Highway's headers. Each further target would lengthen the build for few hosts.
#define HWY_DISABLED_TARGETS \
  (~(HWY_AVX3 | HWY_AVX2 | PALLAS_SIM_NEON_TARGETS | HWY_EMU128 | HWY_SCALAR))
