#include "checks/finding_log.h"

#include <fnmatch.h>

#include <algorithm>
#include <filesystem>
#include <map>
#include <nlohmann/json.hpp>
#include <set>
#include <tuple>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "checks/races/race_pair.h"
#include "checks/slack_order.h"
#include "checks/text/finding_text.h"
#include "checks/text/mesh_places.h"
#include "checks/text/wording.h"

namespace pallas_sim {
namespace {

using Json = nlohmann::ordered_json;

// The data of one launch may hide the damage that another's shows.
constexpr int kMostLaunchesForWitness = 3;

// The occurrences of one kind at the same lines. The earliest stands for all of them.
struct Fold {
  Finding first;
  // Of the launch that the first was seen in, or null.
  std::shared_ptr<const Mesh> mesh;
  int64_t count = 0;
  std::set<int> devices;
  bool allowed = false;
  // Breaks ties within a device, whose findings always come in the same order.
  int64_t sequence = 0;
  // For a race: the occurrence with the least slack, and the first that no witness was sought for.
  std::shared_ptr<const RacePair> closest;
  std::shared_ptr<const RacePair> untried;
  std::shared_ptr<const Witness> witness;
  int witnesses_sought = 0;

  void KeepCloser(const std::shared_ptr<const RacePair>& race) {
    if (race != nullptr && (closest == nullptr || race->Slack() < closest->Slack())) closest = race;
  }

  void KeepWorse(const std::shared_ptr<const Witness>& other) {
    if (other != nullptr && (witness == nullptr || other->outcome > witness->outcome)) {
      witness = other;
    }
  }

  void Add(const Finding& finding, const std::shared_ptr<const Mesh>& its_mesh,
           int64_t new_sequence) {
    const auto rank = [](const Finding& one) {
      return std::tuple(!one.points_at_cause, one.time, one.device);
    };
    if (count++ == 0 || rank(finding) < rank(first)) {
      first = finding;
      mesh = its_mesh;
      sequence = new_sequence;
    }
    KeepCloser(finding.race);
    if (untried == nullptr) untried = finding.race;
    devices.insert(finding.device);
    for (const BlockedCore& blocked : finding.blocked) devices.insert(blocked.core.device);
  }
};

using Folds = std::map<std::string, Fold>;

std::string LinesOf(const Site* site) {
  std::string lines;
  for (; site != nullptr; site = site->caller) {
    absl::StrAppend(&lines, site->file, ":", site->line, "\n");
  }
  return lines;
}

// Labels after the second only explain. A finding about a whole kernel is told apart by its words,
// since one line can launch many kernels.
std::string FoldKey(const Finding& finding, bool allowed) {
  std::set<std::string> places;
  for (size_t i = 0; i < std::min<size_t>(2, finding.labels.size()); ++i) {
    if (finding.labels[i].site != nullptr) places.insert(LinesOf(finding.labels[i].site));
  }
  const bool by_words = places.empty() || finding.kind == FindingKind::kInvalidKernel ||
                        finding.kind == FindingKind::kNotSimulated ||
                        finding.kind == FindingKind::kMemoryExceeded;
  return absl::StrCat(static_cast<int>(finding.kind), " ", static_cast<int>(finding.severity), " ",
                      allowed, " ", absl::StrJoin(places, "|"), by_words ? finding.message : "");
}

bool MatchesGlob(const std::string& glob, const std::string& text) {
  return fnmatch(glob.c_str(), text.c_str(), 0) == 0;
}

bool MatchesPlace(const AllowRule& rule, const Site& site) {
  if (rule.line != 0 && rule.line != site.line) return false;
  if (rule.file.empty()) return true;
  // A glob matches the end of a path, so "./" and "../" at its start say nothing.
  std::string glob = std::filesystem::path(rule.file).lexically_normal();
  while (glob.starts_with("../")) glob.erase(0, 3);
  const std::string file = std::filesystem::path(site.file).lexically_normal();
  return MatchesGlob(glob, file) || MatchesGlob("*/" + glob, file) ||
         MatchesGlob(rule.file, site.file);
}

// Such as "kind race, file k.py (pyproject.toml)".
std::string InWords(const AllowRule& rule) {
  std::vector<std::string> parts;
  if (rule.kind) parts.push_back("kind " + std::string(NameOf(*rule.kind)));
  if (!rule.file.empty()) parts.push_back("file " + rule.file);
  if (rule.line != 0) parts.push_back(absl::StrCat("line ", rule.line));
  if (!rule.kernel.empty()) parts.push_back("kernel " + rule.kernel);
  return absl::StrJoin(parts, ", ") + (rule.source.empty() ? "" : " (" + rule.source + ")");
}

bool Allows(const AllowRule& rule, const Finding& finding) {
  if (rule.kind && *rule.kind != finding.kind) return false;
  if (!rule.kernel.empty() && !MatchesGlob(rule.kernel, finding.kernel)) return false;
  if (rule.file.empty() && rule.line == 0) return true;
  return std::ranges::any_of(LabelsWithCallers(finding),
                             [&](const Label& label) { return MatchesPlace(rule, *label.site); });
}

// A warning says nothing new beside an error of its kind that names all of its lines. Nor does
// a race of equal bytes, beside the false `parallel` axis that has caused it.
bool IsOutdone(const Fold& warning, const Folds& folds) {
  if (warning.first.severity != Severity::kWarning || warning.allowed) return false;
  return std::ranges::any_of(folds, [&](const auto& entry) {
    const Finding& error = entry.second.first;
    const auto is_named = [&](const Label& label) {
      return std::ranges::count(error.labels, label.site, &Label::site) > 0;
    };
    const bool explains =
        error.kind == warning.first.kind ||
        (error.kind == FindingKind::kFalseIndependence && warning.first.kind == FindingKind::kRace);
    return error.severity == Severity::kError && explains && !entry.second.allowed &&
           std::ranges::all_of(warning.first.labels, is_named);
  });
}

bool ShareCause(const Fold& a, const Fold& b) {
  return !a.first.cause.empty() && a.first.cause == b.first.cause && a.first.kind == b.first.kind &&
         a.first.severity == b.first.severity && a.allowed == b.allowed;
}

// Shows the lines of `other` that `lead` does not.
void Absorb(Fold& lead, const Fold& other) {
  std::vector<Label>& labels = lead.first.labels;
  const auto lines_of = [](const Label& label) { return LinesOf(label.site); };
  for (const Label& label : other.first.labels) {
    if (label.site == nullptr || std::ranges::count(labels, lines_of(label), lines_of) > 0)
      continue;
    labels.push_back(label);
    labels.back().text.insert(0, "also: ");
  }
  lead.count += other.count;
  lead.KeepCloser(other.closest);
  lead.KeepWorse(other.witness);
  lead.devices.insert(other.devices.begin(), other.devices.end());
}

// What is shown: one fold for each cause, the earliest first, but races by their slack.
std::vector<Fold> InOrder(const Folds& folds) {
  std::vector<const Fold*> sorted;
  for (const auto& [key, fold] : folds) {
    if (!IsOutdone(fold, folds)) sorted.push_back(&fold);
  }
  std::ranges::sort(sorted, {}, [](const Fold* fold) {
    return std::tuple(fold->first.time, fold->first.device, fold->sequence);
  });
  std::vector<Fold> shown;
  for (auto next = sorted.begin(); next != sorted.end();) {
    const Fold* const first = *next;
    const auto end = std::stable_partition(
        next + 1, sorted.end(), [&](const Fold* fold) { return ShareCause(*first, *fold); });
    const std::span<const Fold* const> group(std::exchange(next, end), end);
    const Fold* const lead = *std::ranges::max_element(
        group, {}, [](const Fold* fold) { return fold->first.points_at_cause; });
    Fold& fold = shown.emplace_back(*lead);
    for (const Fold* other : group) {
      if (other != lead) Absorb(fold, *other);
    }
    if (group.size() == 1) continue;
    fold.first.notes.push_back(absl::StrCat("this stands for ", group.size(),
                                            " pairs of lines that seem to have one cause"));
  }
  PutLeastSlackFirst(shown, [](const Fold& fold) {
    return fold.closest != nullptr ? std::optional(fold.closest->Slack()) : std::nullopt;
  });
  return shown;
}

// "seen 32 times in kernel `matmul` on devices 0-7, first at grid step (0, 0), cycle 1840".
std::string WhereSeen(const Fold& fold, uint64_t seed) {
  const Finding& first = fold.first;
  std::string text = fold.count == 1 ? "seen" : absl::StrCat("seen ", fold.count, " times");
  if (!first.kernel.empty()) absl::StrAppend(&text, " in kernel ", Printable(Quoted(first.kernel)));
  absl::StrAppend(&text, " on ", Numbered("device", fold.devices),
                  fold.count == 1 ? ", at " : ", first at ");
  if (!first.grid_step.empty()) {
    absl::StrAppend(&text, "grid step (", absl::StrJoin(first.grid_step, ", "), "), ");
  }
  absl::StrAppend(&text, "cycle ", first.time);
  if (seed != 0) absl::StrAppend(&text, ", with --seed ", seed);
  return text;
}

// What the texts of one log's findings have in common.
struct Wording {
  uint64_t seed = 0;
  double clock_hz = 0;
  SourceFiles sources;
};

std::string TextOf(const Fold& fold, Wording& wording, Color color) {
  Finding finding = fold.first;
  if (fold.closest != nullptr) {
    finding.notes.push_back(fold.closest->DescribeSlack(finding.labels[0].site, wording.clock_hz));
  }
  if (fold.witness != nullptr) finding.notes.push_back(fold.witness->InWords());
  finding.notes.push_back(WhereSeen(fold, wording.seed));
  if (fold.mesh != nullptr) AddMeshPlaces(*fold.mesh, finding);
  return FindingText(finding, wording.sources, color);
}

Json SitesOf(const Finding& finding, const Mesh* mesh) {
  Json sites = Json::array();
  for (const Label& label : LabelsWithCallers(finding)) {
    Json& site = sites.emplace_back();
    site["file"] = label.site->file;
    site["line"] = label.site->line;
    const CoreId core = label.core.value_or(CoreId{.device = finding.device});
    site["core"] = ToString(core);
    for (const auto& [axis, index] :
         mesh != nullptr ? mesh->CoordinatesOf(core.device) : MeshAxes()) {
      site["mesh"][axis] = index;
    }
    site["column"] = label.site->column;
    site["end_line"] = label.site->end_line;
    site["end_column"] = label.site->end_column;
    site["label"] = label.text;
  }
  return sites;
}

Json ToJsonObject(const BlockedCore& blocked) {
  Json json;
  json["core"] = ToString(blocked.core);
  json["file"] = blocked.site != nullptr ? blocked.site->file : "";
  json["line"] = blocked.site != nullptr ? blocked.site->line : 0;
  json["semaphore"] = blocked.semaphore;
  json["holds"] = blocked.holds;
  json["wants"] = blocked.wants;
  json["waits_for"] = Json::array();
  for (const CoreId& core : blocked.waits_for) json["waits_for"].push_back(ToString(core));
  return json;
}

Json ToJsonObject(const Fold& fold, Wording& wording) {
  const Finding& first = fold.first;
  Json json;
  json["kind"] = std::string(NameOf(first.kind));
  json["severity"] = first.severity == Severity::kError ? "error" : "warning";
  json["message"] = first.message;
  json["sites"] = SitesOf(first, fold.mesh.get());
  if (!first.help.empty()) json["help"] = first.help;
  json["allowed"] = fold.allowed;
  json["key"] = KeyOf(first);
  json["count"] = fold.count;
  json["devices"] = fold.devices;
  json["kernel"] = first.kernel;
  json["cycle"] = first.time;
  json["seed"] = wording.seed;
  if (fold.closest != nullptr) json["slack_cycles"] = fold.closest->Slack();
  if (fold.witness != nullptr) json["witness"] = Json::parse(fold.witness->ToJson());
  for (const BlockedCore& blocked : first.blocked) json["blocked"].push_back(ToJsonObject(blocked));
  json["text"] = TextOf(fold, wording, Color::kNone);
  json["colored_text"] = TextOf(fold, wording, Color::kAnsi);
  return json;
}

}  // namespace

std::string KeyOf(const Finding& finding) { return FoldKey(finding, /*allowed=*/false); }

struct FindingLog::State {
  FindingPolicy policy;
  // Each text starts from a copy, since a notebook's files change during a run.
  Wording wording;
  int64_t occurrences = 0;
  Folds all;
  Folds new_errors;
  std::map<std::string, Exploration> explorations;

  std::map<std::string, bool> rules;
  // By device: that of its latest launch.
  std::map<int, std::shared_ptr<const Mesh>> meshes;

  void Add(const Finding& finding) {
    bool allowed = false;
    for (const AllowRule& rule : policy.allow) {
      if (Allows(rule, finding)) allowed = rules[InWords(rule)] = true;
    }
    const std::string key = FoldKey(finding, allowed);
    const std::shared_ptr<const Mesh>& mesh = meshes[finding.device];
    Fold& fold = all[key];
    fold.allowed = allowed;
    fold.Add(finding, mesh, ++occurrences);
    if (!allowed && finding.severity == Severity::kError)
      new_errors[key].Add(finding, mesh, occurrences);
  }
};

FindingLog::FindingLog(FindingPolicy policy, uint64_t seed, SourceFiles sources, double clock_hz)
    : state_(std::make_unique<State>(State{.wording = {seed, clock_hz, std::move(sources)}})) {
  SetPolicy(std::move(policy));
}

FindingLog::~FindingLog() = default;

void FindingLog::OnLaunchBegin(const Core& /*launcher*/, const Launch& launch) {
  state_->meshes[launch.device] = launch.mesh;
}

void FindingLog::OnFinding(const Finding& finding) {
  if (state_->policy.strict && finding.severity == Severity::kWarning) {
    Finding error = finding;
    error.severity = Severity::kError;
    error.notes.emplace_back("this is a warning that --strict makes an error");
    state_->Add(error);
  } else {
    state_->Add(finding);
  }
}

void FindingLog::SetPolicy(FindingPolicy policy) {
  for (const AllowRule& rule : policy.allow) state_->rules.try_emplace(InWords(rule), false);
  state_->policy = std::move(policy);
}

const std::map<std::string, bool>& FindingLog::rules() const { return state_->rules; }

std::vector<FindingKind> FindingLog::NewErrorKinds() const {
  std::vector<FindingKind> kinds;
  for (const auto& [key, fold] : state_->new_errors) kinds.push_back(fold.first.kind);
  return kinds;
}

std::string FindingLog::TakeNewErrors() {
  Wording wording = state_->wording;
  std::vector<std::string> texts;
  for (const Fold& fold : InOrder(state_->new_errors)) {
    texts.push_back(TextOf(fold, wording, Color::kNone));
  }
  state_->new_errors.clear();
  return absl::StrJoin(texts, "\n");
}

void FindingLog::FindWitnesses(absl::FunctionRef<Witness(const RacePair&)> find) {
  for (auto& [key, fold] : state_->all) {
    const std::shared_ptr<const RacePair> race = std::exchange(fold.untried, nullptr);
    if (race == nullptr || fold.allowed) continue;
    const bool is_shown = fold.witness != nullptr && fold.witness->ShowsDamage();
    if (!is_shown && fold.witnesses_sought++ < kMostLaunchesForWitness) {
      fold.KeepWorse(std::make_shared<const Witness>(find(*race)));
    }
    const auto error = state_->new_errors.find(key);
    if (error != state_->new_errors.end()) error->second.witness = fold.witness;
  }
}

void FindingLog::AddExploration(const std::string& kernel, const Exploration& exploration) {
  state_->explorations[kernel].Add(exploration);
}

const std::map<std::string, Exploration>& FindingLog::explorations() const {
  return state_->explorations;
}

void FindingLog::Clear() {
  state_->explorations.clear();
  state_->all.clear();
  state_->new_errors.clear();
}

std::string FindingLog::ToJson() const {
  Wording wording = state_->wording;
  Json findings = Json::array();
  for (const Fold& fold : InOrder(state_->all)) {
    findings.push_back(ToJsonObject(fold, wording));
  }
  return findings.dump(-1, ' ', false, Json::error_handler_t::replace);
}

}  // namespace pallas_sim
