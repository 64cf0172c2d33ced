#include "traces/recorder.h"

#include <algorithm>
#include <cmath>
#include <optional>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/strip.h"
#include "traces/json.h"
#include "traces/kernel_report.h"
#include "traces/page/event_store.h"
#include "traces/page/page.h"
#include "traces/perfetto/perfetto_writer.h"
#include "traces/profiler.h"
#include "traces/timeline/tracer.h"

namespace pallas_sim {
namespace {

using traces::Json;

// About 35 MB of HTML.
constexpr int64_t kMostEventsInPage = 2'000'000;
constexpr int64_t kMostEventsInInset = 200'000;

Cycles CyclesIn(double seconds, const Chip& chip) {
  constexpr double kLatest = 0x1p62;
  return std::llround(std::clamp(seconds * chip.clock_hz, 0.0, kLatest));
}

absl::Status CheckLimits(const RecorderOptions& options, const Topology& topology) {
  for (const int device : options.devices) {
    if (device >= 0 && device < topology.device_count()) continue;
    return absl::InvalidArgumentError(absl::StrCat("cannot trace device ", device,
                                                   ": the last of the slice is ",
                                                   topology.device_count() - 1));
  }
  if (options.from_seconds >= 0 && options.from_seconds < options.to_seconds) return {};
  return absl::InvalidArgumentError("the trace window is empty");
}

// Leaves `file` null for an empty path.
absl::Status Open(const std::string& path, std::unique_ptr<OutputFile>& file) {
  if (path.empty()) return absl::OkStatus();
  absl::StatusOr<std::unique_ptr<OutputFile>> created = OutputFile::Create(path);
  if (!created.ok()) return created.status();
  file = *std::move(created);
  return absl::OkStatus();
}

// The marker goes to the device of the first site, whose core reads "device 3, tensor core 0".
void MarkFinding(const Json& finding, traces::Tracer& tracer) {
  traces::Caption caption = {
      .category = traces::Category::kFinding,
      .name = absl::StrCat(finding.value("severity", ""), "[", finding.value("kind", ""),
                           "]: ", finding.value("message", ""))};
  const Json devices = finding.value("devices", Json::array());
  int device = devices.empty() ? 0 : devices.front().get<int>();
  for (const Json& site : finding.value("sites", Json::array())) {
    const std::string core = site.value("core", "");
    const Site place = {site.value("file", ""), site.value("line", 0)};
    if (caption.details.empty()) {
      caption.file = place.file;
      caption.line = place.line;
      const std::string first = core.substr(0, core.find(','));
      if (!absl::SimpleAtoi(absl::StripPrefix(first, "device "), &device)) device = 0;
    }
    caption.details.emplace_back(
        absl::StrCat("site ", caption.details.size() + 1),
        absl::StrCat(ToString(place), " on ", core, ": ", site.value("label", "")));
  }
  tracer.MarkFinding(device, finding.value("cycle", Cycles{0}), finding.value("kernel", ""),
                     std::move(caption));
}

}  // namespace

struct Recorder::State {
  State(RecorderOptions options, const Chip& chip, const Topology& topology)
      : options(std::move(options)),
        chip(chip),
        topology(topology),
        sources(this->options.sources),
        summaries({this->options.advises_fully ? traces::kFullEffort : traces::kPlainEffort, chip,
                   topology}),
        profiler(topology.device_count(), summaries) {}

  absl::Status OpenTimelines();

  const RecorderOptions options;
  const Chip& chip;
  const Topology& topology;
  SourceFiles sources;
  traces::LaunchSummaries summaries;
  traces::Profiler profiler;
  // Those that are not allowed.
  std::vector<Json> findings;
  // All for the page, and those that have yet to be taken.
  ProgramTime programs;
  ProgramTime new_programs;
  bool keeps_program_events = false;
  std::vector<ProgramEvent> program_events;

  // Empty unless there is a trace or a page to write.
  std::unique_ptr<OutputFile> trace;
  std::unique_ptr<OutputFile> page;
  std::optional<traces::PerfettoWriter> perfetto;
  std::optional<traces::EventStore> page_events;
  std::optional<traces::Timeline> timeline;
  std::optional<traces::Tracer> tracer;
};

absl::Status Recorder::State::OpenTimelines() {
  if (absl::Status status = CheckLimits(options, topology); !status.ok()) return status;
  timeline.emplace(
      topology, options.devices,
      traces::TimeWindow{CyclesIn(options.from_seconds, chip), CyclesIn(options.to_seconds, chip)},
      options.sources);
  if (options.trace_path == options.html_path) {
    return absl::InvalidArgumentError("the trace and the page cannot share one file");
  }
  if (absl::Status status = Open(options.trace_path, trace); !status.ok()) return status;
  if (absl::Status status = Open(options.html_path, page); !status.ok()) return status;
  if (trace != nullptr) {
    timeline->AddWriter(perfetto.emplace(*trace, options, chip, topology, *timeline));
  }
  if (page != nullptr) {
    timeline->AddWriter(page_events.emplace(traces::StreamCount(topology), kMostEventsInPage));
  }
  tracer.emplace(*timeline, chip, topology, options.kernel_glob);
  return absl::OkStatus();
}

absl::StatusOr<std::unique_ptr<Recorder>> Recorder::Create(RecorderOptions options,
                                                           const Chip& chip,
                                                           const Topology& topology,
                                                           Events& events) {
  const bool wants_timelines = !options.trace_path.empty() || !options.html_path.empty();
  auto state = std::make_unique<State>(std::move(options), chip, topology);
  if (wants_timelines) {
    if (absl::Status status = state->OpenTimelines(); !status.ok()) return status;
    events.Subscribe(*state->tracer);
  }
  events.Subscribe(state->profiler);
  return std::unique_ptr<Recorder>(new Recorder(std::move(state)));
}

std::unique_ptr<Recorder> Recorder::CreateForInset(const RecorderOptions& outer, const Chip& chip,
                                                   const Topology& topology, Events& events) {
  auto state = std::make_unique<State>(
      RecorderOptions{.devices = outer.devices, .sources = outer.sources}, chip, topology);
  state->timeline.emplace(topology, outer.devices, traces::TimeWindow(), outer.sources);
  state->timeline->AddWriter(
      state->page_events.emplace(traces::StreamCount(topology), kMostEventsInInset));
  events.Subscribe(state->tracer.emplace(*state->timeline, chip, topology, ""));
  events.Subscribe(state->profiler);
  return std::unique_ptr<Recorder>(new Recorder(std::move(state)));
}

std::string Recorder::PageData() {
  State& state = *state_;
  state.tracer->Finish();
  return traces::PageData({state.chip, state.topology, state.options, state.summaries.Launches(0),
                           Json::array(), state.page_events->Finish(), state.tracer->MeshPlaces(),
                           Coverage(), state.programs});
}

Recorder::Recorder(std::unique_ptr<State> state) : state_(std::move(state)) {}
Recorder::~Recorder() = default;

std::vector<std::shared_ptr<const LaunchEntry>> Recorder::Launches(size_t skip) const {
  return traces::LaunchEntries(state_->summaries.Launches(skip), state_->chip, state_->sources);
}

std::unique_ptr<Observer> Recorder::ProfilerForAnotherThread() {
  if (state_->tracer.has_value()) return nullptr;
  return std::make_unique<traces::Profiler>(state_->topology.device_count(), state_->summaries);
}

std::string Recorder::KernelsJson(size_t skip) const {
  const auto append = [](std::string* text, const auto& launch) { *text += launch->json; };
  return absl::StrCat("[", absl::StrJoin(Launches(skip), ",", append), "]");
}

void Recorder::AddProgramEvent(const ProgramEvent& event) {
  if (state_->keeps_program_events) state_->program_events.push_back(event);
  if (state_->tracer.has_value()) state_->tracer->AddProgramEvent(event);
}

void Recorder::AddProgram(const ProgramTime& time) {
  if (state_->page != nullptr) state_->programs.Merge(time);
  state_->new_programs.Merge(time);
}

void Recorder::SetBeside(int device, bool is_beside) {
  if (state_->tracer.has_value()) state_->tracer->SetBeside(device, is_beside);
}

int64_t Recorder::TakeHbmBytes(int device) { return state_->summaries.TakeHbmBytes(device); }

ProgramTime Recorder::TakePrograms() { return std::exchange(state_->new_programs, {}); }

std::vector<ProgramEvent> Recorder::TakeProgramEvents(bool keeps) {
  state_->keeps_program_events = keeps;
  std::ranges::stable_sort(state_->program_events, {}, &ProgramEvent::device);
  return std::exchange(state_->program_events, {});
}

void Recorder::KeepFindings(std::string_view findings_json) {
  if (!state_->tracer.has_value()) return;
  for (Json& finding : Json::parse(findings_json)) {
    finding.erase("colored_text");
    finding.erase("key");
    if (!finding.value("allowed", false)) state_->findings.push_back(std::move(finding));
  }
}

absl::Status Recorder::Finish(std::string_view findings_json, const Coverage& coverage) {
  State& state = *state_;
  if (!state.tracer.has_value()) return absl::OkStatus();
  KeepFindings(findings_json);
  std::vector<Json> findings = std::move(state.findings);
  std::ranges::stable_sort(findings, {},
                           [](const Json& finding) { return finding.value("cycle", Cycles{0}); });
  for (const Json& finding : findings) MarkFinding(finding, *state.tracer);
  state.tracer->Finish();

  const std::vector<std::string> places = state.tracer->MeshPlaces();
  absl::Status status =
      state.perfetto.has_value() ? state.perfetto->Finish(places) : absl::OkStatus();
  if (state.page != nullptr) {
    traces::WritePage(
        {state.chip, state.topology, state.options, state.summaries.Launches(0),
         std::move(findings), state.page_events->Finish(), places, coverage, state.programs},
        *state.page);
    status.Update(state.page->Commit());
  }
  return status;
}

}  // namespace pallas_sim
