#include "runtime/report/report.h"

#include <algorithm>

#include "absl/container/flat_hash_map.h"
#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "checks/slack_order.h"
#include "host/printable.h"
#include "traces/json.h"

namespace pallas_sim {
namespace {

using traces::Dump;
using traces::Json;

constexpr int kReportVersion = 1;
// The file is written a piece at a time, since it can be far larger than the report in memory.
constexpr size_t kBytesPerWrite = 1 << 16;

template <typename T>
T Take(Json& json, const char* name, T fallback) {
  T value = json.value(name, std::move(fallback));
  json.erase(name);
  return value;
}

// From FindingLog::ToJson or from AllFields.
ReportedFinding FindingFrom(Json json) {
  ReportedFinding finding{
      .kind = FindingKindNamed(json.at("kind").get<std::string>()).value(),
      .severity = json.at("severity") == "error" ? Severity::kError : Severity::kWarning,
      .allowed = Take(json, "allowed", false),
      .nested = Take(json, "nested", false),
      .count = json.at("count").get<int64_t>(),
      .test = Take<std::string>(json, "test", ""),
      .origin = Take<std::string>(json, "origin", ""),
      .text = Take<std::string>(json, "text", ""),
      .colored_text = Take<std::string>(json, "colored_text", ""),
      .key = Take<std::string>(json, "key", "")};
  if (json.contains("slack_cycles")) finding.slack = json["slack_cycles"].get<Cycles>();
  if (json.contains("witness")) {
    Json& witness = json["witness"];
    witness.erase("page");
    finding.shows_damage = witness.at("outcome") == NameOf(Witness::Outcome::kChangesResult) ||
                           witness.at("outcome") == NameOf(Witness::Outcome::kHangs);
  }
  finding.other_fields = Dump(json);
  return finding;
}

Json PublicFields(const ReportedFinding& finding) {
  Json json = Json::parse(finding.other_fields);
  json["count"] = finding.count;
  json["text"] = finding.text;
  if (!finding.test.empty()) json["test"] = finding.test;
  if (!finding.origin.empty()) json["origin"] = finding.origin;
  if (finding.nested) json["nested"] = true;
  return json;
}

Json AllFields(const ReportedFinding& finding) {
  Json json = PublicFields(finding);
  json["allowed"] = finding.allowed;
  json["colored_text"] = finding.colored_text;
  json["key"] = finding.key;
  return json;
}

// Whether it says more than an earlier finding at the same lines.
bool Outdoes(const ReportedFinding& finding, const ReportedFinding& earlier) {
  if (finding.shows_damage != earlier.shows_damage) return finding.shows_damage;
  return finding.slack < earlier.slack;
}

Json ToJson(const std::map<std::string, Exploration>& explorations) {
  Json all = Json::array();
  for (const auto& [kernel, one] : explorations) {
    all.push_back({{"kernel", kernel},
                   {"launches", one.launches},
                   {"orders", one.orders},
                   {"complete", one.is_complete},
                   {"results_differ", one.results_differ},
                   {"limit", one.limit}});
  }
  return all;
}

// Calls `change` once for each distinct entry, and puts its result in that entry's places.
template <typename Change>
std::vector<Report::Launch> MapDistinct(std::vector<Report::Launch> launches, Change change) {
  // It keeps each old entry alive, so that no new one takes its address.
  absl::flat_hash_map<Report::Launch, Report::Launch> changed;
  for (Report::Launch& launch : launches) {
    const auto [entry, is_new] = changed.try_emplace(launch);
    if (is_new) entry->second = change(launch);
    launch = entry->second;
  }
  return launches;
}

}  // namespace

bool ReportedFinding::IsFault() const {
  return severity == Severity::kError && kind != FindingKind::kNotSimulated &&
         kind != FindingKind::kInterrupted;
}

std::string ReportedFinding::ToJson() const { return Dump(PublicFields(*this)); }

void ReportedFinding::AddNote(std::string_view note) {
  size_t margin = 1;
  const Json fields = Json::parse(other_fields);
  for (const Json& site : fields.at("sites"))
    margin = std::max(margin, site.at("line").dump().size());
  const std::string line =
      absl::StrCat("\n", std::string(margin, ' '), " = note: ", Printable(std::string(note)), "\n");
  for (std::string* whole : {&text, &colored_text}) {
    absl::StripTrailingAsciiWhitespace(whole);
    *whole += line;
  }
}

void Report::Add(ReportedFinding finding) {
  const auto same = std::ranges::find_if(findings, [&](const ReportedFinding& other) {
    return other.key == finding.key && other.allowed == finding.allowed &&
           other.nested == finding.nested;
  });
  if (same == findings.end()) {
    findings.push_back(std::move(finding));
  } else if (Outdoes(finding, *same)) {
    finding.count += same->count;
    *same = std::move(finding);
  } else {
    same->count += finding.count;
  }
  PutLeastSlackFirst(findings, [](const ReportedFinding& one) { return one.slack; });
}

void Report::AddFindings(const FindingLog& log) {
  for (Json& finding : Json::parse(log.ToJson())) Add(FindingFrom(std::move(finding)));
  for (const auto& [rule, matched] : log.rules()) rules[rule] |= matched;
  for (const auto& [kernel, one] : log.explorations()) explorations[kernel].Add(one);
}

Report::Launch Report::Share(const Launch& launch) {
  return distinct_launches_.try_emplace(launch->json, launch).first->second;
}

void Report::AddLaunches(const Recorder& recorder, size_t skip) {
  Report added;
  added.launches = recorder.Launches(skip);
  Merge(added);
}

void Report::Merge(const Report& other) {
  for (const ReportedFinding& finding : other.findings) Add(finding);
  const std::vector<Launch> shared =
      MapDistinct(other.launches, [&](const Launch& launch) { return Share(launch); });
  launches.insert(launches.end(), shared.begin(), shared.end());
  program.Merge(other.program);
  for (const auto& [rule, matched] : other.rules) rules[rule] |= matched;
  for (const auto& [kernel, one] : other.explorations) explorations[kernel].Add(one);
  interpreted += other.interpreted;
  not_checked.insert(other.not_checked.begin(), other.not_checked.end());
  nested_runs.insert(other.nested_runs.begin(), other.nested_runs.end());
  AddCoverage(other.coverage, coverage);
}

void Report::MarkLaunches(const std::string& key, const std::string& value) {
  distinct_launches_.clear();
  launches = MapDistinct(std::move(launches), [&](const Launch& launch) {
    LaunchEntry entry = *launch;
    Json json = Json::parse(entry.json);
    json.emplace(key, value);
    entry.json = Dump(json);
    return Share(std::make_shared<const LaunchEntry>(std::move(entry)));
  });
}

void Report::SetOrigin(const std::string& origin, bool nested) {
  for (ReportedFinding& finding : findings) {
    finding.AddNote("it comes from " + origin);
    if (finding.origin.empty()) finding.origin = origin;
    finding.nested = finding.nested || nested;
  }
  MarkLaunches("origin", origin);
  if (nested && (!launches.empty() || !findings.empty())) nested_runs.insert(origin);
}

void Report::Write(OutputFile& file) const {
  Json head = {{"version", kReportVersion},
               {"timing_only", timing_only},
               {"findings", Json::array()},
               {"allowed", std::ranges::count(findings, true, &ReportedFinding::allowed)}};
  for (const ReportedFinding& finding : findings) {
    if (!finding.allowed) head["findings"].push_back(PublicFields(finding));
  }
  for (const auto& [rule, matched] : rules) {
    if (!matched) head["unused_allow_rules"].push_back(rule);
  }
  if (!explorations.empty()) head["explored"] = ToJson(explorations);
  if (interpreted > 0) head["interpreted"] = interpreted;
  if (!not_checked.empty()) head["not_checked"] = not_checked;
  if (!nested_runs.empty()) head["nested_runs"] = nested_runs;
  std::string text = head.dump(1, ' ', false, Json::error_handler_t::replace);
  // The launches go inside the object's closing brace.
  text.resize(text.rfind('\n'));
  if (program.runs > 0) absl::StrAppend(&text, ",\n \"program\": ", program.ToJson());
  text += ",\n \"kernels\": [";
  const char* separator = "\n  ";
  for (const Launch& launch : launches) {
    absl::StrAppend(&text, std::exchange(separator, ",\n  "), launch->json);
    if (text.size() >= kBytesPerWrite) file.Write(std::exchange(text, ""));
  }
  file.Write(text + "\n ]\n}\n");
}

std::string Report::Serialize() const {
  Json json = {
      {"findings", Json::array()},  {"entries", Json::array()},   {"rules", rules},
      {"interpreted", interpreted}, {"not_checked", not_checked}, {"nested_runs", nested_runs},
      {"timing_only", timing_only}};
  for (const ReportedFinding& finding : findings) json["findings"].push_back(AllFields(finding));
  absl::flat_hash_map<const LaunchEntry*, size_t> numbers;
  std::vector<size_t> order;
  for (const Launch& launch : launches) {
    const auto [entry, is_new] = numbers.try_emplace(launch.get(), numbers.size());
    if (is_new)
      json["entries"].push_back({launch->name, launch->cycles, launch->text, launch->json});
    order.push_back(entry->second);
  }
  json["order"] = order;
  json["program"] = program.ToJson();
  json["explored"] = ToJson(explorations);
  for (const auto& [p, count] : coverage) {
    json["coverage"].push_back({p.file, p.line, p.kind, p.column, p.arm, p.callers, p.core, count});
  }
  return Dump(json);
}

absl::StatusOr<Report> Report::Deserialize(std::string_view text) try {
  const Json json = Json::parse(text);
  Report report;
  for (const Json& finding : json.at("findings")) report.Add(FindingFrom(finding));
  std::vector<Launch> entries;
  for (const Json& entry : json.at("entries")) {
    entries.push_back(report.Share(std::make_shared<const LaunchEntry>(
        LaunchEntry{entry.at(0), entry.at(1), entry.at(2), entry.at(3)})));
  }
  for (const Json& number : json.at("order")) report.launches.push_back(entries.at(number));
  report.program = ProgramTime::FromJson(json.at("program").get<std::string>());
  json.at("rules").get_to(report.rules);
  for (const Json& one : json.at("explored")) {
    report.explorations[one.at("kernel")] = {one.at("launches"), one.at("orders"),
                                             one.at("complete"), one.at("results_differ"),
                                             one.at("limit")};
  }
  json.at("interpreted").get_to(report.interpreted);
  json.at("not_checked").get_to(report.not_checked);
  json.at("nested_runs").get_to(report.nested_runs);
  json.at("timing_only").get_to(report.timing_only);
  for (const Json& p : json.value("coverage", Json::array())) {
    report.coverage[{p.at(0), p.at(1), p.at(2), p.at(3), p.at(4), p.at(5), p.at(6)}] = p.at(7);
  }
  return report;
} catch (const std::exception& error) {
  return absl::DataLossError(absl::StrCat("not a report of this release: ", error.what()));
}

ExitStatus Report::status(bool script_failed) const {
  const auto has = [&](auto is_wanted) {
    return std::ranges::any_of(findings, [&](const ReportedFinding& finding) {
      return !finding.allowed && !finding.nested && is_wanted(finding);
    });
  };
  if (has([](const auto& f) { return f.IsFault(); })) return ExitStatus::kErrorFinding;
  if (has([](const auto& f) { return f.kind == FindingKind::kNotSimulated; })) {
    return ExitStatus::kNotSimulated;
  }
  if (has([](const auto& f) { return f.kind == FindingKind::kInterrupted; })) {
    return ExitStatus::kInterrupted;
  }
  return script_failed ? ExitStatus::kScriptFailed : ExitStatus::kClean;
}

}  // namespace pallas_sim
