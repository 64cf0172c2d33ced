#pragma once

#include <deque>
#include <limits>
#include <vector>

#include "traces/timeline/captions.h"
#include "traces/timeline/marks.h"
#include "traces/timeline/relay.h"

namespace pallas_sim::traces {

// The cycles [from, to) that the timelines keep.
struct TimeWindow {
  bool Holds(Cycles time) const { return time >= from && time < to; }
  bool Meets(Cycles begin, Cycles end) const { return begin < to && (end > from || begin >= from); }

  Cycles from = 0;
  Cycles to = std::numeric_limits<Cycles>::max();
};

// Streams are numbered with the devices first, and then the links of each chip.
int StreamCount(const Topology& topology);

class Timeline;

// Draws on one track. It clips to the window, and never goes back in time.
class Pen {
 public:
  Pen(Timeline& timeline, Track track) : timeline_(timeline), track_(std::move(track)) {}

  // Where the last mark ended.
  Cycles cursor() const { return cursor_; }

  void Open(const Mark& span);
  void Close(Cycles time);
  void CloseAll(Cycles time);
  void Slice(const Mark& slice);
  void Instant(const Mark& instant);
  void Sample(Cycles time, double value);
  // Writes a counter's value from before the window, if no later sample has done so.
  void Flush();

 private:
  struct Span {
    const Caption* caption = nullptr;
    Cycles begin = 0;
    Figures figures;
  };

  // Writes what must come before a mark: the track itself, and the spans that began earlier.
  void Prepare() {
    if (track_.number < 0 || spans_written_ < spans_.size()) CatchUp();
  }
  void CatchUp();
  void Send(Relay::Call call, const Mark& mark);

  Timeline& timeline_;
  // The writers' thread reads it, so it has its cache lines to itself.
  alignas(64) Track track_;
  alignas(64) Cycles cursor_ = 0;
  std::vector<Span> spans_;
  // A span is written once it is known to reach into the window.
  size_t spans_written_ = 0;
  double value_before_window_ = 0;
};

// The tracks of a run, and the writers that get their marks.
class Timeline {
 public:
  // `devices` are those to keep; empty means all.
  Timeline(const Topology& topology, std::span<const int> devices, TimeWindow window,
           SourceFiles sources);

  // The writer must outlive this.
  void AddWriter(TimelineWriter& writer) { relay_.AddWriter(writer); }

  Captions& captions() { return captions_; }
  const TimeWindow& window() const { return window_; }
  bool Keeps(int device) const { return kept_[device]; }
  // Fills in the stream. A track that is never drawn on appears nowhere.
  Pen& AddTrack(Track track);
  // An arrow's number: never 0, and the same in every run.
  int64_t NewFlow(int device) { return ++flows_[device] * std::ssize(flows_) + device; }
  // Returns when the writers have every mark.
  void Finish();

 private:
  friend class Pen;

  TimeWindow window_;
  std::vector<bool> kept_;
  std::vector<int64_t> flows_;
  Captions captions_;
  std::deque<Pen> pens_;
  std::vector<int> tracks_in_stream_;
  // Last, because its thread reads the tracks and the captions.
  Relay relay_;
};

}  // namespace pallas_sim::traces
