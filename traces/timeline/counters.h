#pragma once

#include <map>
#include <queue>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_set.h"
#include "memory/buffer.h"
#include "traces/timeline/timeline.h"

namespace pallas_sim::traces {

// Adds up transfers, each at an even pace, into GB/s.
class BandwidthCounter {
 public:
  BandwidthCounter(Pen& pen, double clock_hz, double peak_bytes_per_second)
      : pen_(pen), clock_hz_(clock_hz), peak_(peak_bytes_per_second) {}

  // No later transfer may begin before `now`.
  void Add(Cycles now, Cycles begin, Cycles end, int64_t bytes);
  void Finish();

 private:
  // When, and by how many bytes a second. Integers, so that the sum returns to exactly 0.
  using Change = std::pair<Cycles, int64_t>;

  void DrawBefore(Cycles time);

  Pen& pen_;
  const double clock_hz_;
  const double peak_;
  std::priority_queue<Change, std::vector<Change>, std::greater<>> changes_;
  int64_t rate_ = 0;
  int64_t drawn_ = 0;
};

// The bytes in use in each on-chip memory of one device, in padded tiles.
class MemoryCounters {
 public:
  explicit MemoryCounters(Timeline& timeline) : timeline_(timeline) {}

  // For the whole launch. They are drawn together, by BeginLaunch.
  void Reserve(const Buffer& buffer);
  void BeginLaunch(Cycles now);
  void EnterScope(Cycles now, const Buffer& buffer);
  void LeaveScope(Cycles now, const Buffer& buffer);
  void EndLaunch(Cycles now);

 private:
  struct Memory {
    void Draw(Cycles now) const { pen->Sample(now, static_cast<double>(bytes)); }

    Pen* pen = nullptr;
    int64_t bytes = 0;
  };

  // Null for one that is not on the chip.
  Memory* MemoryOf(const Buffer& buffer);

  Timeline& timeline_;
  std::map<std::pair<CoreId, MemorySpace>, Memory> memories_;
  absl::flat_hash_set<const Buffer*> in_scope_;
};

}  // namespace pallas_sim::traces
