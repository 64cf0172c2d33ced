#include <algorithm>
#include <cstring>
#include <future>
#include <map>
#include <new>

#include "host/byte_pool.h"
#include "runtime/capture/capture.h"

namespace pallas_sim {
namespace {

// Stands in for XLA, which owns the arrays and starts a launch once those before it have ended.
class Player {
 public:
  Player(const Capture& capture, Session& session) : session_(session) {
    for (const Waypoint& waypoint : capture.waypoints)
      waypoints_.push_back(session.AddWaypoint(waypoint));
    for (const auto& step : capture.steps) {
      if (const auto* launch = std::get_if<Capture::Launch>(&step)) {
        Measure(launch->operands);
        Measure(launch->results);
      }
    }
  }

  void operator()(const KernelSpec& spec) {
    calls_.push_back(session_.Register(spec));
    has_peers_.push_back(spec.devices.size() > 1);
  }
  void operator()(Capture::Refusal refusal) { session_.ReportRefusal(calls_.at(refusal.call)); }
  void operator()(const UndefinedOutcome& outcome) { session_.ReportUndefined(outcome); }
  void operator()(Capture::ErrorsTaken /*step*/) { session_.TakeNewErrors().IgnoreError(); }
  void operator()(const FindingPolicy& policy) { session_.SetPolicy(policy); }

  void operator()(const Capture::Meeting& meeting) {
    switch (meeting.call) {
      case Capture::Meeting::Call::kNoteMeeting:
        return session_.NoteMeeting();
      case Capture::Meeting::Call::kBeginProgram:
        in_program_ = true;
        return refusal_.Update(session_.BeginProgram(meeting.devices));
      case Capture::Meeting::Call::kReach:
        return session_.Reach(waypoints_.at(meeting.waypoint), meeting.devices.at(0),
                              Begin(meeting.devices.at(0), arrival_));
      case Capture::Meeting::Call::kStopProgram:
        return session_.StopProgram();
      case Capture::Meeting::Call::kAddPlan:
        return refusal_.Update(session_.AddPlan(meeting.plan_json).status());
      case Capture::Meeting::Call::kBeginPlan:
        session_.BeginPlan(meeting.plan_or_run);
        return;
      case Capture::Meeting::Call::kEndPlan:
        return session_.EndPlan(meeting.plan_or_run, meeting.failed);
    }
  }

  void operator()(const Capture::Launch& launch) {
    const bool has_peers = has_peers_.at(launch.call);
    Session::Done done =
        Begin(in_program_ && has_peers ? std::optional(launch.device) : std::nullopt,
              ends_.emplace_back());
    session_.Launch(calls_.at(launch.call), launch.device, Arrays(launch.operands),
                    Arrays(launch.results), std::move(done));
  }

  void operator()(Capture::ProgramEnd end) {
    session_.EndProgram(end.failed).IgnoreError();
    in_program_ = false;
  }

  void operator()(const Capture::Ended& ended) {
    const absl::Status& status = Await(ends_.at(ended.launch));
    // The other failures are findings, or follow from them.
    if (absl::IsInvalidArgument(status) || absl::IsResourceExhausted(status))
      refusal_.Update(status);
  }

  const absl::Status& refusal() const { return refusal_; }

 private:
  struct Buffer {
    size_t bytes = 0;
    PooledBytes block;
  };

  using End = std::shared_future<absl::Status>;

  const absl::Status& Await(const End& end) {
    const auto has_ended = [&] {
      return end.wait_for(std::chrono::seconds(0)) == std::future_status::ready;
    };
    if (!has_ended()) session_.WaitFor(has_ended);
    return end.get();
  }

  // Returns what completes `end`. A device of an announced program does one thing at a time.
  Session::Done Begin(std::optional<int> device, End& end) {
    const auto promise = std::make_shared<std::promise<absl::Status>>();
    end = promise->get_future().share();
    if (device.has_value()) {
      const End previous = std::exchange(latest_[*device], end);
      if (previous.valid()) Await(previous).IgnoreError();
    }
    return [promise](absl::Status status) { promise->set_value(std::move(status)); };
  }

  void Measure(const std::vector<Capture::Array>& arrays) {
    for (const Capture::Array& array : arrays) {
      if (!array.buffer.has_value()) continue;
      size_t& bytes = buffers_[*array.buffer].bytes;
      bytes = std::max(bytes, HostArray{nullptr, array.type, array.shape}.bytes());
    }
  }

  std::vector<HostArray> Arrays(const std::vector<Capture::Array>& arrays) {
    std::vector<HostArray> placed;
    for (const Capture::Array& array : arrays) {
      HostArray& host = placed.emplace_back(HostArray{nullptr, array.type, array.shape});
      if (array.is_followed) {
        host.undefined = std::make_shared<UndefinedElements>(
            UndefinedElements{{array.marks.begin(), array.marks.end()}, array.provenance});
      }
      if (!array.buffer.has_value()) continue;
      Buffer& buffer = buffers_.at(*array.buffer);
      if (!buffer.block) buffer.block = pool_.Take(buffer.bytes);
      host.data = buffer.block.data();
      if (!array.values.empty()) std::memcpy(host.data, array.values.data(), array.values.size());
    }
    return placed;
  }

  Session& session_;
  BytePool pool_;
  // None is freed before the end, or another could take an address that the engine still knows.
  std::map<int64_t, Buffer> buffers_;
  std::vector<int64_t> calls_;
  std::vector<bool> has_peers_;
  std::vector<int64_t> waypoints_;
  // Of each launch, of the latest arrival at a waypoint, and of the latest of either on each
  // device.
  std::vector<End> ends_;
  End arrival_;
  std::map<int, End> latest_;
  bool in_program_ = false;
  absl::Status refusal_;
};

}  // namespace

absl::Status Capture::Replay(Session& session) const {
  Player player(*this, session);
  absl::Status status;
  try {
    for (const auto& step : steps) std::visit(player, step);
    status = player.refusal();
  } catch (const std::bad_alloc&) {
    status =
        absl::ResourceExhaustedError("the host has too little memory for the capture's arrays");
  }
  status.Update(session.Finish());
  return status;
}

}  // namespace pallas_sim
