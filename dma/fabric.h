#pragma once

#include <memory>

#include "dma/transfer.h"
#include "sim/chip.h"
#include "sim/topology.h"

namespace pallas_sim {

// The memory ports, stream engines and links that transfers share. It decides only how long things
// take. A transfer books what it needs when it starts, behind those that started before it.
class Fabric {
 public:
  // Both must outlive it.
  Fabric(const Chip& chip, const Topology& topology);
  ~Fabric();

  // For a transfer that starts at `transfer.started_at`, delayed by `extra_latency`. One subcore's
  // pushes and scatters end in order.
  TransferTimes Book(const Transfer& transfer, Cycles extra_latency);
  // What earlier launches have read and written then has no bearing on a device's HBM.
  void NoteLaunch(int device, Cycles begin);
  Cycles SignalLatency(const CoreId& from, const CoreId& to) const;
  // Exchanges what is booked on one device's own ports.
  void SwapPorts(int device, Fabric& other);
  // Takes a copy of all that is booked on a fabric of the same slice.
  void ContinueFrom(const Fabric& other);

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace pallas_sim
