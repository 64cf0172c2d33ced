// Machine::ContinueFrom, and its parts.

#include <algorithm>
#include <tuple>

#include "programs/launch/machine.h"

namespace pallas_sim {
namespace {

// The copies have no waiters, and none of the observers' notes.
Semaphores CopyOf(const Semaphores& semaphores) {
  auto copies = std::make_shared<std::vector<Semaphore>>(semaphores->size());
  const auto lasting = [](auto& one) {
    return std::tie(one.kind, one.id, one.owner, one.private_to_owner, one.site, one.array,
                    one.position, one.issued, one.arrived, one.consumed, one.under_way);
  };
  for (size_t i = 0; i < copies->size(); ++i) lasting((*copies)[i]) = lasting((*semaphores)[i]);
  return copies;
}

}  // namespace

void CrossLaunchState::ContinueFrom(const CrossLaunchState& other) {
  Clear();
  handles_ = other.handles_;
  for (const auto& [key, semaphores] : other.semaphores_) semaphores_[key] = CopyOf(semaphores);
}

// A launch starts all its cores at the launcher's time, so the other clocks do not matter.
void DeviceState::ContinueFrom(const DeviceState& other, int& cores_made) {
  if (!other.cores_.empty()) {
    const auto& [id, launcher] = *other.cores_.begin();
    CoreAt(id, cores_made).now = launcher.now;
  }
  // Those that exist already have gone the same way, and a busy device may point at them.
  for (const auto& [key, semaphores] : other.builtins_) {
    if (Semaphores& own = builtins_[key]; own == nullptr) own = CopyOf(semaphores);
  }
  cross_launch_.ContinueFrom(other.cross_launch_);
}

void Machine::ContinueFrom(const Machine& other, std::span<const int> busy) {
  dma_.ContinueFrom(other.dma_);
  for (int index = 0; index < std::ssize(devices_); ++index) {
    if (std::ranges::count(busy, index) > 0) continue;
    devices_[index].ContinueFrom(other.devices_[index], cores_made_);
  }
}

}  // namespace pallas_sim
