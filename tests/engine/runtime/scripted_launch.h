#pragma once

#include <functional>
#include <map>
#include <optional>
#include <vector>

#include "checks/checks.h"
#include "checks/finding_log.h"
#include "programs/launch/launch_group.h"

namespace pallas_sim {

// A real launch on vector subcores, whose kernel is a C++ function. That can do what no Pallas
// kernel can, such as have any core load from HBM and wait on any semaphore.
class ScriptedLaunch : private Observer {
 public:
  // Both arrays are aliased to inputs, and hold this many words. Word i of `memory` starts as
  // 1000 + i, and `seen` as zeros.
  static constexpr int kWords = 256;

  // What a subcore can reach.
  struct Scene {
    View Semaphore(int number) const;

    CoreExecution& execution;
    View memory;
    View seen;
    View semaphores;
  };
  using Script = std::function<void(int subcore, const Scene&)>;

  // It runs the launch once. All findings but races are allowed.
  ScriptedLaunch(int subcores, EngineOptions options, Script script);
  ~ScriptedLaunch() override { group_->Halt(); }

  // What the session does after a launch has run.
  void TryOtherSchedules();

  const LaunchGroup& group() const { return *group_; }
  const FindingLog& log() const { return log_; }
  const std::vector<Finding>& findings() const { return findings_; }
  static const Site* Line(int line);

 private:
  void OnFinding(const Finding& finding) override { findings_.push_back(finding); }

  Events events_;
  FindingLog log_;
  Checks checks_;
  std::vector<Finding> findings_;
  Machine machine_;
  std::vector<int32_t> inputs_;
  std::vector<int32_t> results_;
  std::optional<LaunchGroup> group_;
};

}  // namespace pallas_sim
