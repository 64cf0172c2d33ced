#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "checks/finding_log.h"
#include "programs/kernel_spec.h"
#include "programs/options.h"
#include "sim/chip.h"
#include "sim/topology.h"
#include "traces/recorder.h"

namespace pallas_sim {

struct SessionOptions {
  // A built-in chip's name, or the path of a chip file.
  std::string chip = "v6e";
  // The text of a chip file. Where there is one, `chip` only names it in errors.
  std::string chip_text;
  // 0 means 1, or as many as `topology` has.
  int devices = 0;
  std::string topology;
  EngineOptions engine;
  // False runs no check that an observer makes. It is there to measure what they cost.
  bool checks = true;
  FindingPolicy policy;
  RecorderOptions recorder;
  // Where to store the run for a replay; see capture/capture.h. Empty means nowhere.
  std::string capture_path;
  // What findings and timelines quote.
  SourceFiles sources;
  // Keep a hash of each launch's results, to compare schedules by.
  bool hash_results = false;
  // A device that others wait for counts as never launching once the process has been idle for the
  // first time, or no device has launched for the second.
  std::chrono::milliseconds idle_timeout{1500};
  std::chrono::milliseconds launch_timeout{600'000};
  // Takes each line of `debug_print`. Null means standard error.
  std::function<void(std::string_view)> print;
};

// One run of a program on one simulated slice: the machine, its checks and its traces. Every method
// is safe to call from any thread.
class Session {
 public:
  // Gets OK, or the text of the launch's error findings.
  using Done = std::function<void(absl::Status)>;

  struct Progress {
    int64_t launches = 0;
    // Empty while nothing runs.
    std::string kernel;
    Cycles cycles = 0;
  };

  struct ResultHash {
    std::string kernel;
    const Site* site = nullptr;
    int device = 0;
    int64_t call = 0;
    int64_t repeat = 0;
    uint64_t hash = 0;
  };

  // Fails for a bad chip, slice or output path, with one line that says why.
  static absl::StatusOr<std::unique_ptr<Session>> Create(SessionOptions options);
  ~Session();

  const Chip& chip() const;
  const Topology& topology() const;

  // Returns the call's number. What is wrong with the kernel is reported when it is launched.
  int64_t Register(KernelSpec spec);
  // Reports that now, and returns the text of the error. Empty if there is none.
  std::string ReportRefusal(int64_t call);
  // Frees a call that will not be launched again.
  void Unregister(int64_t call);
  // Whether a timing-only run of the call needs each operand's values.
  std::vector<bool> NeededOperands(int64_t call);

  // Runs the call on one device of the slice. A call that needs no other device ends before this
  // returns. Otherwise `done` is called later, on the session's own thread.
  void Launch(int64_t call, int device, std::vector<HostArray> operands,
              std::vector<HostArray> results, Done done);

  // The devices have met since their last launches: a program has begun, or has run one of XLA's
  // collectives. None of them can then be a launch ahead.
  void NoteMeeting();
  // A program of several devices has ended. Gives the text of the errors that only now show; after
  // a failure there are none, and the next program starts clean.
  absl::Status EndProgram(bool failed);

  // Applies to findings from now on.
  void SetPolicy(const FindingPolicy& policy);

  // Halts what is running with an `interrupted` finding, and fails later launches. It only sets a
  // flag, so a signal handler may call it.
  void Interrupt();
  // Never blocks on a running launch.
  Progress progress() const;

  // Calls `use` between launches, to read or change what has been gathered so far.
  void Inspect(const std::function<void(FindingLog&, Recorder&)>& use);
  std::vector<ResultHash> result_hashes() const;

  // Ends the run: the last checks, then the trace, the page and the capture. Later launches fail.
  absl::Status Finish();

 private:
  struct State;
  explicit Session(std::unique_ptr<State> state);
  std::unique_ptr<State> state_;
};

}  // namespace pallas_sim
