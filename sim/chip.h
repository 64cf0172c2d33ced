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

    int vector_registers = 0;
    // How many ops of each kind one instruction bundle holds.
    int vector_alus = 0;
    int vector_loads = 0;
    int vector_stores = 0;
    int scalar_slots = 0;
    int cross_lane_units = 0;
    // The ALUs work on 16-bit types without unpacking them.
    bool packed_arithmetic = false;
    // For each register of 32-bit values, on one unit.
    double transcendental_cycles = 0;
    double cross_lane_cycles = 0;
    double transpose_cycles = 8;
    // The ALUs' ops that make a reciprocal exact for a division, for each register.
    double division_ops = 0;
    // Of a load or a store that is masked or strided, or that moves sublanes.
    double shuffled_access_cycles = 1;
    // From an op's issue until another can use its result.
    Cycles alu_latency = 2;
    Cycles load_latency = 2;
    Cycles transcendental_latency = 0;
    Cycles cross_lane_latency = 0;
    Cycles transpose_latency = 160;
    Cycles vector_to_scalar_latency = 0;
    Cycles smem_latency = 0;
    // From a store until a load can read what it wrote.
    Cycles store_latency = 10;
    // The share of the ALUs', loads' and stores' slots that the compiler fills at best.
    double slot_efficiency = 0;
  };

  struct Matrix {
    // Peak rates, for each chip. Zero where the type has no rate of its own.
    double bf16_ops_per_second = 0;
    double int8_ops_per_second = 0;
    double fp8_ops_per_second = 0;
    double int4_ops_per_second = 0;
    // The share of those that an MXU sustains while rows stream through it.
    double efficiency = 0;
    // Partial sums stay in the MXU, so the vector ALUs need not add them.
    bool accumulates = false;
    Cycles latency = 0;
    // To load one MXU with a full tile of bf16 weights. It overlaps the use of the tile before.
    double weight_load_cycles = 0;
    // What an MXU loses whenever it switches to the next tile.
    double tile_switch_cycles = 0;
    // What the core loses for each transcendental op that runs while the MXUs do.
    double transcendental_stall = 0;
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

    // The rest is for each vector subcore.
    int vector_alus = 0;
    double stream_bytes_per_cycle = 0;
    // The least that one row of a gather or a scatter takes.
    double stream_row_cycles = 0;
    Cycles stream_latency = 0;
    // The unit in which streams move data.
    int64_t granule_bytes = 0;
  };

  struct Dma {
    // From the start until data flows: out of HBM, into it, and between memories on the chip.
    Cycles read_latency = 0;
    Cycles write_latency = 0;
    Cycles on_chip_latency = 0;
    // What each doubling of a transfer's size, from one granule on, adds to the first two.
    double latency_per_doubling = 0;
    // The share of `hbm_bytes_per_second` that reads sustain.
    double hbm_efficiency = 0;
    // How fast writes are, where reads are 1.
    double write_speed = 1;
    // What HBM loses for each byte that is written among reads, as a share of a byte's read.
    double turnaround = 0;
    // A read makes no headway on its latency while a write's data moves, for at most so long.
    Cycles longest_read_delay = 0;
    // What HBM loses for each contiguous run of a transfer.
    double run_cycles = 0;
    double on_chip_bytes_per_cycle = 0;
    // Each contiguous run counts as a whole number of these.
    int64_t granule_bytes = 0;
    // For a semaphore signal to another core of the chip.
    Cycles signal_latency = 0;
  };

  struct Interconnect {
    // 2 or 3.
    int axes = 0;
    int pod_chips = 0;
    // With 2 axes, the longest side, and the only length that wraps around. With 3, the side of the
    // cubes that larger slices are made of; only those slices wrap around.
    int wrap_side = 0;
    // A remote DMA takes the first once, and the second for each hop.
    Cycles latency = 0;
    Cycles hop_latency = 0;
    Cycles signal_hop_latency = 0;
  };

  struct Overheads {
    Cycles tensor_core_launch = 0;
    Cycles sparse_core_launch = 0;
    Cycles grid_step = 0;
    // For a BlockSpec's pipeline to start one copy, and later to wait for it.
    Cycles block_copy = 0;
    // To go round a loop, or to enter a branch.
    Cycles branch = 0;
    // For the scalar unit to start one DMA.
    Cycles dma_issue = 0;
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
  Matrix matrix;
  SparseCore sparse_core;
  Dma dma;
  Interconnect interconnect;
  Overheads overheads;

  int TensorCoresPerDevice() const { return tensor_core.megacore ? tensor_core.per_chip : 1; }
  int DevicesPerChip() const { return tensor_core.per_chip / TensorCoresPerDevice(); }
  // What one device sustains of its share of the chip's HBM.
  double DeviceHbmBytesPerCycle() const {
    return hbm_bytes_per_second * dma.hbm_efficiency / DevicesPerChip() / clock_hz;
  }
  double Seconds(Cycles cycles) const { return static_cast<double>(cycles) / clock_hz; }
};

std::vector<std::string> BuiltInChipNames();
// The text of a built-in chip's file, or of the file at a path that ends in ".toml".
absl::StatusOr<std::string> ChipText(std::string_view name_or_path);
// `source` names the text in errors.
absl::StatusOr<Chip> ParseChip(std::string_view text, std::string_view source);
absl::StatusOr<Chip> LoadChip(std::string_view name_or_path);

}  // namespace pallas_sim
