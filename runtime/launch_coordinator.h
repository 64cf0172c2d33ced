#pragma once

#include <condition_variable>
#include <deque>
#include <functional>
#include <map>
#include <mutex>
#include <optional>
#include <set>
#include <thread>
#include <vector>

#include "absl/status/status.h"
#include "checks/finding_log.h"
#include "programs/launch/launch_group.h"
#include "runtime/running_program.h"
#include "runtime/schedules/other_schedules.h"
#include "runtime/side_machine.h"
#include "runtime/watchdog.h"

namespace pallas_sim {

// Decides when launches run, so that nothing depends on the order in which they arrive.
//
// A launch that needs no other device runs at once, on its caller's thread, and on a side machine
// if there are any and its program has several devices. The others wait until every device of their
// program stands still: in a launch, at a waypoint, or at its end. They then run together in a
// *round*, on the coordinator's thread. Each device keeps its own clock, so one may be well ahead
// of the others in simulated time.
//
// The Session documents the public methods. Each takes the mutex, and calls no `done` with it held.
class LaunchCoordinator {
 public:
  using Done = std::function<void(absl::Status)>;

  // See SessionOptions.
  struct Timeouts {
    Watchdog::Duration idle;
    Watchdog::Duration total;
  };

  // `mutex` guards the machine, the log and this object. The first four must outlive it.
  LaunchCoordinator(Machine& machine, FindingLog& log, std::mutex& mutex,
                    const OtherSchedules& other_schedules, int device_count, Timeouts timeouts)
      : machine_(machine),
        log_(log),
        mutex_(mutex),
        other_schedules_(other_schedules),
        device_count_(device_count),
        timeouts_(timeouts) {}
  ~LaunchCoordinator() { Stop(); }

  // Call it before the first launch. The machine must outlive this object.
  void AddSideMachine(SideMachine& side) { idle_sides_.push_back(&side); }

  void Launch(LaunchRequest request, Done done);
  void BeginProgram(std::vector<int> devices);
  // The waypoint must outlive the log.
  void Reach(const Waypoint& waypoint, int device, Done done);
  void StopProgram();
  absl::Status EndProgram(bool failed);
  void WaitFor(const std::function<bool()>& has_ended);
  // Ends all that is waiting. Later jobs fail.
  void Stop();

 private:
  // A launch, or an arrival at a waypoint.
  struct Job {
    int device = 0;
    LaunchRequest request;
    const Waypoint* waypoint = nullptr;
    Done done;
    // A launch pauses after it has run, so that it runs on its caller's thread.
    bool has_run = false;
  };
  using Outcomes = std::vector<std::pair<Done, absl::Status>>;

  // Why a round begins although some devices do not stand still.
  enum class Impatience : uint8_t { kNone, kCallerWaits, kWatchdog };

  void Submit(Job job);
  bool IsInProgram(const Job& job) const;
  // Runs the job or files it.
  void Proceed(Job job, Outcomes& outcomes);
  void RunAlone(Job job, Outcomes& outcomes);
  bool SuitsSideMachine(const Job& job);
  // It lets go of the lock meanwhile.
  void RunAside(Job job, std::unique_lock<std::mutex>& lock, Outcomes& outcomes);
  void EndLoneLaunch(Job job, const absl::Status& status, Outcomes& outcomes);
  bool MustPause(int device);
  void Arrive(Job job, Outcomes& outcomes);
  void Meet(const std::vector<int>& devices, const std::vector<std::pair<int, int>>& pairs);
  // After the group has run, this ends the launches that have finished, or all if they have to
  // fail.
  absl::Status Conclude(LaunchGroup& group, bool is_stuck);

  // The coordinator's thread.
  void Coordinate();
  bool HasWork() const;
  bool IsBusy(int device) const;
  std::set<int> AwaitedDevices() const;
  bool AllStandStill() const;
  bool WatchdogGivesUp();
  void Round(Impatience impatience, Outcomes& outcomes);
  void RunTogether(Impatience impatience, Outcomes& outcomes);
  std::vector<Absence> Absences(Impatience impatience) const;
  // Ends every job that waits, and stops the program's devices.
  void FailAll(const absl::Status& status, Outcomes& outcomes);

  Machine& machine_;
  FindingLog& log_;
  std::mutex& mutex_;
  const OtherSchedules& other_schedules_;
  const int device_count_;
  const Timeouts timeouts_;

  // Empty unless the caller has announced a program.
  std::optional<RunningProgram> program_;
  // A launch of several devices has failed. Until the program ends, those that communicate fail
  // without running: they would only miss what the first left undone.
  bool program_failed_ = false;

  // By device: launches that wait for a round, those that are in one, and arrivals at waypoints.
  std::map<int, std::deque<Job>> waiting_;
  std::map<int, Job> running_;
  std::map<int, Job> arrived_;
  // Jobs of devices that pause; see RunningProgram.
  std::map<int, Job> paused_;
  // Launches of other programs, whose device is in a round.
  std::vector<Job> displaced_;

  // The devices that are on a side machine or wait for one. They do not stand still.
  std::set<int> aside_;
  std::vector<SideMachine*> idle_sides_;
  int busy_sides_ = 0;
  std::condition_variable side_freed_;

  // Only the coordinator's thread changes these. The set has the devices whose launch has ended.
  std::optional<LaunchGroup> group_;
  std::set<int> left_group_;

  // See WaitFor.
  const std::function<bool()>* caller_awaits_ = nullptr;
  // A round has ended, or a launch on a side machine.
  std::condition_variable launches_ended_;

  Watchdog watchdog_;
  int64_t events_seen_ = 0;
  std::condition_variable changed_;
  bool is_asleep_ = false;
  bool stopping_ = false;
  std::thread thread_;
};

}  // namespace pallas_sim
