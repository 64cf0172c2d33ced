#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "sim/time.h"

namespace pallas_sim {

// One kind of TPU, as its file in chips/ describes it. Sizes are in bytes.
struct Chip {
  struct TensorCore {
    int per_chip = 1;
    // Both cores of the chip form one device. Without it, each is a device.
    bool megacore = false;
    int sublanes = 8;
    int lanes = 128;
    int mxus = 0;
    int mxu_side = 0;
    int64_t vmem_bytes = 0;
    int64_t smem_bytes = 0;
    // What a kernel may use without `vmem_limit_bytes`. Zero where that is not public.
    int64_t default_vmem_limit_bytes = 0;
  };

  struct SparseCore {
    // Zero on chips without one.
    int per_device = 0;
    int subcores = 0;
    int lanes = 0;
    // For each vector subcore.
    int64_t vmem_bytes = 0;
    // For each SparseCore.
    int64_t shared_vmem_bytes = 0;
    // For each subcore. Zero where that is not public, and then it is not checked.
    int64_t smem_bytes = 0;
  };

  struct Overheads {
    Cycles tensor_core_launch = 0;
    Cycles sparse_core_launch = 0;
    Cycles grid_step = 0;
  };

  // "v6e".
  std::string name;
  // As JAX has it: "TPU v6 lite".
  std::string device_kind;
  int generation = 0;
  double clock_hz = 0;
  // For each chip.
  int64_t hbm_bytes = 0;
  int64_t cmem_bytes = 0;
  double hbm_bytes_per_second = 0;
  // For each link and direction.
  double link_bytes_per_second = 0;
  TensorCore tensor_core;
  SparseCore sparse_core;
  Overheads overheads;

  int TensorCoresPerDevice() const { return tensor_core.megacore ? tensor_core.per_chip : 1; }
  int DevicesPerChip() const { return tensor_core.per_chip / TensorCoresPerDevice(); }
  double Seconds(Cycles cycles) const { return static_cast<double>(cycles) / clock_hz; }
};

std::vector<std::string> BuiltInChipNames();
// The text of a built-in chip's file, or of the file at a path that ends in ".toml".
absl::StatusOr<std::string> ChipText(std::string_view name_or_path);
// `source` names the text in errors.
absl::StatusOr<Chip> ParseChip(std::string_view text, std::string_view source);
absl::StatusOr<Chip> LoadChip(std::string_view name_or_path);

}  // namespace pallas_sim
