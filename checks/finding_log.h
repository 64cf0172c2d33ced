#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "checks/schedule_results.h"
#include "host/source_files.h"
#include "sim/observer.h"

namespace pallas_sim {

// Allows the findings that match all of its set fields, at any of their sites.
struct AllowRule {
  std::optional<FindingKind> kind;
  // A glob on the end of the path, such as "kernels/*.py".
  std::string file;
  int line = 0;
  // A glob on the kernel's name.
  std::string kernel;
  // Where the rule was given, such as "pyproject.toml".
  std::string source;
};

struct FindingPolicy {
  // Warnings count as errors.
  bool strict = false;
  std::vector<AllowRule> allow;
};

// Findings with one key fold into one.
std::string KeyOf(const Finding& finding);

// Gathers findings, and folds those of one kind at the same lines into one, with a count.
class FindingLog : public Observer {
 public:
  // The clock is for putting the slack of races in words.
  FindingLog(FindingPolicy policy, uint64_t seed, SourceFiles sources = {}, double clock_hz = 1e9);
  ~FindingLog() override;

  void OnLaunchBegin(const Core& launcher, const Launch& launch) override;
  void OnFinding(const Finding& finding) override;

  // Applies to findings from now on.
  void SetPolicy(FindingPolicy policy);
  // The plain text of the errors that were seen since the last call and are not allowed, also of
  // those that had been seen before. Empty if there were none.
  std::string TakeNewErrors();
  // Their kinds. It takes nothing.
  std::vector<FindingKind> NewErrorKinds() const;
  // Each allow rule of any policy so far, in words, and whether a finding has matched it.
  const std::map<std::string, bool>& rules() const;
  // Asks for a witness of each race that was seen since the last call, unless it is allowed, has
  // one that shows damage, or has been asked for in several launches.
  void FindWitnesses(absl::FunctionRef<Witness(const RacePair&)> find);
  void AddExploration(const std::string& kernel, const Exploration& exploration);
  // By kernel.
  const std::map<std::string, Exploration>& explorations() const;
  // Forgets those and the findings, so that the next test's findings are its own.
  void Clear();

  // A JSON array of the report's `findings`, allowed ones included, in an order that is the same in
  // every run. Beside the report's own keys each has "allowed", "count", "devices", "kernel",
  // "cycle", "seed", and its whole text as "text" and "colored_text". A site also has "column",
  // "end_line", "end_column" (as in Site) and "label". A deadlock has "blocked": see BlockedCore.
  // Findings with one "key" fold into one. A site in a mesh has its coordinates as "mesh". A race
  // has "slack_cycles", and may have a "witness", with the data of its "page" if there is one.
  std::string ToJson() const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace pallas_sim
