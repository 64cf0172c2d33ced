#include "runtime/report/coverage_text.h"

#include <algorithm>
#include <filesystem>
#include <map>
#include <set>
#include <span>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "host/numbers_in_words.h"
#include "host/printable.h"
#include "host/text.h"

namespace pallas_sim {
namespace {

using absl::StrAppend;
using absl::StrCat;
using Kind = CoveragePoint::Kind;
using Entry = Coverage::value_type;

constexpr size_t kStepsShown = 30;

// genhtml stops at a file that it cannot open, and the format has no way to quote a line's end.
bool CanBeInLcov(const std::string& file) {
  std::error_code ignored;
  return file.find_first_of("\r\n") == std::string::npos &&
         std::filesystem::is_regular_file(file, ignored);
}

// It comes from the source alone, so that `lcov --add-tracefile` can match the arms of two runs.
int64_t BlockOf(const CoveragePoint& arm) {
  return int64_t{10} * arm.column + static_cast<int>(arm.kind);
}

// The points of one file and one kind of core.
std::string Record(std::span<const Entry* const> entries) {
  std::map<std::pair<int, int64_t>, int64_t> evaluated;
  for (const Entry* entry : entries) {
    const auto& [point, count] = *entry;
    if (point.is_arm()) evaluated[{point.line, BlockOf(point)}] += count;
  }
  struct Section {
    std::string text;
    int found = 0;
    int hit = 0;
  } arms, lines;
  for (const Entry* entry : entries) {
    const auto& [point, count] = *entry;
    if (point.is_step()) continue;
    Section& section = point.is_arm() ? arms : lines;
    ++section.found;
    section.hit += count > 0 ? 1 : 0;
    if (point.is_arm()) {
      StrAppend(&arms.text, "BRDA:", point.line, ",", BlockOf(point), ",", point.arm, ",",
                evaluated[{point.line, BlockOf(point)}] > 0 ? StrCat(count) : "-", "\n");
    } else {
      StrAppend(&lines.text, "DA:", point.line, ",", count, "\n");
    }
  }
  const CoveragePoint& first = entries.front()->first;
  return StrCat("TN:", absl::StrReplaceAll(ToAbsl(WordsFor(first.core)), {{" ", "_"}}),
                "\nSF:", first.file, "\n", arms.text, "BRF:", arms.found, "\nBRH:", arms.hit, "\n",
                lines.text, "LF:", lines.found, "\nLH:", lines.hit, "\nend_of_record\n");
}

std::string DescribeStep(const CoveragePoint& step) {
  const char* noun = step.kind == Kind::kStart  ? "start"
                     : step.kind == Kind::kWait ? "wait"
                                                : "signal";
  std::string text = StrCat("the ", noun, " at ", ToString(Site{step.file, step.line}));
  for (const auto& [file, line] : step.callers) {
    StrAppend(&text, ", called from ", ToString(Site{file, line}));
  }
  return StrCat(text, " (", ToAbsl(WordsFor(step.core)), ")");
}

}  // namespace

std::string Lcov(const Coverage& coverage) {
  std::map<std::pair<CoreKind, std::string>, std::vector<const Entry*>> records;
  for (const Entry& entry : coverage)
    records[{entry.first.core, entry.first.file}].push_back(&entry);
  std::string text;
  for (const auto& [key, entries] : records) {
    if (CanBeInLcov(key.second)) text += Record(entries);
  }
  return text;
}

std::string CoverageTotals(const Coverage& coverage) {
  Coverage of_any_core;
  for (const auto& [point, count] : coverage) {
    CoveragePoint same = point;
    same.core = {};
    if (!point.is_step()) of_any_core[std::move(same)] += count;
  }
  const auto share = [&](bool of_arms) {
    int64_t found = 0;
    int64_t hit = 0;
    for (const auto& [point, count] : of_any_core) {
      if (point.is_arm() != of_arms) continue;
      ++found;
      hit += count > 0 ? 1 : 0;
    }
    return StrCat(WithCommas(hit), " of ", WithCommas(found));
  };
  return StrCat(share(false), " lines and ", share(true), " branches");
}

std::vector<std::string> CoverageSummary(const Coverage& coverage) {
  if (coverage.empty()) return {};
  std::vector<std::string> lines = {
      StrCat("pallas-sim: kernel coverage: ", CoverageTotals(coverage),
             " ran, of the code that JAX traced")};
  std::set<std::string> files;
  size_t unreached = 0;
  for (const auto& [point, count] : coverage) {
    files.insert(point.file);
    if (!point.is_step() || count > 0 || ++unreached > kStepsShown) continue;
    lines.push_back("  never reached: " + DescribeStep(point));
  }
  if (unreached > kStepsShown) {
    lines.push_back(StrCat("  and ", unreached - kStepsShown, " more starts, waits and signals"));
  }
  std::erase_if(files, CanBeInLcov);
  if (!files.empty()) {
    lines.push_back("  LCOV leaves out source that is not on the disk: " +
                    absl::StrJoin(files, ", "));
  }
  for (std::string& line : lines) line = Printable(line);
  return lines;
}

}  // namespace pallas_sim
