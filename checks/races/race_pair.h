#pragma once

#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "checks/ordering/conflict.h"

namespace pallas_sim {

// A RacePair is the two accesses of one race: when the timing model has them, and enough to find
// them again when their launch is run once more.
struct RacePair {
  struct Side {
    // "DMA" or "store".
    std::string Noun() const;

    const Site* site = nullptr;
    CoreId core;
    AccessKind kind = AccessKind::kRead;
    std::optional<TransferKind> transfer;
    Moment moment;
    // Empty where only a replay has shown the race.
    std::optional<Box> box;
  };

  // The race of a copy with itself, whose ends overlap.
  static RacePair WithinCopy(const Core& core, const Transfer& transfer);

  // By when they begin.
  std::pair<const Side&, const Side&> InOrderOfTime() const;
  // The cycles from the end of the first to the start of the second; 0 or less if they overlap.
  Cycles Slack() const;
  // That in words, with what would close the gap, for a finding that points at `here`.
  std::string DescribeSlack(const Site* here, double clock_hz) const;

  std::string buffer;
  // In the order in which their bytes moved in the run that showed the race.
  Side earlier;
  Side later;
  bool is_within_copy = false;
  // If that run was one of other orders, these are the choices that it made.
  std::vector<Actor> choices;
};

// "DMA" or "push stream".
const char* NounOf(TransferKind kind);
// "line 31".
std::string LineOf(const Site* site);
// A time of at least 0, such as "4.1 us".
std::string TimeInWords(Cycles cycles, double clock_hz);

Moment MomentOf(const Core& core, const Transfer& transfer, AccessKind kind);

}  // namespace pallas_sim
