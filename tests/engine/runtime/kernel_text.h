#pragma once

#include <map>
#include <optional>
#include <string>
#include <string_view>

#include "runtime/capture/capture.h"

namespace pallas_sim {

// One launch, on each of its devices, of a kernel that is written as Mosaic IR. Its first line may
// be a comment that holds a JSON object:
//
//   // {"chip": "v5p", "devices": 2, "results": 1, "aliases": [[0, 0]], "collective_id": 0}
//
// Other keys are "seed", "timing_only", "communicates", "tc_tiling", "fill" and "shapes". Arrays
// have the types that the kernel asks for, and word i of an operand is `fill + i % 4`. An array
// behind a window has its shape in "shapes", which lists the operands and then the results.
//
// Empty if the first line is wrong.
std::optional<Capture> LaunchOf(std::string_view text);

// The texts in kernels/, by their names without ".mlir".
std::map<std::string, std::string> SampleKernels();

}  // namespace pallas_sim
