#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "runtime/capture/records.h"
#include "runtime/session.h"

namespace pallas_sim {

// A run as `--capture` stored it: all that its session was asked to do, in order.
struct Capture {
  struct Array {
    ElementType type = ElementType::kI32;
    Shape shape;
    // Arrays with one number had one address. An array of a timing-only run may have none.
    std::optional<int64_t> buffer;
    // An operand's bytes.
    std::string_view values;
    // Whether it has HostArray::undefined, and what that holds for an operand.
    bool is_followed = false;
    std::string_view marks;
    std::shared_ptr<const Provenance> provenance;
  };

  struct Launch {
    // Which of the KernelSpec steps it is.
    int64_t call = 0;
    int device = 0;
    std::vector<Array> operands;
    std::vector<Array> results;
  };

  // The program learnt that this launch, counted from 0, had ended.
  struct Ended {
    int64_t launch = 0;
  };

  // See Session::ReportRefusal.
  struct Refusal {
    int64_t call = 0;
  };

  // What the program said of its devices outside kernels.
  struct Meeting {
    // The method of Session that it stands for.
    enum class Call : uint8_t {
      kNoteMeeting,
      kBeginProgram,
      kReach,
      kStopProgram,
      kAddPlan,
      kBeginPlan,
      kEndPlan
    };

    Call call = Call::kNoteMeeting;
    // All of a program that begins, or the one that reaches the waypoint.
    std::vector<int> devices;
    // An index into `waypoints`.
    int64_t waypoint = 0;
    // The arguments of the last three calls.
    std::string_view plan_json;
    int64_t plan_or_run = 0;
    bool failed = false;
  };

  // See Session::EndProgram.
  struct ProgramEnd {
    bool failed = false;
  };

  // See Session::TakeNewErrors.
  struct ErrorsTaken {};

  // Errors are one line, which starts with the path.
  static absl::StatusOr<Capture> Read(const std::string& path,
                                      capture::Ending ending = capture::Ending::kRequired);
  static absl::StatusOr<Capture> Parse(std::string bytes,
                                       capture::Ending ending = capture::Ending::kRequired);

  // Takes the steps on a new session, such as one made from `options`, and finishes it. Findings
  // are no failure: they are in the session.
  absl::Status Replay(Session& session) const;

  SessionOptions options;
  std::vector<std::variant<KernelSpec, Refusal, FindingPolicy, Meeting, Launch, Ended, ProgramEnd,
                           UndefinedOutcome, ErrorsTaken>>
      steps;
  // What the values point into.
  std::shared_ptr<const std::string> file;
  std::vector<Waypoint> waypoints;
};

}  // namespace pallas_sim
