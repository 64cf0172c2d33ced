#pragma once

#include <cstdint>
#include <optional>

namespace pallas_sim {

enum class MatmulPrecision : uint8_t {
  // f32 operands keep all their bits, as on XLA's CPU back end.
  kHost,
  // They are rounded to bf16 unless the kernel asks for more, as on the chip.
  kDevice,
};

// What a compiled kernel tells its machine's Stepper of.
enum class Stepping : uint8_t { kNothing, kStatements, kStatementsAndOps };

struct EngineOptions {
  // 0 is the plain timing model. Any other seed perturbs latencies and the order of ties.
  uint64_t seed = 0;
  MatmulPrecision precision = MatmulPrecision::kHost;
  // Compute only what decides addresses and control flow.
  bool timing_only = false;
  // Follow undefined data through values and transfers.
  bool track_undefined = true;
  // Memory that was never written has all bits set, which is a NaN or -1, and not zero.
  bool fill_nan = false;
  // How many times one `while` loop may go round before it counts as spinning for ever.
  int64_t spin_budget = 10'000'000;
  // Host threads for large ops. Results do not depend on it.
  int threads = 1;
  // Round as XLA's CPU back end does, so that a kernel gives the bits of the same code outside one.
  bool xla_parity = true;
  // Run the plain way, which tests hold the fast paths against: no value or buffer points into
  // another, no ops are fused or deferred, and the arithmetic is Eigen's.
  bool reference = false;
  // Look for every kind of hazard in memory/hazard.h, and not only for NaN.
  bool numerics = false;
  // Run a launch that races again, under a schedule that makes the race happen.
  bool witness = false;
  // The most orders to try of a launch that leaves an order open; see docs/schedules.md. Empty
  // means as many as are quick.
  std::optional<int64_t> orders;
  // Runs that differ only in `share` divide those orders among them.
  int share = 0;
  int shares = 1;
  // Each `debug_print` begins with its line, device, core and grid step.
  bool label_prints = false;
  // Observers get OnFlow and OnArray.
  bool tells_flow = false;
  Stepping stepping = Stepping::kNothing;
};

}  // namespace pallas_sim
