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
#include "runtime/waypoint.h"
#include "sim/chip.h"
#include "sim/coverage.h"
#include "sim/topology.h"
#include "traces/recorder.h"

namespace pallas_sim {

namespace debug {
class LiveRun;
}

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
  // The watchdog gives up on a device that a launch waits for once nothing has been heard of any
  // device for the second time. Where the caller announces no program, and so gives no facts, it
  // also gives up once the whole process has been idle for the first.
  std::chrono::milliseconds idle_timeout{1500};
  std::chrono::milliseconds launch_timeout{600'000};
  // Takes each line of `debug_print`. Null means standard error.
  std::function<void(std::string_view)> print;
  // The caller launches each device's kernels from a thread of its own, as XLA does. Launches that
  // need no other device can then run side by side, and divide `engine.threads` among them.
  bool has_thread_per_device = false;
  // Up to 8 observers of the caller's own. Each serves this session alone, and must outlive it.
  std::vector<Observer*> observers;
  // Count the lines and branches that run. A run with a page does so in any case.
  bool counts_coverage = false;
  // Compile kernels so that SkipProducts has an effect.
  bool can_skip_products = false;
  // Not public: how the debugger stops the run. See debug/live_run.h.
  std::shared_ptr<debug::LiveRun> debugged;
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
  // The same as a status, which also has the kinds; see errors.h.
  absl::Status Refusal(int64_t call);
  // Frees a call that will not be launched again.
  void Unregister(int64_t call);
  // Whether a timing-only run of the call needs each operand's values.
  std::vector<bool> NeededOperands(int64_t call);

  // Runs the call on one device of the slice. A call that needs no other device ends before this
  // returns, unless its program is announced. Otherwise `done` may be called later, on another
  // thread.
  void Launch(int64_t call, int device, std::vector<HostArray> operands,
              std::vector<HostArray> results, Done done);

  // Takes what a TPU would run around a program's kernels, as plans/plan.h describes, and returns
  // the plan's number. Without a plan, a program's launches follow each other at once.
  absl::StatusOr<int64_t> AddPlan(std::string_view json);
  void RemovePlan(int64_t plan);
  // These go around each run of such a program. The first returns the number that the second takes.
  int64_t BeginPlan(int64_t plan);
  void EndPlan(int64_t run, bool failed);

  // Reports what the caller has seen undefined data do between launches; see HostArray.
  void ReportUndefined(const UndefinedOutcome& outcome);
  // The errors among those that no launch has failed for yet.
  absl::Status TakeNewErrors();

  // All devices have met since their last launches, so none of them can be a launch ahead. An
  // announced program says that more exactly, with waypoints.
  void NoteMeeting();

  // Announces a program of several devices. Each must then go on to a waypoint of kind kProgramEnd,
  // one launch or waypoint at a time. A device that one of those fails for is *stopped*: it may
  // skip what is left, and must skip the collective of a waypoint that failed. The others stop soon
  // after.
  absl::Status BeginProgram(std::vector<int> devices);
  // Returns the waypoint's number.
  int64_t AddWaypoint(Waypoint waypoint);
  // `done` is called once the device may go on, as for a launch.
  void Reach(int64_t waypoint, int device, Done done);
  // The program has failed outside its kernels, as in a host callback. Stops all its devices.
  void StopProgram();
  // A program of several devices has ended. Gives the text of the errors that only now show; after
  // a failure there are none, and the next program starts clean.
  absl::Status EndProgram(bool failed);

  // Blocks until `has_ended`, which some launch's or waypoint's `done` makes true. The caller
  // starts nothing meanwhile, so a device that has not come never will.
  void WaitFor(const std::function<bool()>& has_ended);

  // Gives the text of a source file that is not on the disk, before a kernel that names it.
  void AddSource(const std::string& file, std::string text);

  // Applies to findings from now on.
  void SetPolicy(const FindingPolicy& policy);

  // Halts what is running with an `interrupted` finding, and fails later launches. It only sets a
  // flag, so a signal handler may call it.
  void Interrupt();
  // Neither blocks on a running launch.
  bool interrupted() const;
  Progress progress() const;

  // Calls `use` between launches, to read or change what has been gathered so far.
  void Inspect(const std::function<void(FindingLog&, Recorder&)>& use);
  std::vector<ResultHash> result_hashes() const;
  // The counts since the last call. A point that has not run comes only once.
  Coverage TakeCoverage();
  // Says whether launches from now on skip the matrix products that decide no address or branch,
  // and so give wrong results. Returns how many were skipped since the last call.
  int64_t SkipProducts(bool skips);
  // Between programs: reports what is left on semaphores, as Finish does, and then starts clean.
  void StartAfresh();

  // Ends the run: the last checks, then the trace, the page and the capture. Later launches fail.
  absl::Status Finish();

 private:
  struct State;
  explicit Session(std::unique_ptr<State> state);
  std::unique_ptr<State> state_;
};

}  // namespace pallas_sim
