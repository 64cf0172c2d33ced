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

// What a timeline is made of, whichever file it goes to.
namespace pallas_sim::traces {

enum class Category : uint8_t {
  // Spans, which hold other marks.
  kKernel,
  kGridStep,
  kScope,
  // What a core does. These never overlap.
  kCompute,
  kOverhead,
  kWait,
  kDeadlock,
  kIdle,
  // On tracks of their own.
  kUnit,
  kCopy,
  kLink,
  // Instants.
  kSignal,
  kArrival,
  kFinding,
};

inline std::string_view NameOf(Category category) {
  constexpr auto kNames = std::to_array<std::string_view>(
      {"kernel", "step", "scope", "compute", "overhead", "wait", "deadlock", "idle", "unit", "copy",
       "link", "signal", "arrival", "finding"});
  return kNames.at(static_cast<size_t>(category));
}

// The words that many marks share. All but `file` are printable.
struct Caption {
  Category category = Category::kCompute;
  std::string name;
  std::string file;
  int line = 0;
  std::vector<std::pair<std::string, std::string>> details;
  // What a wait that it ends calls it: "the DMA started at k.py:27".
  std::string phrase;
  // Dense, for look-ups. It depends on the order in which devices come, so it is never written.
  uint32_t index = 0;
};

// A number that belongs to one mark. page/web/events.js has the same keys.
struct Figure {
  enum Key : uint8_t {
    kBytes,
    // Cycles that a copy was queued for before its slice begins, for want of a lane.
    kQueued,
    // Cycles from the slice's begin until data flows, and from when all has left until it lands.
    kLatency,
    kTravel,
    kFromDevice,
    kToDevice,
    // One for each dimension.
    kGridIndex,
    // An arrow's number, where it starts and where it ends.
    kFlowOut,
    kFlowIn,
  };
  Key key = kBytes;
  int64_t value = 0;
};

using Figures = absl::InlinedVector<Figure, 8>;

struct Mark {
  const Caption* caption = nullptr;
  Cycles begin = 0;
  // Unused for an instant, and for a span that is being opened.
  Cycles end = 0;
  std::span<const Figure> figures;
};

// In the order of the page's rows.
enum class TrackKind : uint8_t {
  kFindings,
  kProgram,
  kMatrix,
  kVector,
  kCopies,
  kLink,
  kArrivals,
  // Counters.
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
  // Within its core or device. It is printable, and empty for a core's program.
  std::string name;
  // Of a counter: "bytes", "GB/s" or empty.
  std::string_view unit;

  // Devices that do not communicate run in any order, so marks have a fixed order only within a
  // *stream*: those of one device, or of one link. Writers keep the streams apart.
  int stream = 0;
  // Its place among the stream's tracks that have marks; -1 until it has one.
  int number = -1;
};

// Takes the marks of each track in the order of time.
class TimelineWriter {
 public:
  virtual ~TimelineWriter() = default;

  // Before its first mark. The track stays at its address.
  virtual void Declare(const Track& track) = 0;
  virtual void Open(const Track& track, const Mark& span) = 0;
  virtual void Close(const Track& track, Cycles time) = 0;
  virtual void Slice(const Track& track, const Mark& slice) = 0;
  virtual void Instant(const Track& track, const Mark& instant) = 0;
  virtual void Sample(const Track& track, Cycles time, double value) = 0;
};

}  // namespace pallas_sim::traces
