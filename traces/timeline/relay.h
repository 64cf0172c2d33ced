#pragma once

#include <bit>
#include <future>
#include <mutex>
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

  // Inlined, the mark never goes through memory, which would take as long as all the rest.
  [[gnu::always_inline]] void Send(Call call, const Track& track, const Mark& mark) {
    if (filling_.size == filling_.entries.size()) [[unlikely]]
      MakeRoom();
    const auto figures = static_cast<uint32_t>(mark.figures.size());
    filling_.entries[filling_.size++] = {&track, mark.caption, mark.begin, mark.end, figures, call};
    for (const Figure& figure : mark.figures) filling_.figures.push_back(figure);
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
    // The first `size` are in use.
    std::vector<Entry> entries;
    size_t size = 0;
    std::vector<Figure> figures;
  };

  void MakeRoom();
  // Leaves the batch empty.
  void Deliver(Batch& batch) const;

  std::vector<TimelineWriter*> writers_;
  Batch filling_;
  // Guards the full batch and the writers.
  std::mutex mutex_;
  Batch full_;
  // Last, because its destructor waits for the thread that uses the others.
  std::future<void> helper_;
};

}  // namespace pallas_sim::traces
