#include "traces/advice/copy_move.h"

#include <algorithm>
#include <string>
#include <string_view>
#include <tuple>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "traces/words.h"

namespace pallas_sim::traces::advice {
namespace {

using absl::StrCat;
using LinesByStream = std::map<int, MovedLines>;

void AddOnce(std::vector<std::string>& texts, const std::string& text) {
  if (std::ranges::count(texts, text) == 0) texts.push_back(text);
}

std::string PlacesOf(const LinesByStream& lines) {
  std::vector<std::string> places;
  for (const auto& [stream, own] : lines) AddOnce(places, Place(own.actions.Winner()));
  return absl::StrJoin(places, " and ");
}

// `at_line` comes before a line, and `at_edge` stands for the edge of the kernel's body.
std::string StopsOf(const LinesByStream& lines, const char* at_line, const char* at_edge) {
  std::vector<std::string> stops;
  for (const auto& [stream, own] : lines) {
    const Site* stop = own.stops.Winner();
    AddOnce(stops, stop != nullptr ? at_line + Place(stop) : at_edge);
  }
  return absl::StrJoin(stops, " and ");
}

// A buffer that is both filled and drained needs more for each of the two.
std::string MoreBuffers(const Move& move, const Tape& tape) {
  std::map<std::pair<CoreKind, int>, std::pair<std::string, int>> by_allocation;
  for (const int number : move.streams) {
    const Stream& stream = tape.streams[number];
    auto& [name, count] = by_allocation[{stream.core, stream.allocation}];
    name = stream.name;
    count += move.more_buffers;
  }
  std::map<int, std::vector<std::string>> by_count;
  for (const auto& [key, one] : by_allocation) AddOnce(by_count[one.second], one.first);
  std::vector<std::string> parts;
  parts.reserve(by_count.size());
  for (const auto& [count, names] : by_count) {
    parts.push_back(StrCat(ListOfBuffers(names),
                           count == 1 ? " one more buffer" : StrCat(" ", count, " more buffers")));
  }
  return "give " + absl::StrJoin(parts, ", and ");
}

// The change's name, and its words.
std::pair<std::string_view, std::string> InWords(const Move& move, const MoveOutcome& outcome,
                                                 const std::string& buffers,
                                                 const std::string& more) {
  const std::string starts = PlacesOf(outcome.starts);
  const std::string waits = PlacesOf(outcome.waits);
  const char* across = move.crosses_steps ? ", across grid steps" : "";
  if (move.author == Author::kBlockSpec) {
    return {"more-buffers",
            StrCat(more, ": drop pl.Buffered(1) in the call at ", starts.empty() ? waits : starts)};
  }
  if (move.author == Author::kEmitPipeline) {
    return {"more-buffers", StrCat(more, ", with pl.Buffered in the pipeline at ", starts)};
  }
  if (!starts.empty() && !waits.empty()) {
    const std::string turns = StrCat(move.more_buffers, move.more_buffers > 1 ? " turns" : " turn");
    return {"more-buffers", StrCat(more, ": start each copy at ", starts, " ", turns,
                                   " earlier, and wait at ", waits, " ", turns, " later", across)};
  }
  if (!waits.empty() && move.more_buffers > 0) {
    return {"more-buffers", StrCat(more, ", and put off the wait at ", waits,
                                   " until its buffer is written again", across)};
  }
  if (!waits.empty()) {
    return {"wait-later",
            StrCat("put off the wait at ", waits, " for ", buffers, " until ",
                   StopsOf(outcome.waits, "just before ", "the end of the kernel's body"), across)};
  }
  if (move.crosses_steps) {
    return {"prefetch",
            StrCat("prefetch across grid steps: ", move.more_buffers > 0 ? more + ", and " : "",
                   "start the next step's copies of ", buffers, " at ", starts,
                   " as soon as a buffer is free")};
  }
  if (move.more_buffers > 0) {
    return {"more-buffers",
            StrCat(more, ", and start each copy at ", starts, " as soon as a buffer is free")};
  }
  return {"start-earlier",
          StrCat("start the copies of ", buffers, " at ", starts, " earlier, ",
                 StopsOf(outcome.starts, "right after ", "at the top of the kernel's body"))};
}

}  // namespace

void Poll::Add(const Site* site) {
  const auto found = std::ranges::find(votes_, site, &Votes::first);
  ++(found != votes_.end() ? *found : votes_.emplace_back(site, 0)).second;
}

const Site* Poll::Winner() const {
  const auto rank = [](const Votes& votes) { return std::pair(votes.second, Place(votes.first)); };
  return votes_.empty() ? nullptr : std::ranges::max(votes_, {}, rank).first;
}

Suggestion Suggest(const Move& move, const MoveOutcome& outcome, const Bench& bench) {
  const Tape& tape = bench.tape();
  const LinesByStream& lines = outcome.starts.empty() ? outcome.waits : outcome.starts;
  Suggestion suggestion = {.site = lines.begin()->second.actions.Winner(),
                           .amount = move.more_buffers,
                           .extra_vmem_bytes = outcome.extra_bytes,
                           .gain = outcome.result.gain};
  for (const int stream : move.streams) AddOnce(suggestion.buffers, tape.streams[stream].name);
  const std::string more =
      MoreBuffers(move, tape) +
      bench.CostInWords(tape.streams[*move.streams.begin()].core, outcome.extra_bytes);
  std::tie(suggestion.change, suggestion.what) =
      InWords(move, outcome, ListOfBuffers(suggestion.buffers), more);
  const Site* relieved = outcome.result.relieved;
  if (move.author == Author::kKernel && outcome.waits.empty() && relieved != nullptr) {
    absl::StrAppend(&suggestion.what, ", which shortens the wait at ", Place(relieved),
                    move.crosses_steps ? " at the start of each grid step" : "");
  }
  return suggestion;
}

}  // namespace pallas_sim::traces::advice
