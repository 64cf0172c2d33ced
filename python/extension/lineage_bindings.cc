// What `compare` needs to trace a result's elements back to the lines that wrote them.

#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/shared_ptr.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include <algorithm>

#include "extension/bindings.h"
#include "extension/bridge.h"
#include "sim/flow.h"
#include "traces/lineage/lineage.h"

namespace pallas_sim {
namespace {

using traces::History;
using traces::Lineage;
using Numbers = nb::ndarray<const uint32_t, nb::ndim<1>, nb::c_contig>;

std::span<const uint32_t> SpanOf(const Numbers& numbers) {
  return {numbers.data(), numbers.size()};
}

// NumPy gets a copy.
template <typename T>
nb::object ToArray(const std::vector<T>& items) {
  const T none{};
  return nb::ndarray<nb::numpy, const T>(items.empty() ? &none : items.data(), {items.size()})
      .cast(nb::rv_policy::copy);
}

nb::tuple ToTuple(const auto& items) {
  return nb::tuple(nb::cast(std::vector(items.begin(), items.end())));
}

// Gives an array of `read(number, items)` for each of the numbers, which may add several items.
template <typename T, typename Read>
auto ForEachNumber(Read read) {
  return [read](const Lineage& self, const Numbers& numbers) {
    std::vector<T> items;
    for (const uint32_t number : SpanOf(numbers)) read(self.history(), number, items);
    return ToArray(items);
  };
}

// Adds whether the region is exact, and then its first indices and its ends.
void AddRegion(const History::Array& array, const Reach& reach, std::vector<int64_t>& items) {
  const Region region = Region::Of(array.shape, array.type, reach);
  items.push_back(region.is_exact ? 1 : 0);
  items.insert(items.end(), region.begin.begin(), region.begin.end());
  items.insert(items.end(), region.end.begin(), region.end.end());
}

void BindTables(nb::module_& module) {
  using Array = History::Array;
  using Position = History::Position;
  nb::class_<Array>(module, "TracedArray")
      .def_ro("name", &Array::name)
      .def_prop_ro("shape", [](const Array& self) { return ToTuple(self.shape); })
      .def_prop_ro("type", [](const Array& self) { return NameOf(self.type); })
      .def_ro("device", &Array::device)
      .def_ro("launch", &Array::launch)
      .def_ro("operand", &Array::operand);
  nb::class_<Position>(module, "TracedPosition")
      .def_prop_ro("device", [](const Position& self) { return self.core.device; })
      .def_prop_ro("core", [](const Position& self) { return NameOnDevice(self.core); })
      .def_prop_ro("grid_step", [](const Position& self) { return ToTuple(self.grid_step); })
      .def_prop_ro("pipeline_step",
                   [](const Position& self) { return ToTuple(self.pipeline_step); })
      .def_prop_ro("loops", [](const Position& self) { return ToTuple(self.loops); });
  nb::class_<Lineage::Result>(module, "TracedResult")
      .def_prop_ro(
          "array",
          [](const Lineage::Result& self) { return self.contents ? self.contents->array : 0; })
      .def_prop_ro("nodes",
                   [](const Lineage::Result& self) {
                     return self.contents ? ToArray(self.contents->nodes) : ToArray<uint32_t>({});
                   })
      .def_prop_ro("values", [](const Lineage::Result& self) {
        return nb::bytes(self.values.data(), self.values.size());
      });
  nb::class_<Lineage::KnownLaunch>(module, "TracedLaunch")
      .def_ro("name", &Lineage::KnownLaunch::name)
      .def_ro("line", &Lineage::KnownLaunch::line)
      .def_ro("device", &Lineage::KnownLaunch::device)
      .def_ro("call", &Lineage::KnownLaunch::call)
      .def_prop_ro("place",
                   [](const Lineage::KnownLaunch& self) {
                     return self.mesh != nullptr ? self.mesh->PlaceOf(self.device) : "";
                   })
      .def_prop_ro("rank",
                   [](const Lineage::KnownLaunch& self) -> int64_t {
                     if (self.mesh == nullptr) return 0;
                     return std::ranges::find(self.mesh->devices, self.device) -
                            self.mesh->devices.begin();
                   })
      .def_ro("results", &Lineage::KnownLaunch::results);
}

}  // namespace

void BindLineage(nb::module_& module) {
  BindTables(module);
  nb::class_<Lineage>(module, "Lineage")
      .def(nb::init<>())
      .def_ro_static("PIPELINE_STEP", &kPipelineStepLabel)
      .def("subscribe",
           [](Lineage& self, SessionOptions& options) {
             options.engine.tells_flow = true;
             options.observers.push_back(&self);
           })
      .def("belong_to",
           [](std::shared_ptr<Lineage> self, Bridge& bridge) { bridge.lineage = std::move(self); })
      .def_prop_ro("is_full", [](const Lineage& self) { return self.history().is_full(); })
      .def_prop_ro("launch_count", [](const Lineage& self) { return self.launches().size(); })
      .def(
          "launch", [](const Lineage& self, size_t i) -> auto& { return self.launches().at(i); },
          nb::rv_policy::reference_internal)
      .def("array", [](const Lineage& self, size_t i) { return self.history().arrays.at(i); })
      .def("position", [](const Lineage& self, size_t i) { return self.history().positions.at(i); })
      .def("line",
           [](const Lineage& self, size_t i) {
             const History::Line& line = self.history().lines.at(i);
             return std::pair(line.file, line.number);
           })
      .def("acts_of", ForEachNumber<uint32_t>([](const History& history, auto node, auto& acts) {
             acts.push_back(history.ActOf(node));
           }))
      .def("first_parents",
           ForEachNumber<uint32_t>([](const History& history, auto node, auto& firsts) {
             const std::span<const History::Node> parents = history.ParentsOf(node);
             firsts.push_back(parents.empty() ? 0 : parents[0]);
           }))
      .def("acts_behind",
           [](const Lineage& self, const Numbers& nodes) {
             return ToArray(self.history().ActsBehind(SpanOf(nodes)));
           })
      .def("fields", ForEachNumber<int32_t>([](const History& history, auto number, auto& fields) {
             const History::Act& act = history.acts.at(number);
             fields.insert(fields.end(), {static_cast<int32_t>(act.kind), act.line, act.position,
                                          act.source, act.target});
           }))
      .def("sources", ForEachNumber<int64_t>([](const History& history, auto number, auto& items) {
             const History::Act& act = history.acts.at(number);
             AddRegion(history.arrays[act.source], act.in_source, items);
           }))
      .def("targets", ForEachNumber<int64_t>([](const History& history, auto number, auto& items) {
             const History::Act& act = history.acts.at(number);
             AddRegion(history.arrays[act.target], act.in_target, items);
           }));
}

}  // namespace pallas_sim
