#pragma once

#include <cstdint>
#include <span>
#include <string_view>
#include <variant>

#include "sim/core.h"

namespace pallas_sim {

class Buffer;    // memory/buffer.h
struct Hazard;   // memory/hazard.h
struct Overrun;  // memory/view.h
struct View;     // memory/view.h

// The facts of something that a running kernel did and the chip does not allow. A check in checks/
// turns them into a finding. Those that come to Events::Fail end the launch.
struct Violation {
  struct OutOfBounds {
    const Buffer* buffer;
    const Overrun* overrun;
  };
  // A SparseCore copies from past the end of one array in HBM to past the end of another.
  struct StrayCopy {
    const View* source;
    const View* target;
  };
  // A write goes on past the end of its ref, and past the tile that JAX pads the ref to.
  struct WritePastTile {
    const View* target;
  };
  // A BlockSpec's index map names a block that begins at `start` of dimension `dim`.
  struct BlockOutsideArray {
    const Buffer* array;
    std::span<const int64_t> index;
    int dim;
    int64_t start;
    const Site* index_map;
    // The step that the block is for. A pipeline fetches it one step before.
    std::span<const int32_t> step;
  };
  struct DeviceOutsideMesh {
    int32_t device;
    int64_t mesh_size;
  };
  struct CoreOutsideChip {
    CoreId core;
    std::string_view chip;
  };
  // The core exists, but has no instance of the buffer.
  struct CoreOutsideMesh {
    CoreId core;
    const Buffer* buffer;
  };

  // `pl.debug_check`.
  struct FailedCheck {
    std::string_view message;
    // The comparisons that are to blame, each with its values in words.
    std::span<const std::pair<const Site*, std::string>> comparisons;
  };
  struct BadLoopStep {
    int64_t step;
  };
  struct EndlessLoop {
    int64_t rounds;
  };
  struct CopyOfOtherShape {
    const View* source;
    const View* target;
  };

  // The kernel ends with data in a part of an MXU, such as "a staging register".
  struct LeftInMxu {
    int64_t mxu;
    std::string_view part;
  };
  struct UnseededBits {};
  // An op has made a value that is not to be trusted, and a result depends on it.
  struct Numeric {
    const Hazard* hazard;
  };

  // A gather or a scatter has not one row for each of its offsets.
  struct WrongRowCount {};
  struct BadGridBound {};
  struct BlockOfOtherRank {
    const Buffer* array;
  };
  struct WrongArrayCount {
    int operands;
    int results;
    int64_t given_operands;
    int64_t given_results;
  };
  struct WrongArray {
    std::string_view name;
    std::string_view type;
    std::span<const int64_t> shape;
    std::string_view given_type;
    std::span<const int64_t> given_shape;
  };

  using Facts =
      std::variant<OutOfBounds, StrayCopy, BlockOutsideArray, DeviceOutsideMesh, CoreOutsideChip,
                   CoreOutsideMesh, FailedCheck, BadLoopStep, EndlessLoop, CopyOfOtherShape,
                   WrongRowCount, BadGridBound, BlockOfOtherRank, WrongArrayCount, WrongArray,
                   WritePastTile, LeftInMxu, UnseededBits, Numeric>;

  const Site* site = nullptr;
  Facts facts;
  // The kernel's name, if its launch has not begun.
  std::string_view kernel;
};

}  // namespace pallas_sim
