#include "traces/timeline/timeline.h"

#include <algorithm>

namespace pallas_sim::traces {
namespace {

constexpr int kLinksPerChip = 6;

}  // namespace

int StreamCount(const Topology& topology) {
  const int chips = topology.ChipOf(topology.device_count() - 1) + 1;
  return topology.device_count() + chips * kLinksPerChip;
}

[[gnu::always_inline]] inline void Pen::Send(Relay::Call call, const Mark& mark) {
  timeline_.relay_.Send(call, track_, mark);
}

void Pen::CatchUp() {
  if (track_.number < 0) {
    track_.number = timeline_.tracks_in_stream_[track_.stream]++;
    Send(Relay::Call::kDeclare, {});
  }
  for (; spans_written_ < spans_.size(); ++spans_written_) {
    const Span& span = spans_[spans_written_];
    const Mark mark = {.caption = span.caption,
                       .begin = std::max(span.begin, timeline_.window_.from),
                       .figures = span.figures};
    Send(Relay::Call::kOpen, mark);
  }
}

void Pen::Open(const Mark& span) {
  cursor_ = std::max(cursor_, span.begin);
  spans_.push_back({span.caption, cursor_, {span.figures.begin(), span.figures.end()}});
}

void Pen::Close(Cycles time) {
  if (spans_.empty()) return;
  const TimeWindow& window = timeline_.window_;
  cursor_ = std::max(cursor_, time);
  if (window.Meets(spans_.back().begin, cursor_)) Prepare();
  if (spans_written_ == spans_.size()) {
    --spans_written_;
    Send(Relay::Call::kClose, {.end = std::min(cursor_, window.to)});
  }
  spans_.pop_back();
}

void Pen::CloseAll(Cycles time) {
  while (!spans_.empty()) Close(time);
}

void Pen::Slice(const Mark& slice) {
  const TimeWindow& window = timeline_.window_;
  const Cycles begin = std::max(cursor_, slice.begin);
  cursor_ = std::max(begin, slice.end);
  if (!window.Meets(begin, cursor_)) return;
  Prepare();
  Send(Relay::Call::kSlice,
       {slice.caption, std::max(begin, window.from), std::min(cursor_, window.to), slice.figures});
}

void Pen::Instant(const Mark& instant) {
  if (!timeline_.window_.Holds(instant.begin)) return;
  Prepare();
  cursor_ = std::max(cursor_, instant.begin);
  Send(Relay::Call::kInstant, {instant.caption, cursor_, cursor_, instant.figures});
}

void Pen::Sample(Cycles time, double value) {
  cursor_ = std::max(cursor_, time);
  if (cursor_ < timeline_.window_.from) {
    value_before_window_ = value;
    return;
  }
  if (value_before_window_ != 0) Flush();
  if (cursor_ >= timeline_.window_.to) return;
  Prepare();
  timeline_.relay_.SendSample(track_, cursor_, value);
}

void Pen::Flush() {
  const double value = std::exchange(value_before_window_, 0);
  if (value == 0) return;
  Prepare();
  timeline_.relay_.SendSample(track_, timeline_.window_.from, value);
}

Timeline::Timeline(const Topology& topology, std::span<const int> devices, TimeWindow window,
                   SourceFiles sources)
    : window_(window),
      kept_(topology.device_count(), devices.empty()),
      flows_(topology.device_count()),
      captions_(std::move(sources)),
      tracks_in_stream_(StreamCount(topology)) {
  for (const int device : devices) kept_[device] = true;
}

Pen& Timeline::AddTrack(Track track) {
  track.stream = track.device;
  if (const std::optional<Link>& link = track.link) {
    track.stream = static_cast<int>(kept_.size()) + link->from_chip * kLinksPerChip +
                   link->axis * 2 + (link->forward ? 1 : 0);
  }
  return pens_.emplace_back(*this, std::move(track));
}

void Timeline::Finish() {
  for (Pen& pen : pens_) pen.Flush();
  relay_.Drain();
}

}  // namespace pallas_sim::traces
