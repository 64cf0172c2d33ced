#include "checks/races/race_pair.h"

#include <algorithm>
#include <array>

#include "absl/strings/str_cat.h"
#include "host/numbers_in_words.h"

namespace pallas_sim {
namespace {

using absl::StrCat;

std::string WhatCloses(const RacePair::Side& first) {
  if (!first.transfer) return StrCat("a delay of ", ToString(first.core), " closes that");
  const char* slower = first.transfer == TransferKind::kRemote ? "a busy link"
                       : first.moment.uses_hbm                 ? "a slower HBM"
                                                               : "another copy in its way";
  return StrCat(slower, " or a larger block closes that");
}

}  // namespace

const char* NounOf(TransferKind kind) {
  constexpr auto kNouns = std::to_array<const char*>(
      {"DMA", "pipeline copy", "remote DMA", "push stream", "pull stream", "gather", "scatter"});
  return kNouns.at(static_cast<size_t>(kind));
}

std::string LineOf(const Site* site) {
  return site == nullptr ? "an unknown line" : StrCat("line ", site->line);
}

std::string TimeInWords(Cycles cycles, double clock_hz) {
  return Duration(static_cast<double>(cycles) / clock_hz);
}

Moment MomentOf(const Core& core, const Transfer& transfer, AccessKind kind) {
  return {.step = core.steps,
          .begin = transfer.started_at,
          .end = kind == AccessKind::kRead ? transfer.times.read_at : transfer.times.written_at,
          .uses_hbm = transfer.read.buffer->space == MemorySpace::kHbm ||
                      transfer.write.buffer->space == MemorySpace::kHbm};
}

std::string RacePair::Side::Noun() const {
  if (transfer) return NounOf(*transfer);
  return kind == AccessKind::kRead ? "load" : kind == AccessKind::kWrite ? "store" : "add";
}

RacePair RacePair::WithinCopy(const Core& core, const Transfer& transfer) {
  const auto side = [&](const Access& access) {
    return Side{transfer.site, core.id, access.kind, transfer.kind,
                MomentOf(core, transfer, access.kind)};
  };
  return {transfer.write.buffer->name, side(transfer.read), side(transfer.write), true};
}

std::pair<const RacePair::Side&, const RacePair::Side&> RacePair::InOrderOfTime() const {
  if (later.moment.begin < earlier.moment.begin) return {later, earlier};
  return {earlier, later};
}

Cycles RacePair::Slack() const {
  const auto [first, second] = InOrderOfTime();
  return second.moment.begin - first.moment.end;
}

std::string RacePair::DescribeSlack(const Site* here, double clock_hz) const {
  if (is_within_copy) return "its read and its write overlap in the timing model too";
  const Cycles slack = Slack();
  const auto [first, second] = InOrderOfTime();
  const auto name = [&](const Side& side) {
    if (&side == &later && side.site == here) return StrCat("this ", side.Noun());
    const bool is_alike = &side != &later && side.site == later.site && side.Noun() == later.Noun();
    return is_alike ? StrCat("the other ", side.Noun())
                    : StrCat("the ", side.Noun(), " at ", LineOf(side.site));
  };
  const std::string gap = TimeInWords(std::abs(slack), clock_hz);
  const char* ends = first.transfer ? " ends " : " comes ";
  const std::string other = StrCat(name(second), second.transfer ? " starts" : "");
  if (slack == 0) return "the timing model has the two at the same moment";
  if (slack < 0) {
    return StrCat("they overlap in the timing model too: ", name(first), ends, gap, " after ",
                  other);
  }
  return StrCat(name(first), ends, gap, " before ", other, "; ", WhatCloses(first));
}

}  // namespace pallas_sim
