#pragma once

#include <cstdint>
#include <vector>

#include "dma/fabric.h"
#include "dma/transfer.h"
#include "sim/observer.h"

namespace pallas_sim {

// Sends signals and transfers on their way: numbers them, times them, and feeds their semaphores.
class DmaEngine {
 public:
  // The first three must outlive it. A seed other than 0 delays each signal and transfer at random.
  DmaEngine(const Chip& chip, const Topology& topology, const Events& events, uint64_t seed);

  // An id is unique in the run. Each device counts for itself, so the order among devices plays no
  // part.
  uint64_t NextId(int device) { return static_cast<uint64_t>(device) << 40 | ++counts_[device]; }

  Fabric& fabric() { return fabric_; }
  // Numbers and times what follows as `other` would.
  void ContinueFrom(const DmaEngine& other) {
    counts_ = other.counts_;
    fabric_.ContinueFrom(other.fabric_);
  }

  // These two are called on the core's fiber, once it has caught up with the others.
  void Signal(Core& core, Semaphore& semaphore, int64_t amount, const Site* site);
  // Fills in the transfer's id, issuer and times. The caller then moves the bytes.
  void Start(Core& core, Transfer& transfer);

 private:
  Cycles Jitter(uint64_t id) const;

  const Events& events_;
  Fabric fabric_;
  uint64_t seed_;
  std::vector<uint64_t> counts_;
};

}  // namespace pallas_sim
