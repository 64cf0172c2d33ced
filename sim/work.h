#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <vector>

#include "sim/site.h"
#include "sim/time.h"

namespace pallas_sim {

// The functional units of a core, which overlap within a block of code.
enum class Unit : uint8_t { kScalar, kVector, kTranscendental, kCrossLane, kLoad, kStore, kMatrix };
inline constexpr size_t kUnitCount = 7;

// What a line of a kernel does with vector registers.
struct RegisterUse {
  bool operator==(const RegisterUse&) const = default;

  // Its ops on one register each, and those of them that only change a value's layout.
  int64_t ops = 0;
  int64_t relayouts = 0;
  // The registers of its results that go through VMEM, since the core has too few.
  int64_t spills = 0;
};

inline constexpr std::array kUnrollFactors = {2, 4, 8};

// The cycles that a block of code would take less after an edit of one line. The advice tries them.
struct Savings {
  bool operator==(const Savings&) const = default;

  float no_relayouts = 0;
  // For the line of the loop whose body the block is, by kUnrollFactors.
  std::array<float, kUnrollFactors.size()> unrolled = {};
  // For any one line of a block outside loops: if one run did the work of two.
  float doubled = 0;
};

// What one straight-line block of code costs. It is worked out once, not per execution.
struct Work {
  struct Line {
    const Site* site = nullptr;
    Cycles cycles = 0;
    RegisterUse registers;
    Savings savings;
  };

  Cycles cycles = 0;
  // By Unit: for how many of those cycles all units of the kind would be full. At most `cycles`.
  std::array<double, kUnitCount> busy = {};
  // The part of `busy[kMatrix]` that the MXUs would need at their peak rate, without padding.
  double useful_matrix_cycles = 0;
  // The lines in the order of their first ops. The cycles that each is to blame for add up to
  // `cycles`.
  std::vector<Line> lines;
};

}  // namespace pallas_sim
