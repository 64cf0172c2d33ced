#pragma once

#include <cstddef>
#include <optional>
#include <span>
#include <vector>

#include "programs/launch/device_launch.h"
#include "programs/launch/inquiry.h"

namespace pallas_sim {

// Whether a launch has to keep the inputs that it overwrites.
bool MayRunAgain(const Program& program, const EngineOptions& options);

// Owns the arrays of launches that are run again.
class RerunArrays {
 public:
  // The launch's own inputs, as they were, and new results. Empty if it has overwritten an input
  // and kept no copy.
  std::optional<LaunchRequest> RequestLike(DeviceLaunch& launch);

 private:
  void* NewArray(size_t bytes) { return arrays_.emplace_back(pool_.Take(bytes)).data(); }

  BytePool pool_;
  std::vector<PooledBytes> arrays_;
};

// The undefined bits of an output. It is empty if there are none.
std::vector<std::byte> ShadowOfOutput(DeviceLaunch& launch, Buffer& output);

// Runs launches that have finished again, with probes, and leaves them and their machine alone.
class Rerun {
 public:
  // The launches are in the order of their devices, and must outlive this.
  Rerun(const Machine& machine, std::span<DeviceLaunch* const> launches);

  // Returns the last marked element and what the marks have reached, if they reach a result.
  std::optional<Hazard> Answer(Inquiry& inquiry);

 private:
  struct Repeated {
    DeviceLaunch* original = nullptr;
    LaunchRequest request;
    // By result: what the first run left undefined, which has a finding of its own.
    std::vector<std::vector<std::byte>> undefined;
  };

  static bool FindInOutputs(const Repeated& repeated, DeviceLaunch& again, Hazard& hazard);

  const Machine& machine_;
  std::vector<Repeated> launches_;
  RerunArrays arrays_;
};

}  // namespace pallas_sim
