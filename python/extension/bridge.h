#pragma once

#include <cstdint>
#include <memory>
#include <mutex>
#include <string>
#include <utility>

#include "absl/status/status.h"
#include "runtime/session.h"

namespace pallas_sim {

// A session as XLA's threads see it. Compiled programs name it by its id and may outlive it.
class Bridge {
 public:
  static std::shared_ptr<Bridge> Open(std::unique_ptr<Session> session);
  // Null once the bridge is gone.
  static std::shared_ptr<Bridge> Find(int64_t id);

  Bridge(int64_t id, std::unique_ptr<Session> session) : id_(id), session_(std::move(session)) {}
  ~Bridge();

  int64_t id() const { return id_; }
  Session& session() { return *session_; }

  // Takes the outcome of a launch in a program of several devices, and returns what to tell XLA.
  // If XLA stopped one device, the others would wait for it in their next collective until XLA
  // aborts the process. So the error is held, and raised when the program has ended.
  absl::Status Hold(absl::Status status);
  // Ends a program. Returns the text of its first error, or nothing.
  std::string TakeHeldError();
  // Ends the run. Nobody takes held errors after that, so none is held.
  absl::Status Finish();

 private:
  const int64_t id_;
  std::mutex mutex_;
  bool finished_ = false;
  absl::Status held_;
  int64_t launches_since_held_ = 0;
  // Last, so that launches that end while it is destroyed still find the rest.
  const std::unique_ptr<Session> session_;
};

}  // namespace pallas_sim
