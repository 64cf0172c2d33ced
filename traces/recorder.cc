#include "traces/recorder.h"

#include "traces/kernel_report.h"
#include "traces/profiler.h"

namespace pallas_sim {

struct Recorder::State {
  State(const Chip& chip, const Topology& topology)
      : chip(chip), profiler(topology.device_count()) {}

  const Chip& chip;
  traces::Profiler profiler;
};

absl::StatusOr<std::unique_ptr<Recorder>> Recorder::Create(RecorderOptions options,
                                                           const Chip& chip,
                                                           const Topology& topology,
                                                           Events& events) {
  if (!options.trace_path.empty() || !options.html_path.empty()) {
    return absl::UnimplementedError("this build writes no timelines");
  }
  auto state = std::make_unique<State>(chip, topology);
  events.Subscribe(state->profiler);
  return std::unique_ptr<Recorder>(new Recorder(std::move(state)));
}

Recorder::Recorder(std::unique_ptr<State> state) : state_(std::move(state)) {}
Recorder::~Recorder() = default;

std::string Recorder::KernelsJson(size_t skip) const {
  return traces::KernelsJson(state_->profiler.Launches(skip), state_->chip);
}

absl::Status Recorder::Finish(std::string_view /*findings_json*/) { return absl::OkStatus(); }

}  // namespace pallas_sim
