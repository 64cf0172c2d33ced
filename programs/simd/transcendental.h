#pragma once

#include <cstdint>

#include "programs/simd/kernel.h"

namespace pallas_sim::simd {

enum class Transcendental : uint8_t {
  kExp,
  kExp2,
  kExpm1,
  kLog,
  kLog2,
  kLog1p,
  kTanh,
  kLogistic,
  kErf,
  // With the bits of later releases of XLA.
  kRevisedExp,
  kRevisedLog,
  kRevisedLog1p,
  kRevisedLogistic,
};

// On f32 lanes, for every input, within a few units in the last place.
Kernel KernelOf(Transcendental function);

}  // namespace pallas_sim::simd
