#pragma once

#include <array>
#include <concepts>
#include <string_view>
#include <type_traits>

#include "runtime/session.h"

// What a capture stores of each struct. `field(name, member)` either writes the member or reads
// it, so the writer and the reader cannot drift apart. A third argument marks a member that earlier
// releases do not write, and that then keeps its default.
namespace pallas_sim::capture {

constexpr bool kMayBeMissing = true;

template <typename T, typename Plain>
concept Is = std::same_as<std::remove_const_t<T>, Plain>;

void Fields(Is<Site> auto& site, auto field) {
  field("file", site.file);
  field("line", site.line);
  field("column", site.column);
  field("end_line", site.end_line);
  field("end_column", site.end_column);
}

// The IR is a blob.
void Fields(Is<KernelSpec> auto& spec, auto field) {
  field("name", spec.name);
  field("call_stack", spec.call_stack);
  field("devices", spec.devices);
  field("conditional", spec.conditional);
  field("result_count", spec.result_count);
  field("aliases", spec.aliases);
  field("resident_operands", spec.resident_operands);
  field("resident_results", spec.resident_results);
  field("has_communication", spec.has_communication);
  field("collective_id", spec.collective_id);
  field("skip_device_barrier", spec.skip_device_barrier);
  field("disable_semaphore_checks", spec.disable_semaphore_checks);
  field("disable_bounds_checks", spec.disable_bounds_checks);
  field("vmem_limit_bytes", spec.vmem_limit_bytes);
  field("tensor_core_tiling", spec.tensor_core_tiling);
  field("mesh_axes", spec.mesh_axes, kMayBeMissing);
}

// By Waypoint::Kind.
constexpr auto kWaypointKinds =
    std::to_array<std::string_view>({"collective", "shard_map_end", "program_end"});

void Fields(Is<Waypoint> auto& waypoint, auto field) {
  field("kind", waypoint.kind);
  field("groups", waypoint.groups);
  field("pairs", waypoint.pairs);
  field("site", waypoint.site);
}

void Fields(Is<Provenance::Line> auto& line, auto field) {
  field("call_stack", line.call_stack);
  field("text", line.text);
}

void Fields(Is<Provenance> auto& provenance, auto field) {
  field("cause", provenance.cause);
  field("lines", provenance.lines);
  field("notes", provenance.notes);
  field("help", provenance.help);
  field("kernel", provenance.kernel);
  field("device", provenance.device);
  field("time", provenance.time);
}

void Fields(Is<UndefinedOutcome> auto& outcome, auto field) {
  field("provenance", outcome.provenance);
  field("effect", outcome.effect);
  field("place", outcome.place);
  field("is_error", outcome.is_error);
}

void Fields(Is<AllowRule> auto& rule, auto field) {
  field("kind", rule.kind);
  field("file", rule.file);
  field("line", rule.line);
  field("kernel", rule.kernel);
  field("source", rule.source, kMayBeMissing);
}

void Fields(Is<FindingPolicy> auto& policy, auto field) {
  field("strict", policy.strict);
  field("allow", policy.allow);
}

// Threads, paths and time-outs belong to the host.
void Fields(Is<EngineOptions> auto& options, auto field) {
  field("seed", options.seed);
  field("precision", options.precision);
  field("timing_only", options.timing_only);
  field("track_undefined", options.track_undefined);
  field("fill_nan", options.fill_nan, kMayBeMissing);
  field("spin_budget", options.spin_budget);
  field("reference", options.reference, kMayBeMissing);
  field("xla_parity", options.xla_parity, kMayBeMissing);
  field("numerics", options.numerics, kMayBeMissing);
  field("witness", options.witness, kMayBeMissing);
  field("orders", options.orders, kMayBeMissing);
  field("label_prints", options.label_prints, kMayBeMissing);
}

void Fields(Is<RecorderOptions> auto& options, auto field) {
  field("kernel_glob", options.kernel_glob);
  field("devices", options.devices);
  field("from_seconds", options.from_seconds);
  field("to_seconds", options.to_seconds);
  field("advises_fully", options.advises_fully, kMayBeMissing);
}

void Fields(Is<SessionOptions> auto& options, auto field) {
  field("chip_text", options.chip_text);
  field("devices", options.devices);
  field("topology", options.topology);
  field("engine", options.engine);
  field("checks", options.checks);
  field("policy", options.policy);
  field("recorder", options.recorder);
}

}  // namespace pallas_sim::capture
