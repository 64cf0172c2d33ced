#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "extension/trails.h"
#include "runtime/session.h"
#include "traces/lineage/lineage.h"

namespace pallas_sim {

// A session as XLA's threads see it. Compiled programs may outlive it, and even its process. So
// they hold no number of the session's, but *keys*, which _jax/registry.py makes from their
// content.
class Bridge : public std::enable_shared_from_this<Bridge> {
 public:
  // The text of an error, and the kinds of the findings in it. Both are empty where all went well.
  using Error = std::pair<std::string, std::vector<std::string>>;

  // What a key stands for. The bridge is null if no run knows the key.
  struct Binding {
    std::shared_ptr<Bridge> bridge;
    // That of a call or of a waypoint.
    int64_t number = 0;
  };

  static Binding Find(int64_t key);
  static Error ErrorOf(const absl::Status& status);

  explicit Bridge(std::unique_ptr<Session> session) : session_(std::move(session)) {}
  ~Bridge();

  Session& session() { return *session_; }
  Trails& trails() { return trails_; }

  // It takes the key from any earlier run.
  void Bind(int64_t key, int64_t number);
  static void Unbind(int64_t key);

  // XLA passes on only the text of a failed launch's error, so its kinds wait here.
  void KeepKinds(int64_t call, const absl::Status& status);
  std::vector<std::string> TakeKinds(const std::vector<int64_t>& calls);

  // Begins a program of several devices, which `devices` lists if it has waypoints.
  // `has_hidden_collectives` says that XLA has added some of its own between its `shard_map`s.
  absl::Status BeginProgram(std::vector<int> devices, bool has_hidden_collectives);
  bool has_hidden_collectives() const;
  // Takes the outcome of a launch or a waypoint of that program, and returns what to tell XLA. If
  // XLA stopped one device, the others would wait for it in their next collective for ever. So the
  // error is held, the devices leave the program by themselves, and then it is raised.
  absl::Status Hold(int device, absl::Status status);
  Error EndProgram(bool failed);

  // Ends the run. Nobody takes held errors after that, so none is held.
  absl::Status Finish();

  // Null unless it is among the session's observers.
  std::shared_ptr<traces::Lineage> lineage;

 private:
  mutable std::mutex mutex_;
  bool finished_ = false;
  bool is_in_program_ = false;
  bool has_hidden_collectives_ = false;
  // By device, so that the one that is raised does not depend on the host's threads.
  std::map<int, absl::Status> held_;
  std::map<int64_t, std::vector<std::string>> kinds_by_call_;
  Trails trails_;
  // Last, so that launches that end while it is destroyed still find the rest.
  const std::unique_ptr<Session> session_;
};

}  // namespace pallas_sim
