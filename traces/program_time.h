#pragma once

#include <cstdint>
#include <map>
#include <set>
#include <string>
#include <string_view>
#include <tuple>
#include <vector>

#include "sim/time.h"

namespace pallas_sim {

// What runs one thing at a time. The lanes of a device run side by side.
enum class Lane : uint8_t { kTensorCore, kSparseCore, kLinks };

// One of XLA's ops, or a fusion of them, as python/pallas_sim/_xla has costed it.
struct XlaOp {
  std::string name;
  // What decides its time, such as "hbm".
  std::string bound;
  std::string file;
  int line = 0;
  // The other figures cover this many runs of it, as in a loop without kernels.
  int64_t count = 1;
  Cycles cycles = 0;
  double flops = 0;
  double hbm_bytes = 0;
};

// A stretch of one lane's time.
struct ProgramEvent {
  enum class Kind : uint8_t { kKernel, kXla, kWait };

  Kind kind = Kind::kXla;
  int device = 0;
  Lane lane = Lane::kTensorCore;
  Cycles begin = 0;
  // For a kernel or a wait, this has only a name, a place and cycles.
  XlaOp op;
};

// The time of whole programs: their kernels, and XLA's ops around those. It is the report's
// `program`. Each run of a program counts with its slowest device.
struct ProgramTime {
  // Runs inside one another may be of chips with different clocks.
  struct Time {
    void Add(const Time& other) {
      cycles += other.cycles;
      seconds += other.seconds;
    }

    Cycles cycles = 0;
    double seconds = 0;
  };

  struct OpTotal {
    int64_t count = 0;
    Time time;
    double flops = 0;
    double hbm_bytes = 0;
  };

  // The file, the line, the name and the bound.
  using OpKey = std::tuple<std::string, int, std::string, std::string>;

  static constexpr size_t kMostEvents = 2000;

  void Merge(const ProgramTime& other);
  // The report's object.
  std::string ToJson() const;
  // Throws for a text that ToJson has not made.
  static ProgramTime FromJson(std::string_view text);
  // Empty if no program has run.
  std::string Describe() const;

  int64_t runs = 0;
  Time total;
  // These two add up to more than the total where lanes overlap.
  Time kernels;
  Time xla;
  int64_t peak_hbm_bytes = 0;
  std::map<OpKey, OpTotal> ops;
  // The first kMostEvents, and how many came after them.
  std::vector<ProgramEvent> events;
  int64_t events_left_out = 0;
  // What the figures had to assume, each as a sentence.
  std::set<std::string> notes;
};

// As the report's `program.timeline` has them.
std::string EventsJson(const std::vector<ProgramEvent>& events);

}  // namespace pallas_sim
