#pragma once

// Comes before Highway's headers. Each further target would lengthen the build for few hosts.
#define HWY_DISABLED_TARGETS (~(HWY_AVX3 | HWY_AVX2 | HWY_NEON | HWY_EMU128 | HWY_SCALAR))
