// pallas_sim._engine.debug: runtime/debug/ as Python sees it. _debug/native.pyi has the types.

#include <nanobind/stl/chrono.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/shared_ptr.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/variant.h>
#include <nanobind/stl/vector.h>

#include "extension/bindings.h"
#include "extension/bridge.h"
#include "host/printable.h"
#include "runtime/debug/live_run.h"
#include "runtime/debug/replay.h"
#include "runtime/debug/scene.h"

namespace pallas_sim::debug {
namespace {

using Lines = std::vector<std::pair<std::string, int>>;

// Python gets no pointer into a table of sites. The line comes first, and then its callers.
Lines LinesOf(const Site* site) {
  Lines lines;
  for (; site != nullptr; site = site->caller)
    lines.emplace_back(Printable(site->file), site->line);
  return lines;
}

template <auto kField, typename Owner>
Lines LinesIn(const Owner& owner) {
  return LinesOf(owner.*kField);
}

std::vector<int64_t> ListOf(const Shape& shape) { return {shape.begin(), shape.end()}; }
nb::bytes BytesOf(const std::string& text) { return nb::bytes(text.data(), text.size()); }

void BindPlaces(nb::module_& module) {
  nb::class_<CoreId>(module, "CoreId")
      .def_ro("device", &CoreId::device)
      .def_prop_ro("kind", [](const CoreId& id) { return static_cast<int>(id.kind); })
      .def_ro("core", &CoreId::core)
      .def_ro("subcore", &CoreId::subcore)
      .def(
          "__eq__",
          [](const CoreId& id, nb::handle other) {
            return nb::isinstance<CoreId>(other) && id == nb::cast<CoreId>(other);
          },
          nb::arg().none())
      .def("__str__", [](const CoreId& id) { return ToString(id); });
  nb::class_<BufferFacts>(module, "Buffer")
      .def_ro("name", &BufferFacts::name)
      .def_ro("operand", &BufferFacts::operand)
      .def_prop_ro("owner", [](const BufferFacts& self) { return self.key.owner; })
      .def("is_same",
           [](const BufferFacts& self, const BufferFacts& other) { return self.key == other.key; })
      .def_prop_ro("space", [](const BufferFacts& self) { return NameOf(self.space); })
      .def_prop_ro("width", [](const BufferFacts& self) { return BitsOf(self.type); })
      .def_prop_ro("shape", [](const BufferFacts& self) { return ListOf(self.shape); });
  nb::class_<DetachedRef>(module, "Ref")
      .def_ro("buffer", &DetachedRef::buffer)
      .def_prop_ro("shape", [](const DetachedRef& self) { return ListOf(self.view.shape()); })
      .def_prop_ro("type", [](const DetachedRef& self) { return NameOf(self.view.type); })
      .def("element_at", &DetachedRef::ElementAt)
      .def("bits_of", [](const DetachedRef& self, const std::vector<int64_t>& elements) {
        std::vector<std::pair<int64_t, int64_t>> bits;
        for (const auto [begin, end] : self.BitsOfElements(elements)) bits.emplace_back(begin, end);
        return bits;
      });
  nb::class_<ValueCopy>(module, "Value")
      .def_prop_ro("type", [](const ValueCopy& self) { return NameOf(self.type); })
      .def_prop_ro("shape", [](const ValueCopy& self) { return ListOf(self.shape); })
      .def_prop_ro("data", [](const ValueCopy& self) { return BytesOf(self.data); })
      .def_prop_ro("undefined", [](const ValueCopy& self) { return BytesOf(self.undefined); });
  nb::class_<Extent>(module, "Extent")
      .def_ro("first", &Extent::first)
      .def_ro("last", &Extent::last)
      .def_ro("count", &Extent::count);
  nb::enum_<TransferKind>(module, "TransferKind")
      .value("dma", TransferKind::kDma)
      .value("pipeline", TransferKind::kPipeline)
      .value("remote", TransferKind::kRemote)
      .value("push", TransferKind::kPush)
      .value("pull", TransferKind::kPull)
      .value("gather", TransferKind::kGather)
      .value("scatter", TransferKind::kScatter);
}

void BindGoals(nb::module_& module) {
  nb::enum_<Term::Kind>(module, "TermKind")
      .value("unknown", Term::Kind::kUnknown)
      .value("constant", Term::Kind::kConstant)
      .value("grid", Term::Kind::kGrid)
      .value("label", Term::Kind::kLabel)
      .value("device", Term::Kind::kDevice)
      .value("core", Term::Kind::kCore)
      .value("subcore", Term::Kind::kSubcore)
      .value("core_kind", Term::Kind::kCoreKind)
      .value("cycle", Term::Kind::kCycle)
      .value("add", Term::Kind::kAdd)
      .value("subtract", Term::Kind::kSubtract)
      .value("multiply", Term::Kind::kMultiply)
      .value("floor_divide", Term::Kind::kFloorDivide)
      .value("modulo", Term::Kind::kModulo)
      .value("equal", Term::Kind::kEqual)
      .value("less", Term::Kind::kLess)
      .value("both", Term::Kind::kAnd)
      .value("either", Term::Kind::kOr);
  nb::class_<Term>(module, "Term").def(nb::init<Term::Kind, int64_t>());
  nb::class_<Trap>(module, "Trap")
      .def(nb::init<int64_t, int, std::optional<CoreId>, std::vector<Term>>(), nb::arg(), nb::arg(),
           nb::arg().none(), nb::arg());
  nb::class_<Watch>(module, "Watch")
      .def("__init__", [](Watch* self, const BufferFacts& buffer,
                          const std::vector<std::pair<int64_t, int64_t>>& bits, bool is_exact) {
        new (self) Watch{.buffer = buffer, .is_exact = is_exact};
        for (const auto& [begin, end] : bits) self->bits.push_back({begin, end});
        std::ranges::sort(self->bits, {}, &BitRange::begin);
      });
  nb::class_<Goal>(module, "Goal")
      .def(nb::init<int64_t, std::vector<Trap>, std::vector<Watch>, bool>());
  nb::class_<Write>(module, "Write")
      .def_ro("watch", &Write::watch)
      .def_ro("moment", &Write::moment)
      .def_ro("moment_of_step", &Write::moment_of_step)
      .def_ro("accesses", &Write::accesses)
      .def_ro("core", &Write::core)
      .def_ro("grid_step", &Write::grid_step)
      .def_ro("cycle", &Write::cycle)
      .def_ro("adds", &Write::adds)
      .def_ro("buffer", &Write::buffer)
      .def_ro("extent", &Write::extent)
      .def_ro("bit", &Write::bit)
      .def_ro("transfer", &Write::transfer)
      .def_ro("source", &Write::source)
      .def_ro("source_extent", &Write::source_extent)
      .def_ro("source_bit", &Write::source_bit)
      .def_prop_ro("lines", &LinesIn<&Write::site, Write>)
      .def_prop_ro("index_map", &LinesIn<&Write::index_map, Write>);
  nb::enum_<Stop::Reason>(module, "Reason")
      .value("statement", Stop::Reason::kStatement)
      .value("round_end", Stop::Reason::kRoundEnd)
      .value("round_begin", Stop::Reason::kRoundBegin)
      .value("finding", Stop::Reason::kFinding)
      .value("failure", Stop::Reason::kFailure);
  nb::class_<Stop>(module, "Stop")
      .def_ro("reason", &Stop::reason)
      .def_ro("moment", &Stop::moment)
      .def_ro("core", &Stop::core)
      .def_ro("writes", &Stop::writes)
      .def_ro("is_paused", &Stop::is_paused)
      .def_ro("error", &Stop::error);
}

// Each has the index of its caller or -1, whether it is a return, its note, and its site's lines.
auto StatementsOf(const KernelCall& call) {
  std::vector<std::tuple<int, bool, nb::bytes, Lines>> rows;
  for (const auto& statement : call.program->statements) {
    rows.emplace_back(statement->caller != nullptr ? statement->caller->index : -1,
                      statement->is_return, BytesOf(statement->note), LinesOf(statement->site));
  }
  return rows;
}

void BindStates(nb::module_& module) {
  nb::class_<KernelCall>(module, "Kernel")
      .def_ro("number", &KernelCall::number)
      .def_prop_ro("name", [](const KernelCall& self) { return Printable(self.spec.name); })
      .def_prop_ro("lines", &LinesIn<&KernelCall::site, KernelCall>)
      .def("place_in_mesh",
           [](const KernelCall& self, int device) {
             return self.mesh != nullptr ? Printable(self.mesh->PlaceOf(device)) : "";
           })
      .def("statements", &StatementsOf);
  nb::class_<SemaphoreState>(module, "Semaphore")
      .def_ro("name", &SemaphoreState::name)
      .def_ro("owner", &SemaphoreState::owner)
      .def_ro("counts_bytes", &SemaphoreState::counts_bytes)
      .def_ro("holds", &SemaphoreState::holds)
      .def_ro("under_way", &SemaphoreState::under_way);
  nb::class_<CoreState>(module, "Core")
      .def_ro("id", &CoreState::id)
      .def_ro("kernel", &CoreState::call)
      .def_ro("statement", &CoreState::statement)
      .def_ro("grid_step", &CoreState::grid_step)
      .def_ro("cycle", &CoreState::cycle)
      .def_ro("moment_of_step", &CoreState::moment_of_step)
      .def_ro("has_ended", &CoreState::has_ended)
      .def_ro("only_launches", &CoreState::only_launches)
      .def_ro("awaited", &CoreState::awaited)
      .def_ro("wanted", &CoreState::wanted)
      .def_prop_ro("waits_at", &LinesIn<&CoreState::waits_at, CoreState>);
  nb::class_<CopyState>(module, "Copy")
      .def_ro("kind", &CopyState::kind)
      .def_ro("issuer", &CopyState::issuer)
      .def_ro("source", &CopyState::source)
      .def_ro("target", &CopyState::target)
      .def_ro("source_extent", &CopyState::source_extent)
      .def_ro("target_extent", &CopyState::target_extent)
      .def_ro("started_at", &CopyState::started_at)
      .def_ro("written_at", &CopyState::written_at)
      .def_ro("semaphore", &CopyState::semaphore)
      .def_prop_ro("lines", &LinesIn<&CopyState::site, CopyState>);
  nb::class_<NamedRef>(module, "NamedRef")
      .def_ro("ref", &NamedRef::ref)
      .def_ro("array", &NamedRef::array);
}

void BindOps(nb::module_& module) {
  using Operand = OpRecord::Operand;
  nb::class_<Operand>(module, "Operand")
      .def_prop_ro("maker", [](const Operand& self) { return self.maker.lock(); })
      .def_ro("result", &Operand::result)
      .def_ro("scalar", &Operand::scalar)
      .def_ro("ref", &Operand::ref);
  // A record points into its replay, which has to stay open.
  nb::class_<OpRecord>(module, "Op")
      .def_prop_ro("name", [](const OpRecord& self) { return self.op->name; })
      .def_prop_ro("lines", [](const OpRecord& self) { return LinesOf(self.op->site); })
      .def_prop_ro("kind", [](const OpRecord& self) { return Printable(self.op->kind); })
      .def_prop_ro("attributes", [](const OpRecord& self) { return self.op->attributes; })
      .def_prop_ro("is_load", [](const OpRecord& self) { return self.op->effect == Effect::kLoad; })
      .def_prop_ro("is_store",
                   [](const OpRecord& self) { return self.op->effect == Effect::kStore; })
      .def_ro("moment", &OpRecord::moment)
      .def_ro("accesses", &OpRecord::accesses)
      .def_ro("operands", &OpRecord::operands)
      .def_ro("results", &OpRecord::results);
}

void BindCursor(nb::module_& module) {
  nb::class_<Cursor>(module, "Cursor")
      .def("wait", &Cursor::Wait, WithoutGil())
      .def("resume", &Cursor::Resume)
      .def("pause", &Cursor::Pause)
      .def("wake", &Cursor::Wake)
      .def("cores", [](const Cursor& self) { return Scene(self).Cores(); })
      .def("core", [](const Cursor& self, CoreId id) { return Scene(self).StateOf(id); })
      .def("semaphores", [](const Cursor& self) { return Scene(self).Semaphores(); })
      .def("copies", [](const Cursor& self) { return Scene(self).Copies(); })
      .def("refs", [](const Cursor& self, CoreId id) { return Scene(self).Refs(id); })
      .def("read", [](const Cursor& self, const DetachedRef& ref) { return Scene(self).Read(ref); })
      .def("slice",
           [](const Cursor& self, const DetachedRef& ref, int dim, int32_t start, int32_t size,
              int32_t step) { return Scene(self).Slice(ref, dim, start, size, step); })
      .def("reshape",
           [](const Cursor& self, const DetachedRef& ref, const std::vector<int64_t>& shape) {
             return Scene(self).Reshape(ref, shape);
           })
      .def("bitcast",
           [](const Cursor& self, const DetachedRef& ref, std::string_view type) {
             return Scene(self).Bitcast(ref, ElementTypeNamed(type).value());
           })
      .def("variable", [](const Cursor& self, CoreId id, int statement,
                          int64_t label) { return Scene(self).Read(id, statement, label); })
      .def("last_begun",
           [](const Cursor& self, CoreId id, const std::vector<int>& statements, int64_t moment) {
             return Scene(self).LastBegun(id, statements, moment);
           });
}

// Where the finding happened: on which core, at which lines, grid step and cycle.
auto PlaceOfFinding(const LiveRun& run) {
  const Finding& finding = run.finding();
  const Label first = finding.labels.empty() ? Label() : finding.labels.front();
  return std::tuple(first.core, LinesOf(first.site), finding.grid_step, finding.time);
}

std::vector<std::shared_ptr<const KernelCall>> KernelsOf(const Recording& recording) {
  std::map<int64_t, std::shared_ptr<const KernelCall>> calls;
  for (const Recording::Round& round : recording.rounds()) {
    for (const LaunchRequest& request : round.requests) calls[request.call->number] = request.call;
  }
  std::vector<std::shared_ptr<const KernelCall>> all;
  all.reserve(calls.size());
  for (const auto& [number, call] : calls) all.push_back(call);
  return all;
}

void BindRuns(nb::module_& module) {
  nb::class_<Recording>(module, "Recording")
      .def("kernels", &KernelsOf)
      .def_prop_ro("is_lost", &Recording::is_lost)
      .def_prop_ro("bytes", &Recording::bytes);
  nb::class_<LiveRun, Cursor>(module, "LiveRun")
      .def(nb::init<int64_t>())
      .def("debug", [](std::shared_ptr<LiveRun> self,
                       SessionOptions& options) { options.debugged = std::move(self); })
      .def("set_steered", &LiveRun::SetSteered)
      .def("recording", &LiveRun::recording)
      .def("findings", &LiveRun::FindingsJson)
      .def("place_of_finding", &PlaceOfFinding)
      .def("source", [](const LiveRun& self, const std::string& file) {
        return BytesOf(self.sources().Text(file).value_or(""));
      });
  nb::class_<Search>(module, "Search")
      .def(nb::init<int64_t, std::optional<CoreId>, int64_t>(), nb::arg(), nb::arg().none(),
           nb::arg());
  nb::class_<Replay, Cursor>(module, "Replay")
      // The recording points into the session.
      .def(
          "__init__",
          [](Replay* self, const Bridge& /*session*/, const Recording& recording,
             std::optional<Search> search) { new (self) Replay(recording, search); },
          nb::arg(), nb::arg(), nb::arg().none(), nb::keep_alive<1, 2>(), nb::keep_alive<1, 3>())
      .def("last_writes", &Replay::last_writes, nb::rv_policy::copy)
      .def("unwritten", &Replay::Unwritten)
      .def("last_op", &Replay::last_op)
      .def("operand", [](Replay& self, CoreId id, int statement, int64_t label) {
        const auto [reader, frame] = Scene(self).Locate(id, statement, label);
        return reader != nullptr ? std::optional(self.trail().OperandIn(*frame, *reader, self))
                                 : std::nullopt;
      });
}

}  // namespace

}  // namespace pallas_sim::debug

void pallas_sim::BindDebugger(nb::module_& module) {
  nb::module_ part = module.def_submodule("debug");
  part.attr("NEVER") = debug::kNever;
  debug::BindPlaces(part);
  debug::BindGoals(part);
  debug::BindStates(part);
  debug::BindOps(part);
  debug::BindCursor(part);
  debug::BindRuns(part);
}
