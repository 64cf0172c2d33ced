// Coverage, and what a search asks of a session, as Python sees them.

#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <functional>

#include "extension/bindings.h"
#include "extension/bridge.h"
#include "runtime/report/coverage_text.h"
#include "runtime/report/report.h"
#include "sim/random.h"

namespace pallas_sim {
namespace {

// For each line and arm that ran: a number that stands for it in every process, and its count.
std::vector<std::pair<uint64_t, int64_t>> Counts(const Report& report) {
  std::vector<std::pair<uint64_t, int64_t>> counts;
  for (const auto& [point, count] : report.coverage) {
    if (count == 0 || point.is_step()) continue;
    uint64_t number = std::hash<std::string>()(point.file);
    for (const int part : {point.line, static_cast<int>(point.kind), point.column, point.arm,
                           static_cast<int>(point.core)}) {
      number = Mix(number, part);
    }
    counts.emplace_back(number, count);
  }
  return counts;
}

Report TakeCoverage(Bridge& bridge) {
  Report report;
  report.coverage = bridge.session().TakeCoverage();
  return report;
}

}  // namespace

void BindCoverage(nb::module_& module) {
  module.def("take_coverage", &TakeCoverage, WithoutGil());
  module.def("drop_coverage", [](Report& report) { report.coverage.clear(); });
  module.def("coverage_counts", &Counts);
  module.def("coverage_totals",
             [](const Report& report) { return CoverageTotals(report.coverage); });
  module.def("coverage_summary",
             [](const Report& report) { return CoverageSummary(report.coverage); });
  module.def("lcov", [](const Report& report) {
    const std::string text = Lcov(report.coverage);
    return nb::bytes(text.data(), text.size());
  });
  module.def(
      "start_afresh", [](Bridge& bridge) { bridge.session().StartAfresh(); }, WithoutGil());
  module.def("skip_products",
             [](Bridge& bridge, bool skips) { return bridge.session().SkipProducts(skips); });
}

}  // namespace pallas_sim
