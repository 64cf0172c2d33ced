#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "runtime/session.h"

namespace pallas_sim {

// One launch of a kernel that is written as Mosaic IR, with the bytes of its arrays.
struct TextKernel {
  struct Array {
    ElementType type;
    Shape shape;
    std::string bytes;
  };

  // All that a run of the kernel shows.
  struct Outcome {
    std::vector<std::string> results;
    std::string findings_json;
    std::string kernels_json;
    Coverage coverage;
  };

  Outcome Run(SessionOptions options) const;

  std::string ir;
  std::vector<Array> operands;
  std::vector<Array> results;
};

// A TensorCore kernel with a pipeline, which mixes elementwise chains, narrow types, reductions,
// matmuls, loops, branches, slices, bitcasts and DMAs. Some kernels read undefined data or race.
//
// Its results do not depend on an order of summation, since it sums only small whole numbers. It
// has no transcendental function, and it replaces each NaN that it computed with one fixed NaN
// before it keeps the bits.
TextKernel RandomKernel(uint64_t seed);

}  // namespace pallas_sim
