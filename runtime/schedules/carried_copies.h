#pragma once

#include <cstdint>
#include <deque>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "checks/races/race_pair.h"
#include "dma/late_copy.h"
#include "programs/launch/device_launch.h"

namespace pallas_sim::schedules {

// A copy that an earlier launch has started, in the terms of the launches that it races with.
struct CarriedCopy {
  // An allocation, or one of the semaphores that outlive a launch, by its number there.
  struct Place {
    size_t launch = 0;
    int number = 0;
  };

  // Puts it in flight again in a rerun of those launches, which have yet to run.
  std::unique_ptr<LateCopy> Restart(std::span<DeviceLaunch* const> launches,
                                    Lateness lateness) const;

  // Its accesses and semaphores are gone, and so are the buffers of the views.
  Transfer transfer;
  View source;
  View target;
  // What the target held before, packed, and which bits of that were undefined, if any.
  std::vector<std::byte> overwritten;
  std::vector<std::byte> undefined;

  Place target_place;
  std::optional<Place> source_place;
  std::optional<Place> on_read;
  std::optional<Place> on_written;
};

// Remembers what the copies that can outlive their launch have overwritten. Their bytes move at
// their start like any copy's, and a witness in a later launch has to take that back.
class CarriedCopies : public Observer {
 public:
  explicit CarriedCopies(Machine& machine) : machine_(machine) {}

  // The copy of that side, if it is one of these and the launches have its target.
  std::optional<CarriedCopy> Find(const RacePair::Side& side,
                                  std::span<DeviceLaunch* const> launches) const;

  void OnLaunchBegin(const Core& launcher, const Launch& launch) override;
  void OnAllocateSemaphore(const Core& launcher, const Semaphore& semaphore) override;
  void OnTransfer(const Core& core, const Transfer& transfer) override;
  void OnWait(const Core& core, const Wait& wait) override;

 private:
  struct Entry {
    CarriedCopy copy;
    int64_t step = 0;
    // Buffers are told by the numbers in their notes, and semaphores by their ids.
    int64_t source = 0;
    int64_t target = 0;
    uint64_t on_read = 0;
    uint64_t on_written = 0;
    // The device whose present launch has waited for it, or -1.
    int awaited_on = -1;
  };

  int64_t NumberOf(const Buffer& buffer);

  Machine& machine_;
  std::deque<Entry> entries_;
  int64_t buffers_numbered_ = 0;
};

}  // namespace pallas_sim::schedules
