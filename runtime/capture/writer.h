#pragma once

#include <cstdint>
#include <memory>
#include <set>
#include <span>

#include "absl/functional/function_ref.h"
#include "runtime/session.h"

namespace pallas_sim {

// Writes down all that a session is asked to do, before it does it. Safe to use from several
// threads.
class CaptureWriter {
 public:
  // `options.chip_text` must be set.
  static absl::StatusOr<std::unique_ptr<CaptureWriter>> Create(const SessionOptions& options);
  ~CaptureWriter();

  // Returns what `compile` does, which is the number of the call.
  int64_t Register(const KernelSpec& spec, absl::FunctionRef<int64_t()> compile);
  void ReportRefusal(int64_t call);
  void ReportUndefined(const UndefinedOutcome& outcome);
  void TakeNewErrors();
  void NoteMeeting();
  void BeginProgram(const std::vector<int>& devices);
  void AddWaypoint(const Waypoint& waypoint);
  void Reach(int64_t waypoint, int device);
  void StopProgram();
  void EndProgram(bool failed);
  // `files` are those that the plan names.
  void AddPlan(std::string_view json, const std::set<std::string>& files);
  void BeginPlan(int64_t plan);
  void EndPlan(int64_t run, bool failed);
  void SetPolicy(const FindingPolicy& policy);
  // Returns `done`, which now also notes the launch's end.
  Session::Done Launch(int64_t call, int device, std::span<const HostArray> operands,
                       std::span<const HostArray> results, Session::Done done);
  // Gives the file its name, or says why it could not be written. It takes nothing after that.
  absl::Status Finish();

 private:
  struct State;
  explicit CaptureWriter(std::unique_ptr<State> state);
  std::unique_ptr<State> state_;
};

}  // namespace pallas_sim
