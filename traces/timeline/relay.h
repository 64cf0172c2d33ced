#pragma once

#include <bit>
#include <future>
#include <vector>

#include "traces/timeline/marks.h"

namespace pallas_sim::traces {

// Hands marks on to the writers in batches, on another thread: encoding an event and writing it can
// cost more than simulating it. The writers get all calls in order, and one at a time.
class Relay {
 public:
  enum class Call : uint8_t { kDeclare, kOpen, kClose, kSlice, kInstant, kSample };

  // The writer must outlive this, and so must the tracks and the captions.
  void AddWriter(TimelineWriter& writer) { writers_.push_back(&writer); }

  void Send(Call call, const Track& track, const Mark& mark) {
    filling_.entries.push_back({&track, mark.caption, mark.begin, mark.end,
                                static_cast<uint32_t>(mark.figures.size()), call});
    for (const Figure& figure : mark.figures) filling_.figures.push_back(figure);
    if (filling_.entries.size() == kBatchEntries) HandOver();
  }

  void SendSample(const Track& track, Cycles time, double value) {
    Send(Call::kSample, track, {.begin = time, .end = std::bit_cast<Cycles>(value)});
  }

  // Returns when the writers have everything.
  void Drain();

 private:
  static constexpr size_t kBatchEntries = 1 << 15;

  struct Entry {
    const Track* track = nullptr;
    const Caption* caption = nullptr;
    Cycles begin = 0;
    Cycles end = 0;
    uint32_t figures = 0;
    Call call = Call::kDeclare;
  };

  // Aligned, so that the two threads share no cache line.
  struct alignas(64) Batch {
    std::vector<Entry> entries;
    std::vector<Figure> figures;
  };

  void HandOver();
  // Leaves the batch empty.
  void Deliver(Batch& batch) const;

  std::vector<TimelineWriter*> writers_;
  Batch filling_;
  Batch delivering_;
  // Last, because its destructor waits for the thread that uses the others.
  std::future<void> delivery_;
};

}  // namespace pallas_sim::traces
