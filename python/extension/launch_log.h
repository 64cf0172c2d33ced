#pragma once

#include <cstdint>
#include <mutex>
#include <optional>
#include <span>
#include <tuple>
#include <vector>

#include "runtime/session.h"

namespace pallas_sim {

// Copies of the launches that a program makes, which another session can make again without XLA.
// Fitting a chip's figures times the same launches hundreds of times.
class LaunchLog {
 public:
  // The ElementType, the shape and, if it has values, their bytes in words.
  using Array = std::tuple<int, std::vector<int64_t>, std::optional<std::vector<uint64_t>>>;
  // The call, the device, the operands and the results.
  using Entry = std::tuple<int64_t, int, std::vector<Array>, std::vector<Array>>;

  void Start();
  // Does nothing before Start.
  void Add(int64_t call, int device, std::span<const HostArray> operands,
           std::span<const HostArray> results);
  std::vector<Entry> Take();

  // Starts the launches in order, and returns once all have ended.
  static void Replay(Session& session, std::vector<Entry> entries);

 private:
  std::mutex mutex_;
  bool started_ = false;
  std::vector<Entry> entries_;
};

}  // namespace pallas_sim
