#include <algorithm>
#include <map>
#include <optional>
#include <set>

#include "absl/strings/str_cat.h"
#include "traces/advice/copy_move.h"
#include "traces/advice/experiments.h"
#include "traces/advice/leeway.h"
#include "traces/words.h"

namespace pallas_sim::traces::advice {
namespace {

using absl::StrCat;

struct Trial {
  Move move;
  Bench::Result result;
};

class CopyExperiments {
 public:
  explicit CopyExperiments(Bench& bench)
      : bench_(bench), tape_(bench.tape()), leeway_(FindLeeway(tape_)) {}

  void AddTo(std::vector<Suggestion>& found) {
    const auto add = [&](const std::optional<Trial>& trial) {
      if (trial.has_value()) found.push_back(Describe(*trial));
    };
    // Of two edits that come to the same, the first is kept.
    Cycles best = 0;
    for (const Move& move : {Move{.waits_later = true}, Move{.starts_earlier = true}}) {
      for (const Trial& trial : TryInKernel(move, {{0}, {1, 2, 3, 7}}, 0)) {
        add(trial);
        best = std::max(best, trial.result.gain);
      }
    }
    // A loop that fetches, computes and writes back may be held up by both of its copies.
    const Move both = {.starts_earlier = true, .waits_later = true};
    for (const Trial& trial : TryInKernel(both, {{1, 2, 3, 7}}, best)) add(trial);
    add(Best({Author::kBlockSpec, true, true}, {1}, 0));
    add(Best({Author::kEmitPipeline, true}, {1, 2, 4}, 0));
    TryFetchingOnce(found);
  }

 private:
  // From the simplest edit to the most involved, each of which must outweigh those before it.
  std::vector<Trial> TryInKernel(Move move, const std::vector<std::vector<int>>& ladders,
                                 Cycles to_beat) {
    const bool has_steps = std::ranges::any_of(
        tape_.tracks, [](const Track& track) { return track.steps.size() > 1; });
    std::vector<Trial> trials;
    for (const std::vector<int>& counts : ladders) {
      for (const bool crosses_steps : {false, true}) {
        move.crosses_steps = crosses_steps;
        if (crosses_steps && !has_steps) continue;
        if (std::optional<Trial> trial = Best(move, counts, to_beat)) {
          to_beat = trial->result.gain;
          trials.push_back(*std::move(trial));
        }
      }
    }
    return trials;
  }

  static bool IsTwoWay(const Move& move) {
    return move.author == Author::kKernel && move.starts_earlier && move.waits_later;
  }

  bool HasBothWays(const Move& move) const {
    const auto is_in = [&](int stream) {
      return tape_.streams[stream].direction == Direction::kIn;
    };
    return std::ranges::any_of(move.streams, is_in) && !std::ranges::all_of(move.streams, is_in);
  }

  // Whether the move also starts copies earlier into the buffer that this stream drains.
  bool IsRefilledEarlier(const Move& move, int drain) const {
    const Stream& own = tape_.streams[drain];
    return move.starts_earlier && std::ranges::any_of(move.streams, [&](int number) {
             const Stream& other = tape_.streams[number];
             return number != drain && other.allocation == own.allocation && other.core == own.core;
           });
  }

  // The fewest buffers and streams that get most of what the move can gain.
  std::optional<Trial> Best(Move move, const std::vector<int>& counts, Cycles to_beat) {
    std::optional<Trial> best;
    for (const int count : counts) {
      move.more_buffers = count;
      move.streams = StreamsFor(move);
      if (move.streams.empty() || (IsTwoWay(move) && !HasBothWays(move))) break;
      const Bench::Result result = bench_.Try(PlanOf(move));
      if (best.has_value() && !Outweighs(result.gain, std::max<Cycles>(best->result.gain, 0)))
        break;
      best = {move, result};
    }
    const auto pays = [&](Cycles gain) {
      return gain >= to_beat + bench_.least_gain() && Outweighs(gain, to_beat);
    };
    // One stream's early copies can hold up another's, so a loss is worth a closer look too.
    if (!best.has_value() || (best->result.gain >= 0 && !pays(best->result.gain))) return {};
    Prune(*best);
    return pays(best->result.gain) ? best : std::nullopt;
  }

  void Prune(Trial& trial) {
    const Cycles needed = trial.result.gain - std::abs(trial.result.gain) / 50;
    for (const int stream : std::set(trial.move.streams)) {
      if (trial.move.streams.size() == 1) return;
      Move fewer = trial.move;
      fewer.streams.erase(stream);
      const Bench::Result result = bench_.Try(PlanOf(fewer));
      if (result.gain >= needed && result.gain > 0) trial = {std::move(fewer), result};
    }
  }

  template <typename Visit>
  void ForEachQueue(const Move& move, Visit visit) const {
    for (const Queue& queue : leeway_.starts) {
      if (move.starts_earlier) visit(queue, Direction::kIn);
    }
    for (const Queue& queue : leeway_.waits) {
      if (move.waits_later) visit(queue, Direction::kOut);
    }
  }

  // Those that the move applies to, for as long as their buffers fit.
  std::set<int> StreamsFor(Move move) const {
    move.streams.clear();
    ForEachQueue(move, [&](const Queue& queue, Direction renamed) {
      const Stream& stream = tape_.streams[queue.stream];
      const bool can_grow = stream.direction == renamed && queue.rounds.size() > 1 &&
                            stream.space != MemorySpace::kHbm;
      if (stream.author != move.author || (move.more_buffers > 0 && !can_grow)) return;
      if (move.streams.insert(queue.stream).second && !bench_.Fits(stream.core, ExtraBytes(move))) {
        move.streams.erase(queue.stream);
      }
    });
    return move.streams;
  }

  int64_t ExtraBytes(const Move& move) const {
    std::map<int, int64_t> by_stream;
    ForEachQueue(move, [&](const Queue& queue, Direction renamed) {
      const Stream& stream = tape_.streams[queue.stream];
      if (move.streams.contains(queue.stream) && stream.direction == renamed &&
          stream.space == MemorySpace::kVmem) {
        by_stream[queue.stream] = std::max(by_stream[queue.stream], queue.round_bytes);
      }
    });
    int64_t bytes = 0;
    for (const auto& [stream, round_bytes] : by_stream) bytes += move.more_buffers * round_bytes;
    return bytes;
  }

  Plan PlanOf(const Move& move, MoveOutcome* told = nullptr) const {
    Plan plan(tape_);
    ForEachQueue(move, [&](const Queue& queue, Direction renamed) {
      const bool is_meant = !(move.starts_earlier && move.waits_later) ||
                            tape_.streams[queue.stream].direction == renamed;
      if (!move.streams.contains(queue.stream) || !is_meant) return;
      Shift(queue, move, /*is_up=*/renamed == Direction::kIn, plan, told);
    });
    return plan;
  }

  // Moves each action as far as it can go. With one more buffer, a round takes the place that the
  // round before it had. A stream's copies keep their order.
  void Shift(const Queue& queue, const Move& move, bool is_up, Plan& plan,
             MoveOutcome* told) const {
    const Track& track = tape_.tracks[queue.track];
    const int64_t count = std::ssize(queue.entries);
    const auto is_nearer = [&](Moment a, Moment b) { return is_up ? a > b : a < b; };
    Stop stop = {is_up ? Moment() : Moment::End()};
    const auto tighten = [&](const Stop& other) {
      if (is_nearer(other.moment, stop.moment)) stop = other;
    };
    // The earlier starts go where the waits were, so those can only take each other's places.
    const bool keeps_to_waits = !is_up && IsRefilledEarlier(move, queue.stream);
    for (int64_t i = 0; i < count; ++i) {
      const Slack& slack = queue.entries[is_up ? i : count - 1 - i];
      const int round = slack.round + (is_up ? -move.more_buffers : move.more_buffers);
      if (move.more_buffers == 0) {
        tighten(slack.reuse);
      } else if (round >= 0 && round < std::ssize(queue.rounds)) {
        tighten(queue.rounds[round]);
        if (keeps_to_waits) {
          const auto later = std::ranges::lower_bound(queue.entries, round, {}, &Slack::round);
          tighten({track.After(later->action)});
        }
      }
      tighten(slack.firm);
      // A wait stays ahead of the start that needs it, which may itself have moved.
      if (const int64_t next = slack.firm.moment.order / 2;
          !is_up && next < std::ssize(track.actions) && track.actions[next].send >= 0) {
        tighten({plan.places[queue.track][next]});
      }
      if (!move.crosses_steps) tighten({slack.step_edge});
      const Moment own = is_up ? track.Before(slack.action) : track.After(slack.action);
      if (!is_nearer(own, stop.moment)) continue;
      plan.places[queue.track][slack.action] = stop.moment;
      if (told == nullptr) continue;
      MovedLines& lines = (is_up ? told->starts : told->waits)[queue.stream];
      lines.actions.Add(track.actions[slack.action].site);
      lines.stops.Add(stop.site);
    }
  }

  Suggestion Describe(const Trial& trial) const {
    MoveOutcome outcome = {trial.result, ExtraBytes(trial.move)};
    PlanOf(trial.move, &outcome);
    return Suggest(trial.move, outcome, bench_);
  }

  void TryFetchingOnce(std::vector<Suggestion>& found) {
    std::map<int, std::vector<ActionId>> by_stream;
    for (const int number : leeway_.repeats) {
      by_stream[tape_.sends[number].stream].push_back(tape_.sends[number].start);
    }
    for (const auto& [stream, starts] : by_stream) {
      Plan plan(tape_);
      for (const auto& [track, action] : starts) plan.places[track][action] = Moment::End();
      const Cycles gain = bench_.Try(plan).gain;
      if (gain < bench_.least_gain()) continue;
      const Site* site = tape_.tracks[starts[0].track].actions[starts[0].action].site;
      const std::vector<std::string> buffers = {tape_.streams[stream].name};
      found.push_back({.change = "fetch-once",
                       .site = site,
                       .buffers = buffers,
                       .gain = gain,
                       .what = StrCat("skip the copy at ", Place(site), " when ",
                                      ListOfBuffers(buffers), " already holds its data")});
    }
  }

  Bench& bench_;
  const Tape& tape_;
  const Leeway leeway_;
};

}  // namespace

void TryMovingCopies(Bench& bench, std::vector<Suggestion>& found) {
  Cycles stalled = 0;
  for (const auto& [site, cycles] : bench.baseline()->stalls) stalled += cycles;
  // Moving copies can win no more than the cores wait.
  if (stalled >= bench.least_gain()) CopyExperiments(bench).AddTo(found);
}

}  // namespace pallas_sim::traces::advice
