#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <vector>

#include "programs/kernel_spec.h"
#include "programs/launch/allocation.h"

namespace pallas_sim {

// What one device's launches hand on to later ones: semaphores that are a kernel's operands or
// results, and the buffers that a transfer on them may still be using.
//
// XLA holds such a semaphore as an s32 array, in which the launch leaves a handle. A buffer is
// known again by its address, its shape and a sample of its bytes. It keeps its history, but never
// its bytes: XLA may move them, and put another array in their place.
class CrossLaunchState {
 public:
  // The handle in `array`, or 0.
  static uint32_t HandleIn(const HostArray& array);
  uint32_t NewHandle();

  // Null until Keep has been called for it.
  Semaphores Find(uint32_t handle, const CoreId& owner) const;
  void Keep(uint32_t handle, const CoreId& owner, Semaphores semaphores);

  // The buffer that an earlier launch had for this array, or null.
  std::shared_ptr<Allocation> TakeBuffer(const HostArray& array);
  void KeepBuffer(std::shared_ptr<Allocation> buffer, const void* address);

  bool has_semaphores() const { return !semaphores_.empty(); }
  // Forgets the semaphores that are back at zero after a launch, and the buffers if none is left.
  void Prune();
  std::vector<const Semaphore*> Unfinished() const;
  void Clear();
  // See Machine::ContinueFrom.
  void ContinueFrom(const CrossLaunchState& other);

 private:
  struct KeptBuffer {
    std::shared_ptr<Allocation> buffer;
    uint64_t sample = 0;
  };

  std::map<std::pair<uint32_t, CoreId>, Semaphores> semaphores_;
  std::map<const void*, KeptBuffer> buffers_;
  uint32_t handles_ = 0;
};

}  // namespace pallas_sim
