#pragma once

#include <atomic>
#include <deque>
#include <functional>
#include <span>
#include <string_view>

#include "programs/launch/device_state.h"
#include "programs/launch/host_resources.h"
#include "programs/options.h"

namespace pallas_sim {

class Inquiry;
class Stepper;

// The slice: its devices, and the links between them. One thread at a time may use it.
class Machine {
 public:
  // The first three must outlive it.
  Machine(const Chip& chip, const Topology& topology, const Events& events, EngineOptions options,
          std::function<void(std::string_view)> print);

  const Chip& chip() const { return chip_; }
  const Topology& topology() const { return topology_; }
  const Events& events() const { return events_; }
  const EngineOptions& options() const { return options_; }
  void Print(std::string_view line) const { print_(line); }
  HostResources& host() { return host_; }
  DmaEngine& dma() { return dma_; }
  DeviceState& device(int index) { return devices_[index]; }

  bool HasCore(const CoreId& id) const;
  Core& CoreAt(const CoreId& id) { return device(id.device).CoreAt(id, cores_made_); }

  // Takes over from another machine all that a launch which needs no other device can see of
  // earlier launches on this one. The device must have no semaphore that outlives a launch in use.
  void TakeDevice(int index, Machine& other);
  // Copies all that decides the values and the cycles of later launches from a machine of the same
  // slice, but nothing that only the checks know. It leaves out the devices that are `busy`.
  void ContinueFrom(const Machine& other, std::span<const int> busy);

  // Call it after a failed launch, so that the next one starts clean.
  void Reset(std::span<const int> devices);
  // Between programs, this reports the barrier semaphores that are not back at zero, and resets
  // their devices.
  void AbandonBarriers();
  // At the end of the run, this does the same, and also reports the carried semaphores.
  void AbandonSemaphores();

  // Set on a machine that only runs launches a second time; see second_look.h.
  Inquiry* inquiry = nullptr;
  // Set under the debugger.
  Stepper* stepper = nullptr;

  // Any thread may call the rest at any time.
  void Interrupt() { interrupted_ = true; }
  bool interrupted() const { return interrupted_.load(std::memory_order_relaxed); }
  // The clock of the core that ran last.
  Cycles progress() const { return progress_; }
  void NoteProgress(Cycles now) { progress_.store(now, std::memory_order_relaxed); }

 private:
  const Chip& chip_;
  const Topology& topology_;
  const Events& events_;
  const EngineOptions options_;
  const std::function<void(std::string_view)> print_;
  HostResources host_;
  DmaEngine dma_;
  std::deque<DeviceState> devices_;
  int cores_made_ = 0;
  std::atomic<bool> interrupted_ = false;
  std::atomic<Cycles> progress_ = 0;
};

}  // namespace pallas_sim
