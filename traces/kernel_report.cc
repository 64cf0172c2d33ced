#include "traces/kernel_report.h"

#include <algorithm>
#include <cmath>

#include "absl/container/flat_hash_map.h"
#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "host/text.h"
#include "traces/advice/advice_text.h"
#include "traces/json.h"
#include "traces/verdict.h"
#include "traces/words.h"

namespace pallas_sim::traces {
namespace {

constexpr size_t kStallsInJson = 8;
constexpr size_t kEntriesInText = 3;
// Smaller shares of a launch are not worth a line of text.
constexpr double kWorthTelling = 0.02;

constexpr std::array<const char*, kActivityCount> kActivityNames = {
    "compute", "overhead", "copy", "remote-copy", "signal", "other-device", "halted"};

double ShareOf(const Analysis& analysis, Cycles cycles) {
  return static_cast<double>(cycles) / static_cast<double>(std::max<Cycles>(analysis.cycles, 1));
}

std::string InWords(const Analysis::PathEntry& entry) {
  if (!entry.what.empty()) return entry.what;
  return absl::StrCat(entry.activity == Activity::kCompute ? "computing" : "fixed overhead", " at ",
                      Place(entry.site));
}

std::string InWords(const Analysis& analysis, const Analysis::Stall& stall) {
  std::string text = absl::StrCat(Percent(ShareOf(analysis, stall.cycles)), " waiting at ",
                                  Place(stall.site), " for ", stall.cause);
  if (analysis.cores.size() > 1) absl::StrAppend(&text, ", on ", NameOnDevice(stall.core));
  return text;
}

std::string Headline(const LaunchSummary& launch, const Chip& chip, const Bound& bound) {
  const Analysis& analysis = *launch.analysis;
  std::string text =
      absl::StrCat(Printable(analysis.name), ": ", Duration(chip.Seconds(analysis.cycles)), " (",
                   WithCommas(analysis.cycles), " cycles)");
  if (launch.devices > 1) absl::StrAppend(&text, " on ", launch.devices, " devices");
  return launch.halted ? absl::StrCat(text, ", then halted")
                       : absl::StrCat(text, ", bound by ", ToAbsl(bound.words));
}

std::string UseInWords(const LaunchSummary& launch, const Utilization& use) {
  std::string text = absl::StrCat("MXU ", Percent(use.mxu), ", vector units ", Percent(use.vector));
  if (use.sparse_core_vector > 0) {
    absl::StrAppend(&text, ", SparseCore vector units ", Percent(use.sparse_core_vector));
  }
  absl::StrAppend(&text, ", HBM ", Percent(use.hbm));
  if (launch.link_cycles > 0) absl::StrAppend(&text, ", busiest link ", Percent(use.links));
  return absl::StrCat(text, " of peak; peak VMEM ", ByteSize(launch.peak_vmem_bytes));
}

std::string Text(const LaunchSummary& launch, const Chip& chip, const Utilization& use,
                 const Bound& bound) {
  const Analysis& analysis = *launch.analysis;
  std::string text = Headline(launch, chip, bound);
  const auto add_row = [&](const char* heading, absl::string_view words) {
    absl::StrAppendFormat(&text, "\n  %-15s%s", heading, words);
  };
  const auto add_rows = [&](const char* heading, const auto& entries, const auto& in_words) {
    for (size_t i = 0; i < std::min(entries.size(), kEntriesInText); ++i) {
      if (ShareOf(analysis, entries[i].cycles) < kWorthTelling) break;
      add_row(i == 0 ? heading : "", in_words(entries[i]));
    }
  };
  add_row("use", UseInWords(launch, use));
  add_rows("critical path", analysis.critical_path, [&](const Analysis::PathEntry& entry) {
    return absl::StrCat(Percent(ShareOf(analysis, entry.cycles)), " ", InWords(entry));
  });
  add_rows("stalls", analysis.stalls,
           [&](const Analysis::Stall& stall) { return InWords(analysis, stall); });
  if (launch.halted) return text;
  add_row("experiments", ExperimentsInWords(launch));
  const char* heading = "to go faster";
  for (const std::string& line : AdviceInWords(launch, chip, bound.advice)) {
    add_row(std::exchange(heading, ""), line);
  }
  return text;
}

Json PlaceJson(const Site* site) {
  return {{"file", site == nullptr ? "" : site->file}, {"line", site == nullptr ? 0 : site->line}};
}

Json UseJson(const Utilization& use) {
  const auto rounded = [](double fraction) { return std::round(fraction * 1e6) / 1e6; };
  return {{"mxu", rounded(use.mxu)},       {"mxu_busy", rounded(use.mxu_busy)},
          {"vector", rounded(use.vector)}, {"sparse_core_vector", rounded(use.sparse_core_vector)},
          {"hbm", rounded(use.hbm)},       {"links", rounded(use.links)}};
}

Json PathJson(const Analysis& analysis) {
  Json entries = Json::array();
  for (const Analysis::PathEntry& entry : analysis.critical_path) {
    Json& json = entries.emplace_back(PlaceJson(entry.site));
    json["activity"] = kActivityNames[static_cast<size_t>(entry.activity)];
    json["cycles"] = entry.cycles;
    json["text"] = InWords(entry);
  }
  return entries;
}

Json StallsJson(const Analysis& analysis) {
  Json entries = Json::array();
  for (const Analysis::Stall& stall : analysis.stalls) {
    if (entries.size() == kStallsInJson) break;
    Json& json = entries.emplace_back(PlaceJson(stall.site));
    json["core"] = ToString(stall.core);
    json["cycles"] = stall.cycles;
    json["count"] = stall.count;
    json["cause"] = PlaceJson(stall.cause_site);
    json["text"] = InWords(analysis, stall);
  }
  return entries;
}

Json CoresJson(const Analysis& analysis) {
  Json entries = Json::array();
  for (const Analysis::CoreTime& time : analysis.cores) {
    entries.push_back({{"core", ToString(time.core)},
                       {"busy", time.busy},
                       {"stalled", time.stalled},
                       {"idle", time.idle}});
  }
  return entries;
}

Json EntryJson(const LaunchSummary& launch, const Chip& chip) {
  const Analysis& analysis = *launch.analysis;
  const Utilization use = UtilizationOf(launch, chip);
  const Bound bound = BoundOf(analysis, use);
  return {{"name", analysis.name},
          {"cycles", analysis.cycles},
          {"seconds", chip.Seconds(analysis.cycles)},
          {"site", PlaceJson(analysis.site)},
          {"devices", launch.devices},
          {"slowest_device", analysis.device},
          {"halted", launch.halted},
          {"bound", bound.name},
          {"utilization", UseJson(use)},
          {"hbm_bytes", analysis.hbm_bytes},
          {"peak_vmem_bytes", launch.peak_vmem_bytes},
          {"critical_path", PathJson(analysis)},
          {"stalls", StallsJson(analysis)},
          {"cores", CoresJson(analysis)},
          {"experiments", launch.halted ? "none: it halted" : ExperimentsInWords(launch)},
          {"advice", AdviceJson(launch, chip)},
          {"text", Text(launch, chip, use, bound)}};
}

void AddCode(Json& path, SourceFiles& sources) {
  for (Json& entry : path) {
    const std::string* code = sources.Line(entry["file"], entry["line"]);
    if (code != nullptr) entry["code"] = std::string(absl::StripAsciiWhitespace(*code));
  }
}

}  // namespace

std::string KernelJson(const LaunchSummary& launch, const Chip& chip) {
  return Dump(EntryJson(launch, chip));
}

std::vector<std::shared_ptr<const LaunchEntry>> LaunchEntries(
    std::span<const LaunchSummary> launches, const Chip& chip, SourceFiles& sources) {
  // By all that KernelJson reads.
  absl::flat_hash_map<std::tuple<const Analysis*, int, bool, int64_t, Cycles, const Advice*>,
                      std::shared_ptr<const LaunchEntry>>
      made;
  std::vector<std::shared_ptr<const LaunchEntry>> entries;
  entries.reserve(launches.size());
  for (const LaunchSummary& launch : launches) {
    const Analysis& analysis = *launch.analysis;
    auto& entry = made[{&analysis, launch.devices, launch.halted, launch.peak_vmem_bytes,
                        launch.link_cycles, launch.advice.get()}];
    if (entry == nullptr) {
      Json json = EntryJson(launch, chip);
      AddCode(json["critical_path"], sources);
      entry = std::make_shared<const LaunchEntry>(
          LaunchEntry{analysis.name, analysis.cycles, json["text"], Dump(json)});
    }
    entries.push_back(entry);
  }
  return entries;
}

}  // namespace pallas_sim::traces
