#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "checks/finding_log.h"
#include "host/output_file.h"
#include "sim/coverage.h"
#include "traces/recorder.h"

namespace pallas_sim {

enum class ExitStatus : uint8_t {
  kClean = 0,
  kScriptFailed = 1,
  kUsage = 2,
  kErrorFinding = 3,
  kNotSimulated = 4,
  kInterrupted = 130,
};

// A finding as the report has it. It no longer needs the session that saw it.
struct ReportedFinding {
  // Whether it is an error that the kernel is to blame for.
  bool IsFault() const;
  // Its object in the report's `findings`.
  std::string ToJson() const;
  // Adds a last line to its text.
  void AddNote(std::string_view note);

  FindingKind kind = FindingKind::kRace;
  Severity severity = Severity::kError;
  bool allowed = false;
  // It comes from a run inside this one, and so does not count for the exit status.
  bool nested = false;
  int64_t count = 0;
  // For a race.
  std::optional<Cycles> slack;
  // Its witness changes the result, or hangs.
  bool shows_damage = false;
  // The test that showed it, and the nested run or child process. Either may be empty.
  std::string test;
  std::string origin;
  std::string text;
  std::string colored_text;
  // See FindingLog::ToJson: the key, and an object of all that has no member here.
  std::string key;
  std::string other_fields;
};

// What a run found and launched, with the runs and processes inside it. The command, the plugin,
// Python and the replay all get their files, text and exit status from here.
class Report {
 public:
  using Launch = std::shared_ptr<const LaunchEntry>;

  // Each finding is folded into an earlier one of its kind at the same lines, if there is one.
  // Races stay in the order of their slack.
  void Add(ReportedFinding finding);
  void AddFindings(const FindingLog& log);
  // Leaves out the first `skip`.
  void AddLaunches(const Recorder& recorder, size_t skip = 0);
  void Merge(const Report& other);
  // Says of all that is here so far where it comes from, such as "a child process".
  void SetOrigin(const std::string& origin, bool nested);
  // Gives the key to each launch that is here so far, unless it has it.
  void MarkLaunches(const std::string& key, const std::string& value);

  // Writes report version 1.
  void Write(OutputFile& file) const;
  // For another process of this release: all of the report, on one line.
  std::string Serialize() const;
  static absl::StatusOr<Report> Deserialize(std::string_view text);

  ExitStatus status(bool script_failed) const;

  // Allowed ones included.
  std::vector<ReportedFinding> findings;
  // Launches that went alike share one entry.
  std::vector<Launch> launches;
  ProgramTime program;
  // See FindingLog::rules.
  std::map<std::string, bool> rules;
  // See FindingLog::explorations.
  std::map<std::string, Exploration> explorations;
  // Kernels that went to JAX's own interpreter.
  int64_t interpreted = 0;
  // What else escaped the checks, each as a sentence.
  std::set<std::string> not_checked;
  // The runs inside this one, in words.
  std::set<std::string> nested_runs;
  bool timing_only = false;
  // Empty unless the run was asked to count it.
  Coverage coverage;

 private:
  Launch Share(const Launch& launch);

  // By their JSON.
  std::map<std::string_view, Launch> distinct_launches_;
};

}  // namespace pallas_sim
