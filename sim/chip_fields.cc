#include "sim/chip_fields.h"

namespace pallas_sim {

std::vector<ChipField> FieldsOf(Chip& chip) {
  constexpr double kMostBytes = 1e15;
  constexpr double kMostRate = 1e20;
  constexpr double kMostCycles = 1e8;
  constexpr bool kOptional = true;
  return {
      {"name", &chip.name},
      {"device_kind", &chip.device_kind},
      {"generation", &chip.generation, 1, 100},
      {"clock_hz", &chip.clock_hz, 1e6, 1e11},
      {"hbm_bytes", &chip.hbm_bytes, 1024, kMostBytes},
      {"cmem_bytes", &chip.cmem_bytes, 0, kMostBytes},
      {"hbm_bytes_per_second", &chip.hbm_bytes_per_second, 1e6, kMostRate},
      {"link_bytes_per_second", &chip.link_bytes_per_second, 1e6, kMostRate},

      {"tensor_core.per_chip", &chip.tensor_core.per_chip, 1, 2},
      {"tensor_core.megacore", &chip.tensor_core.megacore},
      {"tensor_core.sublanes", &chip.tensor_core.sublanes, 1, 1024},
      {"tensor_core.lanes", &chip.tensor_core.lanes, 1, 4096},
      {"tensor_core.mxus", &chip.tensor_core.mxus, 1, 1024},
      {"tensor_core.mxu_side", &chip.tensor_core.mxu_side, 8, 4096},
      {"tensor_core.vmem_bytes", &chip.tensor_core.vmem_bytes, 1024, kMostBytes},
      {"tensor_core.smem_bytes", &chip.tensor_core.smem_bytes, 1024, kMostBytes},
      {"tensor_core.default_vmem_limit_bytes", &chip.tensor_core.default_vmem_limit_bytes, 0,
       kMostBytes},
      {"tensor_core.vector_registers", &chip.tensor_core.vector_registers, 1, 1e6},
      {"tensor_core.vector_alus", &chip.tensor_core.vector_alus, 1, 1024},
      {"tensor_core.vector_loads", &chip.tensor_core.vector_loads, 1, 1024},
      {"tensor_core.vector_stores", &chip.tensor_core.vector_stores, 1, 1024},
      {"tensor_core.scalar_slots", &chip.tensor_core.scalar_slots, 1, 1024},
      {"tensor_core.cross_lane_units", &chip.tensor_core.cross_lane_units, 1, 1024},
      {"tensor_core.packed_arithmetic", &chip.tensor_core.packed_arithmetic},
      {"tensor_core.transcendental_cycles", &chip.tensor_core.transcendental_cycles, 0.01, 1000},
      {"tensor_core.cross_lane_cycles", &chip.tensor_core.cross_lane_cycles, 0.01, 1000},
      {"tensor_core.transcendental_latency", &chip.tensor_core.transcendental_latency, 0,
       kMostCycles},
      {"tensor_core.cross_lane_latency", &chip.tensor_core.cross_lane_latency, 0, kMostCycles},
      {"tensor_core.vector_to_scalar_latency", &chip.tensor_core.vector_to_scalar_latency, 0,
       kMostCycles},
      {"tensor_core.smem_latency", &chip.tensor_core.smem_latency, 0, kMostCycles},
      {"tensor_core.slot_efficiency", &chip.tensor_core.slot_efficiency, 0.01, 1},
      {"tensor_core.transpose_cycles", &chip.tensor_core.transpose_cycles, 0.01, 1000, kOptional},
      {"tensor_core.shuffled_access_cycles", &chip.tensor_core.shuffled_access_cycles, 0.01, 1000,
       kOptional},
      {"tensor_core.division_ops", &chip.tensor_core.division_ops, 0, 1000, kOptional},
      {"tensor_core.alu_latency", &chip.tensor_core.alu_latency, 1, kMostCycles, kOptional},
      {"tensor_core.load_latency", &chip.tensor_core.load_latency, 1, kMostCycles, kOptional},
      {"tensor_core.transpose_latency", &chip.tensor_core.transpose_latency, 0, kMostCycles,
       kOptional},
      {"tensor_core.store_latency", &chip.tensor_core.store_latency, 0, kMostCycles, kOptional},

      {"matrix.bf16_ops_per_second", &chip.matrix.bf16_ops_per_second, 1e9, kMostRate},
      {"matrix.int8_ops_per_second", &chip.matrix.int8_ops_per_second, 0, kMostRate},
      {"matrix.fp8_ops_per_second", &chip.matrix.fp8_ops_per_second, 0, kMostRate},
      {"matrix.int4_ops_per_second", &chip.matrix.int4_ops_per_second, 0, kMostRate},
      {"matrix.efficiency", &chip.matrix.efficiency, 0.01, 1},
      {"matrix.transcendental_stall", &chip.matrix.transcendental_stall, 0, 1000, kOptional},
      {"matrix.accumulates", &chip.matrix.accumulates},
      {"matrix.latency", &chip.matrix.latency, 0, kMostCycles},
      {"matrix.weight_load_cycles", &chip.matrix.weight_load_cycles, 0, kMostCycles},
      {"matrix.tile_switch_cycles", &chip.matrix.tile_switch_cycles, 0, kMostCycles},

      {"sparse_core.per_device", &chip.sparse_core.per_device, 0, 16},
      {"sparse_core.subcores", &chip.sparse_core.subcores, 1, 64},
      {"sparse_core.lanes", &chip.sparse_core.lanes, 1, 1024},
      {"sparse_core.vmem_bytes", &chip.sparse_core.vmem_bytes, 1024, kMostBytes},
      {"sparse_core.shared_vmem_bytes", &chip.sparse_core.shared_vmem_bytes, 1024, kMostBytes},
      {"sparse_core.smem_bytes", &chip.sparse_core.smem_bytes, 0, kMostBytes},
      {"sparse_core.vector_alus", &chip.sparse_core.vector_alus, 1, 1024},
      {"sparse_core.stream_bytes_per_cycle", &chip.sparse_core.stream_bytes_per_cycle, 0.01, 1e9},
      {"sparse_core.stream_row_cycles", &chip.sparse_core.stream_row_cycles, 0, kMostCycles},
      {"sparse_core.stream_latency", &chip.sparse_core.stream_latency, 0, kMostCycles},
      {"sparse_core.granule_bytes", &chip.sparse_core.granule_bytes, 1, 1e6},

      {"dma.read_latency", &chip.dma.read_latency, 0, kMostCycles},
      {"dma.write_latency", &chip.dma.write_latency, 0, kMostCycles},
      {"dma.on_chip_latency", &chip.dma.on_chip_latency, 0, kMostCycles},
      {"dma.hbm_efficiency", &chip.dma.hbm_efficiency, 0.01, 1},
      {"dma.latency_per_doubling", &chip.dma.latency_per_doubling, 0, 1e6, kOptional},
      {"dma.longest_read_delay", &chip.dma.longest_read_delay, 0, kMostCycles, kOptional},
      {"dma.write_speed", &chip.dma.write_speed, 0.01, 100, kOptional},
      {"dma.turnaround", &chip.dma.turnaround, 0, 100, kOptional},
      {"dma.run_cycles", &chip.dma.run_cycles, 0, 1e4},
      {"dma.on_chip_bytes_per_cycle", &chip.dma.on_chip_bytes_per_cycle, 0.01, 1e9},
      {"dma.granule_bytes", &chip.dma.granule_bytes, 1, 1e6},
      {"dma.signal_latency", &chip.dma.signal_latency, 0, kMostCycles},

      {"interconnect.axes", &chip.interconnect.axes, 2, 3},
      {"interconnect.pod_chips", &chip.interconnect.pod_chips, 1, 65536},
      {"interconnect.wrap_side", &chip.interconnect.wrap_side, 2, 256},
      {"interconnect.latency", &chip.interconnect.latency, 0, kMostCycles},
      {"interconnect.hop_latency", &chip.interconnect.hop_latency, 0, kMostCycles},
      {"interconnect.signal_hop_latency", &chip.interconnect.signal_hop_latency, 0, kMostCycles},

      {"overheads.tensor_core_launch", &chip.overheads.tensor_core_launch, 0, kMostCycles},
      {"overheads.sparse_core_launch", &chip.overheads.sparse_core_launch, 0, kMostCycles},
      {"overheads.grid_step", &chip.overheads.grid_step, 0, kMostCycles},
      {"overheads.block_copy", &chip.overheads.block_copy, 0, kMostCycles, kOptional},
      {"overheads.branch", &chip.overheads.branch, 0, kMostCycles},
      {"overheads.dma_issue", &chip.overheads.dma_issue, 0, kMostCycles},
  };
}

bool IsRetiredChipKey(std::string_view key) {
  return key == "tensor_core.overlap_exponent" || key == "tensor_core.dependency_stall" ||
         key == "tensor_core.spill_fraction";
}

}  // namespace pallas_sim
