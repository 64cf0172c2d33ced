// pallas_sim._engine: the session and its options, as Python sees them. _engine.pyi has the types.

#include <nanobind/nanobind.h>
#include <nanobind/stl/array.h>
#include <nanobind/stl/chrono.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/shared_ptr.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include <stdexcept>
#include <string>
#include <tuple>
#include <vector>

#include "extension/bindings.h"
#include "extension/bridge.h"
#include "extension/ffi_handler.h"
#include "extension/signals.h"
#include "programs/ops/table.h"
#include "programs/simd/dispatch.h"
#include "runtime/capture/capture.h"
#include "runtime/report/report.h"
#include "sim/chip_fields.h"

namespace pallas_sim {
namespace {

// By their keys in a chip file.
std::map<std::string, double> FiguresOf(Chip chip) {
  std::map<std::string, double> figures;
  for (const ChipField& field : FieldsOf(chip)) {
    const auto add = [&]<typename T>(T* value) {
      if constexpr (std::is_arithmetic_v<T>)
        figures.emplace(field.key, static_cast<double>(*value));
    };
    std::visit(add, field.target);
  }
  return figures;
}

void BindChip(nb::module_& module) {
  nb::class_<Chip::TensorCore>(module, "TensorCore")
      .def_ro("per_chip", &Chip::TensorCore::per_chip)
      .def_ro("sublanes", &Chip::TensorCore::sublanes)
      .def_ro("lanes", &Chip::TensorCore::lanes)
      .def_ro("mxus", &Chip::TensorCore::mxus)
      .def_ro("mxu_side", &Chip::TensorCore::mxu_side)
      .def_ro("vmem_bytes", &Chip::TensorCore::vmem_bytes)
      .def_ro("smem_bytes", &Chip::TensorCore::smem_bytes);
  nb::class_<Chip::SparseCore>(module, "SparseCore")
      .def_ro("per_device", &Chip::SparseCore::per_device)
      .def_ro("subcores", &Chip::SparseCore::subcores)
      .def_ro("lanes", &Chip::SparseCore::lanes)
      .def_ro("vmem_bytes", &Chip::SparseCore::vmem_bytes);
  nb::class_<Chip>(module, "Chip")
      .def_ro("name", &Chip::name)
      .def_ro("device_kind", &Chip::device_kind)
      .def_ro("generation", &Chip::generation)
      .def_ro("clock_hz", &Chip::clock_hz)
      .def_ro("hbm_bytes", &Chip::hbm_bytes)
      .def_ro("cmem_bytes", &Chip::cmem_bytes)
      .def_ro("hbm_bytes_per_second", &Chip::hbm_bytes_per_second)
      .def_ro("tensor_core", &Chip::tensor_core)
      .def_ro("sparse_core", &Chip::sparse_core)
      .def("figures", &FiguresOf)
      .def_prop_ro("tensor_cores_per_device", &Chip::TensorCoresPerDevice)
      .def_prop_ro("devices_per_chip", &Chip::DevicesPerChip);
  module.def("chip_names", &BuiltInChipNames);
  module.def("vector_target", [] {
    const simd::HostLevel level = simd::BestHostLevel();
    if (level == simd::HostLevel::kBaseline) return "baseline";
    return level == simd::HostLevel::kAvx2 ? "AVX2" : "AVX-512";
  });
  module.def("load_chip", [](std::string_view name) { return Unwrap(LoadChip(name)); });
}

void BindPolicy(nb::module_& module) {
  module.def("simulated_ops", &SimulatedOpNames);
  module.def("finding_kinds",
             [] { return std::vector(FindingKindNames().begin(), FindingKindNames().end()); });
  nb::class_<AllowRule>(module, "AllowRule")
      .def(
          "__init__",
          [](AllowRule* rule, std::string_view kind, std::string file, int line, std::string kernel,
             std::string source) {
            new (rule) AllowRule{FindingKindNamed(kind), std::move(file), line, std::move(kernel),
                                 std::move(source)};
          },
          nb::arg(), nb::arg(), nb::arg(), nb::arg(), nb::arg("source") = "");
  nb::class_<FindingPolicy>(module, "FindingPolicy").def(nb::init<bool, std::vector<AllowRule>>());
}

void BindOptions(nb::module_& module) {
  nb::enum_<MatmulPrecision>(module, "MatmulPrecision")
      .value("host", MatmulPrecision::kHost)
      .value("device", MatmulPrecision::kDevice);
  nb::class_<EngineOptions>(module, "EngineOptions")
      .def_rw("seed", &EngineOptions::seed)
      .def_rw("precision", &EngineOptions::precision)
      .def_rw("xla_parity", &EngineOptions::xla_parity)
      .def_rw("reference", &EngineOptions::reference)
      .def_rw("numerics", &EngineOptions::numerics)
      .def_rw("witness", &EngineOptions::witness)
      .def_rw("orders", &EngineOptions::orders, nb::arg().none())
      .def_rw("label_prints", &EngineOptions::label_prints)
      .def_rw("timing_only", &EngineOptions::timing_only)
      .def_rw("track_undefined", &EngineOptions::track_undefined)
      .def_rw("fill_nan", &EngineOptions::fill_nan)
      .def_rw("spin_budget", &EngineOptions::spin_budget)
      .def_rw("threads", &EngineOptions::threads);
  nb::class_<RecorderOptions>(module, "RecorderOptions")
      .def_rw("trace_path", &RecorderOptions::trace_path)
      .def_rw("html_path", &RecorderOptions::html_path)
      .def_rw("kernel_glob", &RecorderOptions::kernel_glob)
      .def_rw("devices", &RecorderOptions::devices)
      .def_rw("from_seconds", &RecorderOptions::from_seconds)
      .def_rw("to_seconds", &RecorderOptions::to_seconds)
      .def_rw("advises_fully", &RecorderOptions::advises_fully)
      .def_rw("process_name", &RecorderOptions::process_name)
      .def_rw("process_number", &RecorderOptions::process_number);
  nb::class_<SessionOptions>(module, "SessionOptions")
      .def(nb::init<>())
      .def_rw("chip", &SessionOptions::chip)
      .def_rw("devices", &SessionOptions::devices)
      .def_rw("topology", &SessionOptions::topology)
      .def_rw("engine", &SessionOptions::engine)
      .def_rw("checks", &SessionOptions::checks)
      .def_rw("policy", &SessionOptions::policy)
      .def_rw("recorder", &SessionOptions::recorder)
      .def_rw("counts_coverage", &SessionOptions::counts_coverage)
      .def_rw("can_skip_products", &SessionOptions::can_skip_products)
      .def_rw("capture_path", &SessionOptions::capture_path)
      .def_rw("launch_timeout", &SessionOptions::launch_timeout)
      .def_rw("hash_results", &SessionOptions::hash_results);
}

void BindKernelSpec(nb::module_& module) {
  nb::class_<Site>(module, "Site")
      .def(nb::init<std::string, int, int, int, int>())
      .def_ro("file", &Site::file)
      .def_ro("line", &Site::line);
  nb::class_<KernelSpec>(module, "KernelSpec")
      .def(nb::init<>())
      .def_rw("name", &KernelSpec::name)
      .def_rw("ir", &KernelSpec::ir)
      .def_rw("call_stack", &KernelSpec::call_stack)
      .def_rw("devices", &KernelSpec::devices)
      .def_rw("conditional", &KernelSpec::conditional)
      .def_rw("result_count", &KernelSpec::result_count)
      .def_rw("aliases", &KernelSpec::aliases)
      .def_rw("resident_operands", &KernelSpec::resident_operands)
      .def_rw("resident_results", &KernelSpec::resident_results)
      .def_rw("has_communication", &KernelSpec::has_communication)
      .def_rw("collective_id", &KernelSpec::collective_id, nb::arg().none())
      .def_rw("skip_device_barrier", &KernelSpec::skip_device_barrier)
      .def_rw("disable_semaphore_checks", &KernelSpec::disable_semaphore_checks)
      .def_rw("disable_bounds_checks", &KernelSpec::disable_bounds_checks)
      .def_rw("vmem_limit_bytes", &KernelSpec::vmem_limit_bytes, nb::arg().none())
      .def_rw("tensor_core_tiling", &KernelSpec::tensor_core_tiling)
      .def_rw("mesh_axes", &KernelSpec::mesh_axes);
  nb::enum_<Waypoint::Kind>(module, "WaypointKind")
      .value("collective", Waypoint::Kind::kCollective)
      .value("shard_map_end", Waypoint::Kind::kShardMapEnd)
      .value("program_end", Waypoint::Kind::kProgramEnd);
  nb::class_<Waypoint>(module, "Waypoint")
      .def(nb::init<Waypoint::Kind, std::vector<std::vector<int>>, std::vector<std::pair<int, int>>,
                    Site>());
}

// For each device, its chip's coordinates and its number on that chip.
std::vector<std::pair<Coords, int>> Places(Bridge& bridge) {
  const Topology& topology = bridge.session().topology();
  std::vector<std::pair<Coords, int>> places;
  places.reserve(topology.device_count());
  for (int device = 0; device < topology.device_count(); ++device) {
    places.emplace_back(topology.CoordsOf(topology.ChipOf(device)), topology.CoreOnChip(device));
  }
  return places;
}

auto ResultHashes(Bridge& bridge) {
  std::vector<std::tuple<std::string, std::string, int, int, int64_t, int64_t, uint64_t>> rows;
  for (const Session::ResultHash& result : bridge.session().result_hashes()) {
    const Site site = result.site == nullptr ? Site{} : *result.site;
    rows.emplace_back(result.kernel, site.file, site.line, result.device, result.call,
                      result.repeat, result.hash);
  }
  return rows;
}

auto Progress(Bridge& bridge) {
  const Session::Progress progress = bridge.session().progress();
  return std::tuple(progress.launches, progress.kernel, progress.cycles);
}

// The findings so far. With a policy, the log then starts afresh under that.
Report Findings(Bridge& bridge, const std::optional<FindingPolicy>& restart) {
  Report report;
  bridge.session().Inspect([&](FindingLog& log, Recorder& recorder) {
    report.AddFindings(log);
    if (!restart.has_value()) return;
    recorder.KeepFindings(log.ToJson());
    log.Clear();
  });
  if (restart.has_value()) bridge.session().SetPolicy(*restart);
  return report;
}

Report Launches(Bridge& bridge, size_t skip) {
  Report report;
  bridge.session().Inspect(
      [&](FindingLog&, const Recorder& recorder) { report.AddLaunches(recorder, skip); });
  return report;
}

Report TakePrograms(Bridge& bridge) {
  Report report;
  bridge.session().Inspect(
      [&](FindingLog&, Recorder& recorder) { report.program = recorder.TakePrograms(); });
  return report;
}

std::string TakeProgramEvents(Bridge& bridge, bool keeps) {
  std::string json;
  bridge.session().Inspect([&](FindingLog&, Recorder& recorder) {
    json = EventsJson(recorder.TakeProgramEvents(keeps));
  });
  return json;
}

void BindPlans(nb::class_<Bridge>& session) {
  session
      .def(
          "add_plan",
          [](Bridge& self, const std::string& json) {
            return Unwrap(self.session().AddPlan(json));
          },
          WithoutGil())
      .def(
          "remove_plan", [](Bridge& self, int64_t plan) { self.session().RemovePlan(plan); },
          WithoutGil())
      .def(
          "begin_plan", [](Bridge& self, int64_t plan) { return self.session().BeginPlan(plan); },
          WithoutGil())
      .def(
          "end_plan",
          [](Bridge& self, int64_t run, bool failed) { self.session().EndPlan(run, failed); },
          WithoutGil())
      .def("take_programs", &TakePrograms, WithoutGil())
      .def("take_program_events", &TakeProgramEvents, WithoutGil());
}

// Runs a capture on another chip, and with another VMEM limit for all its kernels.
std::shared_ptr<Bridge> ReplayCapture(const std::string& path, std::string chip,
                                      std::optional<int64_t> vmem_limit_bytes) {
  Capture capture = Unwrap(Capture::Read(path));
  capture.options.chip = std::move(chip);
  capture.options.chip_text.clear();
  for (auto& step : capture.steps) {
    auto* const spec = std::get_if<KernelSpec>(&step);
    if (spec != nullptr && vmem_limit_bytes.has_value()) spec->vmem_limit_bytes = vmem_limit_bytes;
  }
  auto bridge = std::make_shared<Bridge>(Unwrap(Session::Create(capture.options)));
  Check(capture.Replay(bridge->session()));
  return bridge;
}

void BindSession(nb::module_& module) {
  module.def("open_session", [](SessionOptions options) {
    options.has_thread_per_device = true;
    return std::make_shared<Bridge>(Unwrap(Session::Create(std::move(options))));
  });
  module.def("replay_capture", &ReplayCapture, nb::arg(), nb::arg(), nb::arg().none(),
             WithoutGil());
  nb::class_<Bridge> session(module, "Session");
  BindPlans(session);
  session.def("bind", &Bridge::Bind)
      .def_static("unbind", &Bridge::Unbind)
      .def("chip", [](Bridge& self) { return self.session().chip(); })
      .def("topology", [](Bridge& self) { return self.session().topology().ToString(); })
      .def("places", &Places)
      .def(
          "register",
          [](Bridge& self, const KernelSpec& spec) { return self.session().Register(spec); },
          WithoutGil())
      .def(
          "report_refusal",
          [](Bridge& self, int64_t call) { return Bridge::ErrorOf(self.session().Refusal(call)); },
          WithoutGil())
      .def(
          "unregister", [](Bridge& self, int64_t call) { self.session().Unregister(call); },
          WithoutGil())
      .def(
          "needed_operands",
          [](Bridge& self, int64_t call) { return self.session().NeededOperands(call); },
          WithoutGil())
      .def("add_source", [](Bridge& self, const std::string& file,
                            std::string text) { self.session().AddSource(file, std::move(text)); })
      .def(
          "add_waypoint",
          [](Bridge& self, const Waypoint& waypoint) {
            return self.session().AddWaypoint(waypoint);
          },
          WithoutGil())
      .def("take_kinds", &Bridge::TakeKinds)
      .def(
          "begin_program",
          [](Bridge& self, std::vector<int> devices, bool has_hidden_collectives) {
            Check(self.BeginProgram(std::move(devices), has_hidden_collectives));
          },
          WithoutGil())
      .def(
          "stop_program", [](Bridge& self) { self.session().StopProgram(); }, WithoutGil())
      .def("end_program", &Bridge::EndProgram, WithoutGil())
      .def("interrupt", [](Bridge& self) { self.session().Interrupt(); })
      .def("progress", &Progress)
      .def("findings", &Findings, nb::arg().none(), WithoutGil())
      .def("launches", &Launches, WithoutGil())
      .def("result_hashes", &ResultHashes, WithoutGil())
      .def(
          "finish", [](Bridge& self) { Check(self.Finish()); }, WithoutGil());
  module.def("launch_handler", [] { return nb::capsule(reinterpret_cast<void*>(&HandleLaunch)); });
  module.def("waypoint_handler",
             [] { return nb::capsule(reinterpret_cast<void*>(&HandleWaypoint)); });
}

void BindSignals(nb::module_& module) {
  module.def("interrupt_on_signals", [](const std::vector<Bridge*>& bridges) {
    std::vector<Session*> sessions;
    sessions.reserve(bridges.size());
    for (Bridge* bridge : bridges) sessions.push_back(&bridge->session());
    InterruptOnSignals(sessions);
  });
  module.def("wait_for_signal", &WaitForSignal, WithoutGil());
  module.def("end_wait_for_signal", &EndWaitForSignal);
  module.def("is_terminating", &IsTerminating);
  module.def("end_process_soon", &EndProcessSoon);
  module.def("die_of_signal", &DieOfSignal);
}

}  // namespace
}  // namespace pallas_sim

NB_MODULE(_engine, module) {
  // A run may well be alive when the interpreter ends.
  nanobind::set_leak_warnings(false);
  module.attr("version") = PALLAS_SIM_VERSION;
  pallas_sim::BindChip(module);
  pallas_sim::BindPolicy(module);
  pallas_sim::BindOptions(module);
  pallas_sim::BindKernelSpec(module);
  pallas_sim::BindLayouts(module);
  pallas_sim::BindReport(module);
  pallas_sim::BindSession(module);
  pallas_sim::BindReplays(module);
  pallas_sim::BindUndefined(module);
  pallas_sim::BindCoverage(module);
  pallas_sim::BindLineage(module);
  pallas_sim::BindSignals(module);
  pallas_sim::BindDebugger(module);
}
