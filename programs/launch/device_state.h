#pragma once

#include <cstdint>
#include <map>
#include <tuple>
#include <vector>

#include "dma/engine.h"
#include "memory/origins.h"
#include "programs/launch/cross_launch_state.h"
#include "semaphores/builtin.h"

namespace pallas_sim {

// All of one device that outlives a launch.
class DeviceState {
 public:
  // `dma` numbers the semaphores.
  explicit DeviceState(DmaEngine& dma) : dma_(dma) {}

  // Makes the core on its first use, and then gives it the index `cores_made++`.
  Core& CoreAt(const CoreId& id, int& cores_made);
  Semaphores MakeSemaphores(SemaphoreKind kind, const CoreId& owner, const Site* site,
                            const std::shared_ptr<const Semaphore::Array>& array);
  // `key` tells several of one kind apart. `site` is where it is first used.
  const Semaphores& Builtin(const CoreId& owner, BuiltinSemaphore builtin, const Site* site,
                            uint64_t key = 0);
  // The barrier semaphores that are not back at zero.
  std::vector<const Semaphore*> UnfinishedBarriers() const;
  // Drops every semaphore, and the buffers that were kept for them.
  void Reset();
  // See Machine::ContinueFrom.
  void ContinueFrom(const DeviceState& other, int& cores_made);

  CrossLaunchState& cross_launch() { return cross_launch_; }
  Origins& origins() { return origins_; }

 private:
  DmaEngine& dma_;
  std::map<CoreId, Core> cores_;
  std::map<std::tuple<CoreId, BuiltinSemaphore, uint64_t>, Semaphores> builtins_;
  CrossLaunchState cross_launch_;
  Origins origins_;
};

}  // namespace pallas_sim
