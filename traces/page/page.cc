#include "traces/page/page.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <set>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "host/source_files.h"
#include "traces/advice/advice_text.h"
#include "traces/kernel_report.h"
#include "traces/verdict.h"
#include "traces/web_files.h"
#include "traces/words.h"

namespace pallas_sim::traces {
namespace {

constexpr int kDataVersion = 1;
constexpr size_t kMostKernels = 200;
constexpr size_t kMostOps = 200;
// Around each line that the page names. The rest of the author's files stays out of it.
constexpr int kLinesOfContext = 4;

// The launches of one name and line.
struct Kernel {
  const LaunchSummary* longest = nullptr;
  int64_t launches = 0;
  Cycles cycles = 0;
};

std::vector<Kernel> MostTimeFirst(std::span<const LaunchSummary> launches) {
  std::map<std::pair<std::string_view, const Site*>, size_t> places;
  std::vector<Kernel> kernels;
  for (const LaunchSummary& launch : launches) {
    const Analysis& analysis = *launch.analysis;
    const auto [place, is_new] = places.try_emplace({analysis.name, analysis.site}, kernels.size());
    Kernel& kernel = is_new ? kernels.emplace_back(Kernel{&launch}) : kernels[place->second];
    if (analysis.cycles > kernel.longest->analysis->cycles) kernel.longest = &launch;
    ++kernel.launches;
    kernel.cycles += analysis.cycles;
  }
  std::ranges::stable_sort(kernels, std::greater(), &Kernel::cycles);
  return kernels;
}

Json ToJson(const Kernel& kernel, const Chip& chip) {
  const LaunchSummary& launch = *kernel.longest;
  const Bound bound = BoundOf(*launch.analysis, UtilizationOf(launch, chip));
  Json json = Json::parse(KernelJson(launch, chip));
  json["launches"] = kernel.launches;
  json["total_cycles"] = kernel.cycles;
  json["begin"] = launch.begin;
  json["bound_words"] = bound.words;
  json["advice_lines"] = AdviceInWords(launch, chip, bound.advice);
  Json& lines = json["lines"] = Json::array();
  for (const Analysis::Line& line : launch.analysis->lines) {
    if (line.site == nullptr) continue;
    lines.push_back({{"file", line.site->file},
                     {"line", line.site->line},
                     {"busy", line.busy},
                     {"stalled", line.stalled},
                     {"register_ops", line.registers.ops},
                     {"relayouts", line.registers.relayouts},
                     {"spills", line.registers.spills}});
  }
  return json;
}

Json ProgramJson(const ProgramTime& program) {
  Json json = Json::parse(program.ToJson());
  json.erase("timeline");
  Json& ops = json["ops"];
  if (ops.size() > kMostOps) ops.erase(ops.begin() + kMostOps, ops.end());
  return json;
}

std::string WordsForGap(const CoveragePoint& point) {
  using enum CoveragePoint::Kind;
  if (point.kind == kBranch) return point.arm == 0 ? "never true" : "never false";
  if (point.kind == kSwitch) return absl::StrCat("never case ", point.arm);
  if (point.kind == kFor) return point.arm == 0 ? "always empty" : "never empty";
  if (point.kind == kWhile) return point.arm == 0 ? "always empty" : "never ended";
  return "never ran";
}

// Each line that a kind of core never ran, or that has a branch which it never took.
Json NeverRan(const Coverage& coverage) {
  Json gaps = Json::array();
  for (const auto& [point, count] : coverage) {
    if (count > 0 || point.is_step()) continue;
    gaps.push_back({{"file", point.file},
                    {"line", point.line},
                    {"core", WordsFor(point.core)},
                    {"is_branch", point.is_arm()},
                    {"words", WordsForGap(point)}});
  }
  return gaps;
}

using Lines = std::map<std::string, std::set<int>>;

// Whatever has a "file" and a "line" names a place.
void CollectLines(const Json& json, Lines& lines) {
  if (!json.is_structured()) return;
  if (json.contains("file") && json.contains("line")) {
    std::set<int>& of_file = lines[json["file"].get<std::string>()];
    const int64_t line = json["line"].get<int>();
    for (int64_t near = line - kLinesOfContext; near <= line + kLinesOfContext; ++near) {
      of_file.insert(static_cast<int>(near));
    }
  }
  for (const Json& part : json) CollectLines(part, lines);
}

Json SourcesFor(const Json& data, SourceFiles files) {
  Lines lines;
  CollectLines(data, lines);
  Json sources = Json::array();
  for (const auto& [file, numbers] : lines) {
    Json texts = Json::array();
    for (const int number : numbers) {
      if (const std::string* text = files.Line(file, number)) {
        texts.push_back(Json::array({number, absl::StrReplaceAll(*text, {{"\t", "    "}})}));
      }
    }
    sources.push_back({{"path", file}, {"lines", std::move(texts)}});
  }
  return sources;
}

// Spells out control characters, but for the ends of lines.
void MakePrintable(Json& json) {
  if (json.is_string()) {
    std::vector<std::string> lines = absl::StrSplit(json.get_ref<const std::string&>(), '\n');
    for (std::string& line : lines) line = Printable(line);
    json = absl::StrJoin(lines, "\n");
  } else if (json.is_structured()) {
    for (Json& part : json) MakePrintable(part);
  }
}

// What the options keep, in words.
Json Limits(const RecorderOptions& options) {
  Json limits = Json::array();
  if (!options.kernel_glob.empty()) limits.push_back("kernels named " + options.kernel_glob);
  if (!options.devices.empty()) {
    limits.push_back(absl::StrCat(options.devices.size() == 1 ? "device " : "devices ",
                                  absl::StrJoin(options.devices, ", ")));
  }
  if (options.from_seconds > 0 || std::isfinite(options.to_seconds)) {
    limits.push_back(
        absl::StrCat("the time from ", Duration(options.from_seconds), " to ",
                     std::isfinite(options.to_seconds) ? Duration(options.to_seconds) : "the end"));
  }
  return limits;
}

Json DataOf(PageContent& content) {
  const std::vector<Kernel> kernels = MostTimeFirst(content.launches);
  Json data = {{"version", kDataVersion},
               {"chip", content.chip.name},
               {"clock_hz", content.chip.clock_hz},
               {"devices", content.topology.device_count()},
               {"shape", content.topology.shape()},
               {"limits", Limits(content.options)},
               {"launches", content.launches.size()},
               {"kernel_count", kernels.size()},
               {"kernels", Json::array()}};
  for (size_t i = 0; i < std::min(kernels.size(), kMostKernels); ++i) {
    data["kernels"].push_back(ToJson(kernels[i], content.chip));
  }
  data["program"] = ProgramJson(content.program);
  data["mesh_places"] = std::vector(content.mesh_places.begin(), content.mesh_places.end());
  data["findings"] = std::move(content.findings);
  data["captions"] = std::move(content.timeline["captions"]);
  data["left_out"] = std::move(content.timeline["left_out"]);
  data["never_ran"] = NeverRan(content.coverage);
  Json sources = SourcesFor(data, content.options.sources);
  data["sources"] = std::move(sources);
  MakePrintable(data);
  // Last, since they are large and already printable.
  data["tracks"] = std::move(content.timeline["tracks"]);
  return data;
}

}  // namespace

std::string PageData(PageContent content) {
  // With no "<" in it, nothing in the data can end its element.
  return absl::StrReplaceAll(Dump(DataOf(content)), {{"<", "\\u003c"}});
}

void WritePage(PageContent content, OutputFile& output) {
  std::string_view frame;
  std::string styles;
  std::string scripts;
  for (const EmbeddedFile& file : WebFiles()) {
    if (file.name.ends_with(".html")) frame = file.text;
    if (file.name.ends_with(".css")) styles += file.text;
    if (file.name.ends_with(".js")) scripts += file.text;
  }
  const std::string data = PageData(std::move(content));
  output.Write(absl::StrReplaceAll(
      {frame.data(), frame.size()},
      {{"/* STYLES */", styles}, {"/* DATA */", data}, {"/* SCRIPTS */", scripts}}));
}

}  // namespace pallas_sim::traces
