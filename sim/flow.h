#pragma once

#include <cstdint>
#include <span>
#include <string_view>

namespace pallas_sim {

// How data goes through a core's registers, a whole value at a time. Arithmetic is left out: a
// *cell* is a value that a load makes, or that a loop or a branch hands on, and every other value
// is known by the cells that it is computed from. Cells are numbered from 0 within a kernel.
struct Flow {
  enum class Kind : uint8_t {
    // `cell` holds what the core has just read.
    kLoad,
    // What the core has just written comes from `sources`.
    kStore,
    // `cell` now comes from `sources`.
    kMove,
    // The loop that counts in `cell` begins its iteration `index`, or ends.
    kIteration,
    kLoopEnd,
  };

  Kind kind = Kind::kMove;
  int cell = 0;
  std::span<const int> sources;
  int32_t index = 0;
};

// The label of the values that an `emit_pipeline` can be made to trace, at no cost: its number of
// dimensions, and then the index of its step in each.
inline constexpr std::string_view kPipelineStepLabel = "pallas_sim.pipeline_step";

}  // namespace pallas_sim
