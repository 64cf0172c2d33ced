#pragma once

#include <map>
#include <memory>
#include <set>
#include <string>
#include <tuple>

#include "checks/finding_log.h"
#include "runtime/debug/cursor.h"
#include "runtime/debug/recording.h"

namespace pallas_sim::debug {

// The cursor of a session's own machine, which also records each group of launches. It stops at the
// beginning of each round, and the first time that a group has a finding at some lines.
class LiveRun final : public Cursor {
 public:
  // A recording is lost when its launches end, if their operands take more than this.
  explicit LiveRun(int64_t most_kept_bytes) : most_kept_bytes_(most_kept_bytes) {}

  // The session calls it.
  void Attach(Machine& machine, const FindingLog& log, SourceFiles sources);
  // The run stops only while this is true.
  using Cursor::SetSteered;

  // These two are for a run that has stopped.
  const std::shared_ptr<Recording>& recording() const { return current_->recording; }
  std::string FindingsJson() const { return log_->ToJson(); }
  // The finding that it has stopped for, which may have been folded into another in the log.
  const Finding& finding() const { return finding_; }
  const SourceFiles& sources() const { return sources_; }

  void OnAdd(LaunchGroup& group, const LaunchRequest& request) override;
  void OnRoundBegin(LaunchGroup& group) override;
  void OnRoundEnd(LaunchGroup& group) override;
  void OnRelease(LaunchGroup& group, bool halts) override;
  void OnFinding(const Finding& finding) override;

 private:
  struct Followed {
    Progress progress;
    std::shared_ptr<Recording> recording;
    std::set<std::tuple<FindingKind, Severity, const Site*, const Site*>> findings;
  };

  // While a group waits for its next round, a launch that needs no other device runs in another.
  void TurnTo(LaunchGroup& group);

  const int64_t most_kept_bytes_;
  const FindingLog* log_ = nullptr;
  SourceFiles sources_;
  std::map<const LaunchGroup*, Followed> groups_;
  // Null between rounds.
  Followed* current_ = nullptr;
  Finding finding_;
};

}  // namespace pallas_sim::debug
