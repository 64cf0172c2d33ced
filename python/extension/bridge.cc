#include "extension/bridge.h"

#include <map>

namespace pallas_sim {
namespace {

// A loop that waits for a failed kernel's result to change would never end, so after this many more
// launches on each device XLA hears of the error after all.
constexpr int64_t kLaunchesAfterError = 1000;

// XLA calls a plain function with plain attributes, so the way from an id to its bridge is global.
struct Directory {
  std::mutex mutex;
  int64_t next_id = 0;
  std::map<int64_t, std::weak_ptr<Bridge>> bridges;
};

Directory& TheDirectory() {
  static auto* const directory = new Directory;
  return *directory;
}

}  // namespace

std::shared_ptr<Bridge> Bridge::Open(std::unique_ptr<Session> session) {
  Directory& directory = TheDirectory();
  const std::lock_guard lock(directory.mutex);
  auto bridge = std::make_shared<Bridge>(directory.next_id++, std::move(session));
  directory.bridges[bridge->id()] = bridge;
  return bridge;
}

std::shared_ptr<Bridge> Bridge::Find(int64_t id) {
  Directory& directory = TheDirectory();
  const std::lock_guard lock(directory.mutex);
  const auto found = directory.bridges.find(id);
  return found == directory.bridges.end() ? nullptr : found->second.lock();
}

Bridge::~Bridge() {
  Directory& directory = TheDirectory();
  const std::lock_guard lock(directory.mutex);
  directory.bridges.erase(id_);
}

absl::Status Bridge::Hold(absl::Status status) {
  const std::lock_guard lock(mutex_);
  if (finished_) return status;
  held_.Update(std::move(status));
  if (held_.ok()) return held_;
  const int64_t limit = kLaunchesAfterError * session_->topology().device_count();
  return ++launches_since_held_ > limit ? held_ : absl::OkStatus();
}

absl::Status Bridge::Finish() {
  const absl::Status status = session_->Finish();
  const std::lock_guard lock(mutex_);
  finished_ = true;
  return status;
}

std::string Bridge::TakeHeldError() {
  absl::Status status;
  {
    const std::lock_guard lock(mutex_);
    launches_since_held_ = 0;
    status = std::exchange(held_, absl::OkStatus());
  }
  status.Update(session_->EndProgram(/*failed=*/!status.ok()));
  return std::string(status.message());
}

}  // namespace pallas_sim
