#pragma once

#include <cstdint>
#include <limits>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "host/source_files.h"
#include "sim/chip.h"
#include "sim/coverage.h"
#include "sim/observer.h"
#include "sim/topology.h"
#include "traces/program_time.h"

namespace pallas_sim {

struct RecorderOptions {
  // Where the Perfetto trace and the HTML page go. Empty means none.
  std::string trace_path;
  std::string html_path;
  // These limit both timelines, and leave the analysis whole. An empty one means all.
  std::string kernel_glob;
  std::vector<int> devices;
  double from_seconds = 0;
  double to_seconds = std::numeric_limits<double>::infinity();
  // Whatever quotes a line takes it from a copy of this. The session sets it.
  SourceFiles sources;
  // For one of several processes: its name, and a number from 1 that keeps the ids in its trace
  // apart from the others', so that the traces can be joined end to end.
  std::string process_name;
  int process_number = 0;
  // Make the experiments behind the advice on every launch, and on long ones too.
  bool advises_fully = false;
};

// One entry of the report's `kernels`.
struct LaunchEntry {
  std::string name;
  Cycles cycles = 0;
  // Its analysis in words, and the whole entry as a JSON object.
  std::string text;
  std::string json;
};

// Everything that explains a run's time: the analysis of each launch, and the timelines.
class Recorder {
 public:
  // Subscribes to `events`. The chip and the topology must outlive it. Fails for a path that
  // cannot be written.
  static absl::StatusOr<std::unique_ptr<Recorder>> Create(RecorderOptions options, const Chip& chip,
                                                          const Topology& topology, Events& events);
  // For a run whose timeline goes into another run's page. It writes no file; see PageData.
  static std::unique_ptr<Recorder> CreateForInset(const RecorderOptions& outer, const Chip& chip,
                                                  const Topology& topology, Events& events);
  ~Recorder();

  // A JSON array of the report's `kernels`: one entry for each launch, on however many devices, in
  // an order that is the same in every run. Beside the report's own keys each has its analysis,
  // and that in words as "text". It leaves out the first `skip` entries.
  std::string KernelsJson(size_t skip = 0) const;
  // The same entries. Launches that went alike share one.
  std::vector<std::shared_ptr<const LaunchEntry>> Launches(size_t skip = 0) const;

  // Makes an observer that adds the launches of another machine to these. It is null where there
  // are timelines, which can follow only one machine.
  std::unique_ptr<Observer> ProfilerForAnotherThread();

  // These four are for runtime/plans. A launch that is *beside* leaves the TensorCore free, and the
  // bytes are those that the device's launches have moved since the last call.
  void AddProgramEvent(const ProgramEvent& event);
  void AddProgram(const ProgramTime& time);
  void SetBeside(int device, bool is_beside);
  int64_t TakeHbmBytes(int device);
  // The programs that have ended since the last call.
  ProgramTime TakePrograms();
  // Returns every device's events since the last call, and says whether to keep them from now on.
  std::vector<ProgramEvent> TakeProgramEvents(bool keeps);

  // For the timelines, from a log that is about to be cleared.
  void KeepFindings(std::string_view findings_json);

  // Completes the timelines. `findings_json` is FindingLog::ToJson().
  absl::Status Finish(std::string_view findings_json, const Coverage& coverage = {});
  // In place of that, for an inset: what its page shows, as JSON.
  std::string PageData();

 private:
  struct State;
  explicit Recorder(std::unique_ptr<State> state);
  std::unique_ptr<State> state_;
};

}  // namespace pallas_sim
