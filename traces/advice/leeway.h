#pragma once

#include <cstdint>
#include <vector>

#include "traces/advice/tape.h"

// How far each start can move up in its core's program, and each wait down, without a race.
namespace pallas_sim::traces::advice {

// A place that an action cannot pass, and the line that is there, if any is.
struct Stop {
  Moment moment;
  const Site* site = nullptr;
};

struct Slack {
  int action = 0;
  int send = 0;
  // Other uses of the copy's place in its buffer stop it here. More buffers move this stop.
  Stop reuse;
  // Its data, its addresses and other cores stop it here.
  Stop firm;
  // The edge of the body of its grid step. For a BlockSpec's copy, that of the neighbouring step.
  Moment step_edge;
  // Copies that fill the buffer for one use, or drain it after one, have the same round.
  int round = 0;
};

// The starts or the waits of one stream on one track, in order.
struct Queue {
  int track = 0;
  int stream = 0;
  std::vector<Slack> entries;
  // By round, the tightest `reuse`.
  std::vector<Stop> rounds;
  // The most that one round takes of the buffer.
  int64_t round_bytes = 0;
};

struct Leeway {
  std::vector<Queue> starts;
  std::vector<Queue> waits;
  // The copies that fetch what their place in the buffer still holds.
  std::vector<int> repeats;
};

Leeway FindLeeway(const Tape& tape);

}  // namespace pallas_sim::traces::advice
