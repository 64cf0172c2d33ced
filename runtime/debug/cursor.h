#pragma once

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "programs/compile/statement.h"
#include "programs/launch/launch_group.h"
#include "programs/launch/stepper.h"
#include "runtime/debug/goal.h"

namespace pallas_sim::debug {

// How far one group of launches has come.
struct Progress {
  struct OfCore {
    const Statement* statement = nullptr;
    // By statement: the moments at which the core began it last, and the time before that.
    std::vector<std::pair<int64_t, int64_t>> begun_at;
    int64_t moment_of_step = 0;
    bool has_ended = false;
  };

  // A copy that nobody has waited for yet.
  struct Flight {
    TransferKind kind;
    const Site* site;
    CoreId issuer;
    const Buffer* source;
    const Buffer* target;
    Extent source_extent;
    Extent target_extent;
    Cycles started_at;
    Cycles written_at;
    // It is waited for once this much has been taken from the semaphore.
    const Semaphore* semaphore;
    int64_t awaited_at;

    bool is_over() const { return semaphore->consumed >= awaited_at; }
  };

  struct OfDevice {
    // See BufferKey.
    int launch = 0;
    std::shared_ptr<const KernelCall> call;
  };

  LaunchGroup* group = nullptr;
  int64_t moment = 0;
  int64_t accesses = 0;
  int launches = 0;
  std::map<int, OfDevice> devices;
  // By Core::index.
  std::vector<OfCore> cores;
  std::vector<Flight> flights;
  size_t flights_after_pruning = 0;
};

// Follows a machine, and holds its thread wherever a Goal says. Another thread steers it, and may
// look at the machine from when Wait returns a stop until it calls Resume.
class Cursor : public Observer, public Stepper {
 public:
  // Empty if no stop comes in time, or after Wake.
  std::optional<Stop> Wait(std::chrono::milliseconds patience);
  void Resume(Goal goal);
  // Any thread may call these two at any time. The first asks for a stop at the next moment.
  void Pause() { is_pausing_ = true; }
  void Wake();

  // The rest is for a cursor that has stopped. The first throws std::logic_error if it has not.
  const Progress& progress() const;
  const Machine& machine() const { return *machine_; }
  BufferFacts FactsOf(const Buffer& buffer) const;
  // These two give null for a launch that is over.
  DeviceLaunch* LaunchOn(int device) const;
  Buffer* Find(const BufferKey& key) const;

  bool WantsAccesses() const override { return true; }
  void OnLaunchBegin(const Core& launcher, const Launch& launch) override;
  void OnCoreBegin(const Core& core) override;
  void OnCoreEnd(const Core& core) override { StateOf(core).has_ended = true; }
  void OnGridStepBegin(const Core& core) override;
  void OnAccess(const Core& core, const Access& access) override;
  void OnTransfer(const Core& core, const Transfer& transfer) override;

  void OnAdd(LaunchGroup& group, const LaunchRequest& request) override;
  void OnRoundBegin(LaunchGroup& /*group*/) override { Arm(); }
  void OnRoundEnd(LaunchGroup& group) override;
  void OnRelease(LaunchGroup& group, bool halts) override;
  void OnStatement(const CoreExecution& execution, const Statement& statement) override;
  void OnReturnTo(const CoreExecution& execution, const Statement* statement) override {
    StateOf(execution.core()).statement = statement;
  }

 protected:
  // Returns once the other thread has called Resume, or at once if nobody steers.
  void Hold(Stop stop);
  // With false, this lets go of the machine's thread for good, or until it is called with true.
  void SetSteered(bool is_steered);
  // Each load, store and transfer comes here, unless no watch is on its buffers.
  virtual void OnCounted(const Core& /*core*/) {}
  // A write has met a watch. The run then stops at its next moment.
  virtual void OnWatched(Write write);

  Machine* machine_ = nullptr;
  Progress* progress_ = nullptr;
  Goal goal_;
  // A search has to count every access.
  bool watches_all_ = false;

 private:
  Progress::OfCore& StateOf(const Core& core) { return progress_->cores[core.index]; }
  // Brings the traps and the buffers' watchers up to date with the goal.
  void Arm();
  bool Means(const Watch& watch, const Buffer& buffer) const;
  bool IsTrapped(const CoreExecution& execution, const Statement& statement) const;
  void NoteWrite(const Core& core, const Access& write, const Transfer* transfer);

  // By a statement's index, of whichever kernel.
  std::vector<std::vector<const Trap*>> traps_;
  std::vector<Write> writes_;
  std::atomic<bool> is_pausing_ = false;

  mutable std::mutex mutex_;
  std::condition_variable changed_;
  std::optional<Stop> news_;
  bool is_held_ = false;
  bool is_steered_ = false;
  bool is_woken_ = false;
};

}  // namespace pallas_sim::debug
