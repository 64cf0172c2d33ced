#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/container/inlined_vector.h"
#include "sim/core.h"
#include "sim/topology.h"

// These types are what a timeline is made of, whichever kind of file it is written to.
namespace pallas_sim::traces {

enum class Category : uint8_t {
  // These are spans, which hold other marks.
  kKernel,
  kGridStep,
  kScope,
  // These say what a core does, and never overlap.
  kCompute,
  kOverhead,
  kWait,
  kDeadlock,
  kIdle,
  // These are drawn on tracks of their own.
  kUnit,
  kCopy,
  kLink,
  kXla,
  // These are instants, which have no length.
  kSignal,
  kArrival,
  kFinding,
};

inline std::string_view NameOf(Category category) {
  constexpr auto kNames = std::to_array<std::string_view>(
      {"kernel", "step", "scope", "compute", "overhead", "wait", "deadlock", "idle", "unit", "copy",
       "link", "xla", "signal", "arrival", "finding"});
  return kNames.at(static_cast<size_t>(category));
}

// A Caption is the words that many marks share. All of its strings but `file` are printable.
struct Caption {
  Category category = Category::kCompute;
  std::string name;
  std::string file;
  int line = 0;
  std::vector<std::pair<std::string, std::string>> details;
  // A wait that this event ends refers to it by this phrase, as in "the DMA started at k.py:27".
  std::string phrase;
  // Captions are numbered without gaps, for look-ups. The number depends on the order in which
  // devices run, so it is never written to a file.
  uint32_t index = 0;
};

// A Figure is a number that belongs to one mark. page/web/events.js has the same keys.
struct Figure {
  enum Key : uint8_t {
    kBytes,
    // The copy was queued for this many cycles before its slice begins, because no track was free.
    kQueued,
    // The latency is the cycles from the start of the slice until data flows. The travel is the
    // cycles from when all data has left until it lands.
    kLatency,
    kTravel,
    kFromDevice,
    kToDevice,
    // A mark has one of these for each dimension of the grid.
    kGridIndex,
    // These give an arrow's number, at the mark where it starts and at the one where it ends.
    kFlowOut,
    kFlowIn,
    // A copy has several of each for the Region at that end: whether it is exact, and then its
    // begin and its end in each dimension.
    kSourceSlice,
    kTargetSlice,
  };
  Key key = kBytes;
  int64_t value = 0;
};

using Figures = absl::InlinedVector<Figure, 8>;

struct Mark {
  const Caption* caption = nullptr;
  Cycles begin = 0;
  // The end is unused for an instant, and for a span that is being opened.
  Cycles end = 0;
  std::span<const Figure> figures;
};

// The kinds are listed in the order of the page's rows.
enum class TrackKind : uint8_t {
  kFindings,
  kXla,
  kProgram,
  kMatrix,
  kVector,
  kCopies,
  kLink,
  kArrivals,
  // The kinds from here on are counters.
  kValue,
  kSemaphore,
  kMemory,
  kBandwidth,
};

struct Track {
  bool is_counter() const { return kind >= TrackKind::kValue; }

  TrackKind kind = TrackKind::kProgram;
  int device = 0;
  std::optional<CoreId> core;
  std::optional<Link> link;
  // This names the track within its core or device. It is printable, and empty for a core's
  // program.
  std::string name;
  // A counter's unit is "bytes", "GB/s" or empty.
  std::string_view unit;

  // Devices that do not communicate run in any order, so marks have a fixed order only within a
  // *stream*: those of one device, or of one link. Writers keep the streams apart.
  int stream = 0;
  // This is the track's place among the stream's tracks that have marks, or -1 until it has a mark.
  int number = -1;
};

// A TimelineWriter takes the marks of each track in the order of time.
class TimelineWriter {
 public:
  virtual ~TimelineWriter() = default;

  // This is called before the track's first mark. The track stays at its address.
  virtual void Declare(const Track& track) = 0;
  virtual void Open(const Track& track, const Mark& span) = 0;
  virtual void Close(const Track& track, Cycles time) = 0;
  virtual void Slice(const Track& track, const Mark& slice) = 0;
  virtual void Instant(const Track& track, const Mark& instant) = 0;
  virtual void Sample(const Track& track, Cycles time, double value) = 0;
};

}  // namespace pallas_sim::traces
