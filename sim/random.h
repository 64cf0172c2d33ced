#pragma once

#include <cstdint>

namespace pallas_sim {

// The finalizer of SplitMix64. Unlike std::hash and Abseil's, it is the same in every process.
constexpr uint64_t Mix(uint64_t bits) {
  bits = (bits ^ (bits >> 30)) * 0xBF58476D1CE4E5B9;
  bits = (bits ^ (bits >> 27)) * 0x94D049BB133111EB;
  return bits ^ (bits >> 31);
}

constexpr uint64_t Mix(uint64_t first, uint64_t second) {
  return Mix(Mix(first) + 0x9E3779B97F4A7C15 + second);
}

}  // namespace pallas_sim
