#include "traces/page/event_store.h"

#include <algorithm>
#include <array>
#include <bit>
#include <tuple>

#include "absl/strings/escaping.h"
#include "protozero/buffer_string.hpp"
#include "protozero/varint.hpp"

namespace pallas_sim::traces {
namespace {

// This table is indexed by TrackKind.
constexpr auto kKindNames =
    std::to_array<const char*>({"findings", "xla", "program", "unit", "unit", "copies", "link",
                                "arrivals", "counter", "counter", "counter", "counter"});

void AddVarint(std::string& bytes, uint64_t value) {
  protozero::add_varint_to_buffer(&bytes, value);
}

// A device's findings and XLA's ops come first, then each core's tracks, and then those of the
// whole device.
auto RankOf(const Track& track) {
  const int section = track.kind <= TrackKind::kProgram && !track.core.has_value() ? 0
                      : track.core.has_value()                                     ? 1
                                                                                   : 2;
  return std::tuple(track.device, section, track.core, track.kind, track.stream, track.number);
}

Json ToJson(const Caption& caption) {
  Json details = Json::array();
  for (const auto& [name, value] : caption.details) details.push_back(Json::array({name, value}));
  return {{"category", NameOf(caption.category)},
          {"name", caption.name},
          {"file", caption.file},
          {"line", caption.line},
          {"details", std::move(details)}};
}

Json ToJson(const Track& track) {
  Json json = {{"kind", kKindNames.at(static_cast<size_t>(track.kind))},
               {"device", track.device},
               {"core", track.core.has_value() ? NameOnDevice(*track.core) : ""},
               {"name", track.name},
               {"unit", track.unit}};
  if (const std::optional<Link>& link = track.link) {
    json["link"] = {{"from", link->from_chip},
                    {"to", link->to_chip},
                    {"axis", link->axis},
                    {"forward", link->forward}};
  }
  return json;
}

}  // namespace

void EventStore::Declare(const Track& track) { streams_[track.stream].push_back({&track}); }

void EventStore::Add(const Track& track, const Mark& mark, Cycles end) {
  ++seen_;
  if (mark.begin >= cut_) return;
  Stored& stored = StoredOf(track);
  for (const auto& [key, value] : mark.figures) {
    AddVarint(stored.figures, key);
    AddVarint(stored.figures, value);
  }
  stored.events.push_back({mark.begin, end, mark.caption, stored.figures.size()});
  if (++kept_ > most_events_ + most_events_ / 4) Trim();
}

void EventStore::Open(const Track& track, const Mark& span) {
  Stored& stored = StoredOf(track);
  stored.open.push_back(stored.events.size());
  Add(track, span, span.begin);
}

void EventStore::Close(const Track& track, Cycles time) {
  Stored& stored = StoredOf(track);
  // Once a track has lost an event it gains no more, so no other can have taken the span's place.
  if (stored.open.back() < stored.events.size()) stored.events[stored.open.back()].end = time;
  stored.open.pop_back();
}

void EventStore::Sample(const Track& track, Cycles time, double value) {
  Add(track, {.begin = time}, std::bit_cast<Cycles>(value));
}

void EventStore::Trim() {
  if (kept_ <= most_events_) return;
  std::vector<Cycles> begins;
  begins.reserve(kept_);
  for (const std::vector<Stored>& stream : streams_) {
    for (const Stored& stored : stream) {
      for (const Event& event : stored.events) begins.push_back(event.begin);
    }
  }
  std::ranges::nth_element(begins, begins.begin() + most_events_);
  cut_ = begins[most_events_];
  for (std::vector<Stored>& stream : streams_) {
    for (Stored& stored : stream) {
      std::vector<Event>& events = stored.events;
      for (; !events.empty() && events.back().begin >= cut_; --kept_) events.pop_back();
      stored.figures.resize(events.empty() ? 0 : events.back().figures_end);
      if (events.size() < events.capacity() / 2) events.shrink_to_fit();
    }
  }
}

// Each event is varints: the cycles since the one before began; then its length, its caption, and
// the size of its figures, which follow. A counter has 8 bytes of value in place of all those.
std::string EventStore::Pack(const Stored& stored, CaptionNumbers& numbers, Json& captions) {
  std::string bytes;
  Event last;
  for (const Event& event : stored.events) {
    AddVarint(bytes, event.begin - last.begin);
    if (stored.track->is_counter()) {
      const auto value = std::bit_cast<std::array<char, sizeof(double)>>(event.end);
      bytes.append(value.data(), value.size());
    } else {
      const auto [number, is_new] = numbers.try_emplace(event.caption, numbers.size());
      if (is_new) captions.push_back(ToJson(*event.caption));
      const size_t size = event.figures_end - last.figures_end;
      AddVarint(bytes, event.end - event.begin);
      AddVarint(bytes, number->second);
      AddVarint(bytes, size);
      bytes.append(stored.figures, last.figures_end, size);
    }
    last = event;
  }
  return bytes;
}

Json EventStore::Finish() {
  Trim();
  std::vector<const Stored*> in_order;
  for (const std::vector<Stored>& stream : streams_) {
    for (const Stored& stored : stream) {
      if (!stored.events.empty()) in_order.push_back(&stored);
    }
  }
  std::ranges::sort(in_order, {}, [](const Stored* stored) { return RankOf(*stored->track); });

  Json tracks = Json::array();
  Json captions = Json::array();
  CaptionNumbers numbers;
  for (const Stored* stored : in_order) {
    Json& track = tracks.emplace_back(ToJson(*stored->track));
    track["count"] = stored->events.size();
    track["events"] = absl::Base64Escape(Pack(*stored, numbers, captions));
  }
  Json left_out;
  if (seen_ > kept_) left_out = {{"events", seen_ - kept_}, {"from", cut_}, {"most", most_events_}};
  Json json;
  json["tracks"] = std::move(tracks);
  json["captions"] = std::move(captions);
  json["left_out"] = std::move(left_out);
  return json;
}

}  // namespace pallas_sim::traces
