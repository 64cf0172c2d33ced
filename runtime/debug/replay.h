#pragma once

#include <map>
#include <memory>
#include <optional>
#include <thread>

#include "runtime/debug/op_trail.h"
#include "runtime/debug/recording.h"

namespace pallas_sim::debug {

// What a replay finds out on its way, in place of stopping at watches.
struct Search {
  // It looks for the last write that meets a watch, among the accesses before this one.
  int64_t accesses = kNever;
  // If there is a core, its ops are kept from the first moment on. They are kept until the one that
  // makes the access above, which is then the `last_op`.
  std::optional<CoreId> traced_core;
  int64_t first_moment = 0;
};

// Runs a recording again, on a machine and a thread of its own, with no checks. It has stopped at
// moment 0 when it is made. The recording must outlive it, and not change meanwhile.
class Replay final : public Cursor {
 public:
  Replay(const Recording& recording, std::optional<Search> search);
  ~Replay() override;

  // The rest is for a search that has stopped. Each vector is by watch.
  const std::vector<std::optional<Write>>& last_writes() const { return last_writes_; }
  // Whether the first bit of each watch held nothing at the end of the search.
  std::vector<bool> Unwritten();
  const std::shared_ptr<const OpRecord>& last_op() const { return last_op_; }
  OpTrail& trail() { return trail_; }

  void OnOpDone(Frame& frame, const SteppedOp& op) override;
  void OnMove(const Frame& frame, Slot source, Slot target) override;
  void OnRoundEnd(LaunchGroup& group) override;

 private:
  void Run();
  void RunRounds(LaunchGroup& group);
  LaunchRequest Repeated(const LaunchRequest& request);
  bool Traces(const Frame& frame) const;
  void OnCounted(const Core& core) override;
  void OnWatched(Write write) override;

  const Recording& recording_;
  const std::optional<Search> search_;
  Events events_;
  Machine own_machine_;
  Progress own_progress_;
  const Recording::Round* round_ = nullptr;
  // The kernels again, compiled to tell of their ops.
  std::map<const Program*, std::shared_ptr<const Program>> traced_programs_;
  SiteTable sites_;
  BytePool pool_;
  std::vector<PooledBytes> results_;

  std::vector<std::optional<Write>> last_writes_;
  std::optional<std::vector<bool>> unwritten_;
  OpTrail trail_;
  std::shared_ptr<const OpRecord> last_op_;
  std::thread thread_;
};

}  // namespace pallas_sim::debug
