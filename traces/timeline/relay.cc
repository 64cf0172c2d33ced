#include "traces/timeline/relay.h"

#include <span>
#include <utility>

namespace pallas_sim::traces {

void Relay::MakeRoom() {
  if (filling_.entries.empty()) return filling_.entries.resize(kBatchEntries);
  if (delivery_.valid()) delivery_.get();
  std::swap(filling_, delivering_);
  filling_.entries.resize(kBatchEntries);
  // Deferred where no thread can be had.
  delivery_ =
      std::async(std::launch::async | std::launch::deferred, [this] { Deliver(delivering_); });
}

void Relay::Drain() {
  if (delivery_.valid()) delivery_.get();
  Deliver(filling_);
}

void Relay::Deliver(Batch& batch) const {
  for (TimelineWriter* writer : writers_) {
    const Figure* figures = batch.figures.data();
    for (const Entry& entry : std::span(batch.entries).first(batch.size)) {
      const Track& track = *entry.track;
      const Mark mark = {entry.caption, entry.begin, entry.end, {figures, entry.figures}};
      figures += entry.figures;
      switch (entry.call) {
        case Call::kDeclare:
          writer->Declare(track);
          break;
        case Call::kOpen:
          writer->Open(track, mark);
          break;
        case Call::kClose:
          writer->Close(track, mark.end);
          break;
        case Call::kSlice:
          writer->Slice(track, mark);
          break;
        case Call::kInstant:
          writer->Instant(track, mark);
          break;
        case Call::kSample:
          writer->Sample(track, mark.begin, std::bit_cast<double>(mark.end));
          break;
      }
    }
  }
  batch.size = 0;
  batch.figures.clear();
}

}  // namespace pallas_sim::traces
