// The report, as Python sees it.

#include <nanobind/stl/pair.h>
#include <nanobind/stl/set.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include "absl/container/flat_hash_map.h"
#include "absl/strings/str_cat.h"
#include "extension/bindings.h"
#include "runtime/report/text.h"
#include "runtime/schedules/explorer.h"

namespace pallas_sim {
namespace {

// The distinct entries as JSON, and which of them each launch has.
std::pair<std::vector<std::string_view>, std::vector<size_t>> LaunchesJson(const Report& report,
                                                                           size_t skip) {
  absl::flat_hash_map<const LaunchEntry*, size_t> numbers;
  std::vector<std::string_view> entries;
  std::vector<size_t> order;
  for (size_t i = skip; i < report.launches.size(); ++i) {
    const auto [entry, is_new] = numbers.try_emplace(report.launches[i].get(), entries.size());
    if (is_new) entries.push_back(report.launches[i]->json);
    order.push_back(entry->second);
  }
  return {std::move(entries), std::move(order)};
}

// How many, and whether they are all that can matter.
std::pair<int64_t, bool> OrdersTried(const Report& report) {
  Exploration all;
  for (const auto& [kernel, exploration] : report.explorations) all.Add(exploration);
  return {all.orders, all.is_complete};
}

template <typename Write>
void WriteFile(const std::string& path, Write write) {
  const std::unique_ptr<OutputFile> file = Unwrap(OutputFile::Create(path));
  write(*file);
  Check(file->Commit());
}

// What --schedules reports when a launch's results differ between `first_seed` and `seed`.
Report ScheduleDependent(const FindingPolicy& policy, const std::string& kernel, const Site& site,
                         int device, uint64_t first_seed, uint64_t seed) {
  FindingLog log(policy, seed);
  log.OnFinding(schedules::ScheduleDependent(
      kernel, &site, device,
      absl::StrCat("--seed ", first_seed, " and --seed ", seed, " differ on device ", device)));
  Report report;
  report.AddFindings(log);
  return report;
}

void BindFinding(nb::module_& module) {
  using Finding = ReportedFinding;
  nb::class_<Finding>(module, "Finding")
      .def_prop_ro("kind", [](const Finding& self) { return NameOf(self.kind); })
      .def_prop_ro("is_error",
                   [](const Finding& self) { return self.severity == Severity::kError; })
      .def_prop_ro("is_fault", &Finding::IsFault)
      .def_ro("key", &Finding::key)
      .def_ro("nested", &Finding::nested)
      .def_ro("origin", &Finding::origin)
      .def_rw("allowed", &Finding::allowed)
      .def_rw("test", &Finding::test)
      .def("add_note", &Finding::AddNote)
      .def("json", &Finding::ToJson)
      .def("describe", [](const Finding& self, bool color) { return Describe(self, color); });
}

}  // namespace

void BindReport(nb::module_& module) {
  BindFinding(module);
  nb::class_<Report>(module, "Report")
      .def(nb::init<>())
      // A copy, since a reference into the list would dangle once it grows.
      .def_prop_rw(
          "findings", [](const Report& self) { return self.findings; },
          [](Report& self, const std::vector<ReportedFinding>& findings) {
            self.findings.clear();
            for (const ReportedFinding& finding : findings) self.Add(finding);
          },
          nb::rv_policy::move)
      .def_prop_ro("launch_count", [](const Report& self) { return self.launches.size(); })
      .def_rw("interpreted", &Report::interpreted)
      .def_rw("not_checked", &Report::not_checked)
      .def_rw("timing_only", &Report::timing_only)
      .def("launches_json", &LaunchesJson)
      .def("program_json", [](const Report& self) { return self.program.ToJson(); })
      .def("orders_tried", &OrdersTried)
      .def("drop_launches",
           [](Report& self) {
             self.launches.clear();
             self.program = {};
           })
      .def("drop_rules", [](Report& self) { self.rules.clear(); })
      .def("merge", &Report::Merge)
      .def("set_origin", &Report::SetOrigin)
      .def("mark_launches", &Report::MarkLaunches)
      .def("serialize", &Report::Serialize)
      .def_static("deserialize",
                  [](std::string_view text) { return Unwrap(Report::Deserialize(text)); })
      .def("status",
           [](const Report& self, bool failed) { return static_cast<int>(self.status(failed)); })
      .def("cautions", &Cautions)
      .def("summary", &Summary)
      .def("describe", [](const Report& self, bool color,
                          bool timing) { return Describe(self, color, timing); })
      .def(
          "write",
          [](const Report& self, const std::string& path) {
            WriteFile(path, [&](OutputFile& file) { self.Write(file); });
          },
          WithoutGil());
  module.def("schedule_dependent", &ScheduleDependent);
  module.def("wants_color", &WantsColor);
  module.def("write_file", [](const std::string& path, const nb::iterable& pieces) {
    WriteFile(path, [&](OutputFile& file) {
      for (const nb::handle piece : pieces) {
        const auto bytes = nb::cast<nb::bytes>(piece);
        file.Write({bytes.c_str(), bytes.size()});
      }
    });
  });
}

}  // namespace pallas_sim
