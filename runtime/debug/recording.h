#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <vector>

#include "programs/launch/launch_group.h"

namespace pallas_sim::debug {

// All that it takes to run one group of launches again, to the same values and cycles.
class Recording {
 public:
  struct Round {
    // The slice as it was when the round's launches were added.
    std::unique_ptr<Machine> before;
    // The devices that were in the middle of a launch then.
    std::vector<int> busy;
    std::vector<LaunchRequest> requests;
    // Its last moment, or 0 while it runs.
    int64_t end = 0;
  };

  // The machine must outlive the replays.
  explicit Recording(const Machine& machine) : machine_(machine) {}

  void Add(const LaunchGroup& group, const LaunchRequest& request);
  void EndRound(const LaunchGroup& group, int64_t moment);
  // Copies the operands that are still the caller's, who takes them back when their launch ends. If
  // that makes more than `most_bytes`, the recording is lost instead.
  void KeepOperands(int64_t most_bytes);

  const Machine& machine() const { return machine_; }
  const std::vector<Round>& rounds() const { return rounds_; }
  bool is_lost() const { return is_lost_; }
  int64_t bytes() const { return bytes_; }

 private:
  Round& OpenRound(const LaunchGroup& group);
  bool Owns(const HostArray& array) const;
  void Keep(HostArray& array);
  void Lose();

  const Machine& machine_;
  Events nobody_;
  std::vector<Round> rounds_;
  BytePool pool_;
  std::map<const void*, PooledBytes> copies_;
  int64_t bytes_ = 0;
  bool is_lost_ = false;
};

}  // namespace pallas_sim::debug
