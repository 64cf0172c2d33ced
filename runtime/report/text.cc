#include "runtime/report/text.h"

#include <algorithm>
#include <cstdlib>
#include <map>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "host/numbers_in_words.h"
#include "host/printable.h"
#include "runtime/report/coverage_text.h"

namespace pallas_sim {
namespace {

using absl::StrCat;

constexpr size_t kKernelsShown = 8;
constexpr const char* kLead = "pallas-sim: ";
constexpr const char* kTimingOnly =
    "timing only: outputs are NOT RESULTS. Not checked, unless it decides control flow or an "
    "address: uninitialized-read, check-failed, out-of-bounds for a load, output-revisited as an "
    "error, and whether racing writes differ; nor are other orders of polls and waiters tried";

std::string_view Environment(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : "";
}

std::string Counted(int64_t count, const std::string& noun) {
  const char* plural = noun.ends_with("ch") ? "es" : "s";
  return StrCat(WithCommas(count), " ", noun, count == 1 ? "" : plural);
}

std::string Trimmed(const std::string& text) {
  return std::string(absl::StripTrailingAsciiWhitespace(text));
}

// The longest launch of each of the kernels that took the most time.
std::vector<std::string> DescribeKernels(const Report& report) {
  struct Kernel {
    const LaunchEntry* longest = nullptr;
    int64_t launches = 0;
    Cycles cycles = 0;
  };
  std::vector<Kernel> kernels;
  std::map<std::string_view, size_t> places;
  for (const Report::Launch& launch : report.launches) {
    const auto [place, is_new] = places.try_emplace(launch->name, kernels.size());
    Kernel& kernel = is_new ? kernels.emplace_back(Kernel{launch.get()}) : kernels[place->second];
    if (launch->cycles > kernel.longest->cycles) kernel.longest = launch.get();
    ++kernel.launches;
    kernel.cycles += launch->cycles;
  }
  std::ranges::stable_sort(kernels, std::greater(), &Kernel::cycles);
  std::vector<std::string> paragraphs;
  for (const Kernel& kernel : kernels) {
    if (paragraphs.size() == kKernelsShown) {
      paragraphs.push_back(StrCat("and ", Counted(kernels.size() - kKernelsShown, "shorter kernel"),
                                  "; --report has them all"));
      break;
    }
    std::string& text = paragraphs.emplace_back(Trimmed(kernel.longest->text));
    if (kernel.launches > 1)
      text += StrCat("\n  (the longest of ", Counted(kernel.launches, "launch"), ")");
  }
  return paragraphs;
}

// "6 orders of `k`, over 2 launches".
std::string OrdersOf(const std::string& kernel, const Exploration& exploration) {
  const std::string launches = Counted(exploration.launches, "launch");
  return StrCat(Counted(exploration.orders, "order"), " of `", kernel, "`",
                exploration.launches > 1 ? ", over " + launches : "");
}

const char* ResultsOf(const Exploration& exploration) {
  return exploration.results_differ ? "; its results depend on the order" : "";
}

// Only an estimate times a program that has no kernel, and nobody expects a check of that.
bool IsEmpty(const Report& report) {
  const bool has_estimate = report.timing_only && report.program.runs > 0;
  return report.launches.empty() && report.findings.empty() && !has_estimate;
}

std::string Verdict(const Report& report) {
  const auto count = [&](auto is_wanted) {
    return std::ranges::count_if(report.findings, [&](const ReportedFinding& finding) {
      return !finding.allowed && is_wanted(finding);
    });
  };
  const int64_t errors = count([](const auto& f) { return f.IsFault(); });
  const int64_t warnings = count([](const auto& f) { return f.severity == Severity::kWarning; });
  const int64_t refused = count([](const auto& f) { return f.kind == FindingKind::kNotSimulated; });
  const int64_t allowed = std::ranges::count(report.findings, true, &ReportedFinding::allowed);
  std::vector<std::string> parts = {Counted(std::ssize(report.launches), "launch")};
  if (errors > 0) parts.push_back(Counted(errors, "error"));
  if (warnings > 0) parts.push_back(Counted(warnings, "warning"));
  if (refused > 0) parts.push_back(StrCat(refused, " not simulated"));
  if (count([](const auto& f) { return f.kind == FindingKind::kInterrupted; }) > 0) {
    parts.emplace_back("interrupted");
  }
  if (parts.size() == 1) parts.emplace_back("no findings");
  if (allowed > 0) parts.push_back(StrCat(allowed, " allowed"));
  return absl::StrJoin(parts, ", ");
}

}  // namespace

bool WantsColor(bool is_terminal) {
  if (!Environment("NO_COLOR").empty()) return false;
  return !Environment("FORCE_COLOR").empty() || (is_terminal && Environment("TERM") != "dumb");
}

std::string Describe(const ReportedFinding& finding, bool color) {
  return Trimmed(color ? finding.colored_text : finding.text);
}

// Silence must not pass for a clean bill.
std::vector<std::string> Cautions(const Report& report) {
  std::vector<std::string> lines;
  const std::string interpreted = StrCat(Counted(report.interpreted, "kernel"),
                                         " went to JAX's own interpreter; remove `interpret=`");
  if (IsEmpty(report)) {
    lines.push_back(
        StrCat("WARNING: no kernel reached the simulator, so NOTHING WAS CHECKED: ",
               report.interpreted > 0 ? interpreted : "the program launched no Pallas TPU kernel"));
  } else if (report.interpreted > 0) {
    lines.push_back("WARNING: not every kernel was checked: " + interpreted);
  }
  for (const std::string& what : report.not_checked)
    lines.push_back("WARNING: NOT CHECKED: " + what);
  for (const auto& [kernel, exploration] : report.explorations) {
    if (exploration.is_complete || exploration.limit.empty()) continue;
    lines.push_back(StrCat("WARNING: NOT ALL ORDERS CHECKED: tried ", OrdersOf(kernel, exploration),
                           ", but ", exploration.limit, ResultsOf(exploration)));
  }
  for (const auto& [rule, matched] : report.rules) {
    if (!matched) lines.push_back("this allow rule matched nothing: " + rule);
  }
  for (std::string& line : lines) line = kLead + Printable(line);
  return lines;
}

std::string Summary(const Report& report) {
  std::vector<std::string> lines = CoverageSummary(report.coverage);
  if (!IsEmpty(report)) {
    lines.push_back(kLead + Verdict(report));
    if (report.timing_only) lines.push_back(StrCat(kLead, kTimingOnly));
  }
  for (const auto& [kernel, exploration] : report.explorations) {
    if (!exploration.is_complete || exploration.orders == exploration.launches) continue;
    lines.push_back(StrCat(kLead, "tried ", Printable(OrdersOf(kernel, exploration)),
                           ", which is all that can matter", ResultsOf(exploration)));
  }
  for (const std::string& run : report.nested_runs) {
    lines.push_back(StrCat(kLead, "that includes ", Printable(run),
                           ", which does not count for the exit status"));
  }
  for (std::string& line : Cautions(report)) lines.push_back(std::move(line));
  return absl::StrJoin(lines, "\n");
}

std::string Describe(const Report& report, bool color, bool timing) {
  std::vector<std::string> paragraphs;
  if (timing) paragraphs = DescribeKernels(report);
  if (timing && report.program.runs > 0) {
    paragraphs.push_back(report.program.Describe() +
                         "\n  what runs outside a jitted function with a kernel is not counted");
  }
  for (const ReportedFinding& finding : report.findings) {
    if (!finding.allowed) paragraphs.push_back(Describe(finding, color));
  }
  paragraphs.push_back(Summary(report));
  return absl::StrJoin(paragraphs, "\n\n");
}

}  // namespace pallas_sim
