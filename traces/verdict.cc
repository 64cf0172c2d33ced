#include "traces/verdict.h"

#include <algorithm>

namespace pallas_sim::traces {
namespace {

// This table is indexed by Unit.
constexpr std::array<Bound, kUnitCount> kUnitBounds = {{
    {"scalar", "the scalar unit", "do more in each iteration, or move the work to vector ops"},
    {"vector", "the vector units", "use fewer vector ops for each element"},
    {"transcendental", "the transcendental unit", "take fewer exponentials, roots and quotients"},
    {"cross-lane", "the cross-lane units", "transpose less, and reduce along the last axis less"},
    {"load", "vector loads", "keep values in registers instead of reading them again"},
    {"store", "vector stores", "keep values in registers instead of writing them back"},
    {"mxu", "the MXU", "only fewer FLOPs or a narrower type would make it much faster"},
}};
constexpr Bound kPaddedMxu = {"mxu", "the MXU",
                              "it is busy but far from its peak: use larger or narrower operands"};
constexpr Bound kOpLatency = {"op-latency", "the latency of ops",
                              "no unit is full: give each step more independent work"};
constexpr Bound kOverhead = {"overhead", "the fixed cost of the launch and its steps",
                             "do more in each launch and each grid step"};
constexpr Bound kHbm = {"hbm", "HBM bandwidth",
                        "move fewer bytes: reuse larger blocks, fuse, or use a narrower type"};
constexpr Bound kDmaLatency = {"dma-latency", "waiting for copies",
                               "make each copy larger, or find other work to do meanwhile"};
constexpr Bound kLinks = {"links", "link bandwidth",
                          "send fewer bytes, or spread them over more directions and axes"};
constexpr Bound kLinkLatency = {"link-latency", "the latency of remote copies",
                                "send fewer and larger copies"};
constexpr Bound kSynchronization = {"synchronization", "waiting for other cores",
                                    "signal earlier, or synchronize less often"};

// A resource is the limit if it is in use for at least this much of the time that is spent on it.
constexpr double kSaturated = 0.6;

Bound ComputeBound(const Analysis& analysis, const Utilization& use, Cycles compute) {
  const auto* busiest = std::ranges::max_element(analysis.busy_on_path);
  if (*busiest < kSaturated / 2 * static_cast<double>(compute)) return kOpLatency;
  const auto unit = static_cast<Unit>(busiest - analysis.busy_on_path.begin());
  if (unit == Unit::kMatrix && use.mxu < kSaturated * use.mxu_busy) return kPaddedMxu;
  return kUnitBounds[static_cast<size_t>(unit)];
}

}  // namespace

Utilization UtilizationOf(const LaunchSummary& launch, const Chip& chip) {
  const Analysis& analysis = *launch.analysis;
  const auto fraction = [&](double amount, double peak_per_cycle) {
    const double peak = peak_per_cycle * static_cast<double>(analysis.cycles);
    // A transfer that outlives its launch counts whole.
    return peak > 0 ? std::min(1.0, amount / peak) : 0.0;
  };
  const int tensor_cores = chip.TensorCoresPerDevice();
  return {.mxu = fraction(analysis.useful_matrix_cycles, tensor_cores),
          .mxu_busy = fraction(analysis.matrix_cycles, tensor_cores),
          .vector = fraction(analysis.vector_cycles, tensor_cores),
          .sparse_core_vector = fraction(analysis.subcore_vector_cycles,
                                         chip.sparse_core.per_device * chip.sparse_core.subcores),
          .hbm = fraction(static_cast<double>(analysis.hbm_bytes),
                          chip.hbm_bytes_per_second / chip.DevicesPerChip() / chip.clock_hz),
          .links = fraction(static_cast<double>(launch.link_cycles), 1)};
}

Bound BoundOf(const Analysis& analysis, const Utilization& use) {
  std::array<Cycles, kActivityCount> cycles = {};
  for (const Analysis::PathEntry& entry : analysis.critical_path) {
    cycles[static_cast<size_t>(entry.activity)] += entry.cycles;
  }
  const auto* longest = std::ranges::max_element(cycles);
  if (*longest == 0) return kOverhead;
  const double share = static_cast<double>(*longest) / static_cast<double>(analysis.cycles);
  switch (static_cast<Activity>(longest - cycles.begin())) {
    case Activity::kCompute:
      return ComputeBound(analysis, use, *longest);
    case Activity::kOverhead:
      return kOverhead;
    case Activity::kCopy:
      // HBM's use is judged over the whole launch, because copies that take turns with compute
      // leave it idle in between.
      return use.hbm >= kSaturated ? kHbm : kDmaLatency;
    case Activity::kRemoteCopy:
      return use.links >= kSaturated * share ? kLinks : kLinkLatency;
    default:
      return kSynchronization;
  }
}

}  // namespace pallas_sim::traces
