#include "runtime/debug/live_run.h"

namespace pallas_sim::debug {

void LiveRun::Attach(Machine& machine, const FindingLog& log, SourceFiles sources) {
  machine_ = &machine;
  machine.stepper = this;
  log_ = &log;
  sources_ = std::move(sources);
}

void LiveRun::TurnTo(LaunchGroup& group) {
  current_ = &groups_[&group];
  if (current_->recording == nullptr) current_->recording = std::make_shared<Recording>(*machine_);
  progress_ = &current_->progress;
  progress_->group = &group;
}

void LiveRun::OnAdd(LaunchGroup& group, const LaunchRequest& request) {
  TurnTo(group);
  Cursor::OnAdd(group, request);
  current_->recording->Add(group, request);
}

void LiveRun::OnRoundBegin(LaunchGroup& group) {
  TurnTo(group);
  Hold({.reason = Stop::Reason::kRoundBegin});
}

void LiveRun::OnRoundEnd(LaunchGroup& group) {
  current_->recording->EndRound(group, progress_->moment + 1);
  Cursor::OnRoundEnd(group);
}

void LiveRun::OnRelease(LaunchGroup& group, bool halts) {
  TurnTo(group);
  current_->recording->KeepOperands(most_kept_bytes_);
  Cursor::OnRelease(group, halts);
  if (progress_->devices.empty()) groups_.erase(&group);
  current_ = nullptr;
  progress_ = nullptr;
}

void LiveRun::OnFinding(const Finding& finding) {
  if (current_ == nullptr || finding.kind == FindingKind::kInterrupted) return;
  const auto site = [&](size_t label) {
    return label < finding.labels.size() ? finding.labels[label].site : nullptr;
  };
  if (!current_->findings.emplace(finding.kind, finding.severity, site(0), site(1)).second) return;
  finding_ = finding;
  Hold({.reason = Stop::Reason::kFinding});
}

}  // namespace pallas_sim::debug
