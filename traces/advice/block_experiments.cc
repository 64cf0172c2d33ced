#include <algorithm>
#include <map>
#include <optional>

#include "absl/strings/str_cat.h"
#include "traces/advice/experiments.h"
#include "traces/words.h"

namespace pallas_sim::traces::advice {
namespace {

// What a step takes however small its blocks are: the pipeline's own code, and the latencies of
// the code that every step runs.
Cycles FixedCyclesOfStep(const Tape& tape, const Track& track) {
  std::map<int, int64_t> runs;
  for (const Stretch& stretch : track.stretches) runs[stretch.work] += stretch.count;
  double cycles = 0;
  for (const auto& [number, count] : runs) {
    if (count != std::ssize(track.steps)) continue;
    const Work& work = tape.works[number];
    for (const Work::Line& line : work.lines) {
      cycles += std::min<double>(2 * line.savings.doubled, static_cast<double>(work.cycles));
    }
  }
  return track.step_overhead + static_cast<Cycles>(cycles);
}

// Makes one step of every `factor` steps of a track. Their copies then go back to back, which takes
// as long as one copy of their size.
class StepMerger {
 public:
  StepMerger(const Tape& tape, int track, int factor)
      : tape_(tape),
        index_(track),
        track_(tape.tracks[track]),
        factor_(factor),
        fixed_(FixedCyclesOfStep(tape, track_)) {}

  void Apply(Plan& plan) const {
    std::vector<Moment>& places = plan.places[index_];
    for (const Action& action : track_.actions) {
      if (action.send < 0 || !tape_.sends[action.send].is_copy()) continue;
      const Send& send = tape_.sends[action.send];
      const ActionId& wait = send.sides[kTarget].wait;
      const Stream& stream = tape_.streams[send.stream];
      if (!wait.exists() || !stream.is_double) continue;
      Moment& start_place = places[send.start.action];
      Moment& wait_place = places[wait.action];
      if (stream.direction == Direction::kIn) {
        const int64_t group = GroupOf(wait_place);
        start_place = group > 0 ? BeginOf(group - 1) : std::min(start_place, BeginOf(0));
        wait_place = BeginOf(group);
        // The next blocks are sent for before these are awaited.
        ++wait_place.order;
      } else {
        const int64_t group = GroupOf(start_place);
        start_place = EndOf(group);
        wait_place =
            (group + 1) * factor_ < std::ssize(track_.steps) ? EndOf(group + 1) : track_.Now();
        // These blocks are sent off before the last ones are awaited.
        --start_place.order;
      }
    }
    for (Moment& place : places) place.clock -= SavedBefore(place.clock);
    plan.busy[index_] -= SavedBefore(track_.busy);
  }

 private:
  int64_t GroupOf(Moment moment) const {
    const auto next = std::ranges::upper_bound(track_.steps, moment, {}, &GridStepSpan::begin);
    return std::max<int64_t>(next - track_.steps.begin() - 1, 0) / factor_;
  }

  Moment BeginOf(int64_t group) const {
    const Moment begin = track_.steps[group * factor_].begin;
    return {begin.order, begin.clock + track_.step_overhead};
  }

  Moment EndOf(int64_t group) const { return track_.steps[(group + 1) * factor_ - 1].end; }

  // Of each group's steps, only the first has the fixed cycles.
  Cycles SavedBefore(Cycles clock) const {
    const auto clock_of = [](const GridStepSpan& step) { return step.begin.clock; };
    const int64_t begun =
        std::ranges::lower_bound(track_.steps, clock, {}, clock_of) - track_.steps.begin();
    return (begun - CeilDiv(begun, factor_)) * fixed_;
  }

  const Tape& tape_;
  const int index_;
  const Track& track_;
  const int64_t factor_;
  const Cycles fixed_;
};

// By stream, the size of each window whose block changes from each step to the next. It is empty if
// one of them jumps about in its array, as in a gather, and so cannot have larger blocks.
std::map<int, int64_t> WindowsThatGrow(const Tape& tape, const Track& track) {
  std::map<int, std::vector<const Send*>> copies;
  for (const Action& action : track.actions) {
    if (action.send < 0 || !tape.sends[action.send].is_copy()) continue;
    copies[tape.sends[action.send].stream].push_back(&tape.sends[action.send]);
  }
  std::map<int, int64_t> sizes;
  for (const auto& [stream, sends] : copies) {
    if (sends.size() != track.steps.size()) continue;
    const bool is_in = tape.streams[stream].direction == Direction::kIn;
    const auto stride_at = [&, &sends = sends](int64_t step) {
      const End far = is_in ? kSource : kTarget;
      return sends[step]->sides[far].extent.bits.begin -
             sends[step - 1]->sides[far].extent.bits.begin;
    };
    for (int64_t step = 1; step < std::ssize(sends); ++step) {
      if (step % track.inner_steps != 0 && stride_at(step) != stride_at(1)) return {};
    }
    sizes[stream] =
        tape.buffers[sends[0]->sides[is_in ? kTarget : kSource].buffer].model.PaddedBytes();
  }
  return sizes;
}

}  // namespace

void TryLargerBlocks(Bench& bench, std::vector<Suggestion>& found) {
  const Tape& tape = bench.tape();
  const auto is_plain = [](const Stream& stream) { return stream.author == Author::kBlockSpec; };
  const auto track =
      std::ranges::find_if(tape.tracks, [](const Track& l) { return l.steps.size() > 1; });
  if (track == tape.tracks.end() || !std::ranges::all_of(tape.streams, is_plain)) return;
  Suggestion best = {.change = "larger-blocks", .site = bench.subject().site};
  int64_t bytes = 0;
  for (const auto& [stream, size] : WindowsThatGrow(tape, *track)) {
    if (!tape.streams[stream].is_double) return;
    best.buffers.push_back(tape.streams[stream].name);
    bytes += 2 * size;
  }
  if (best.buffers.empty()) return;

  for (const int factor : {2, 4, 8, 16}) {
    const auto divides = [&](const Track& one) {
      return one.steps.empty() || one.inner_steps % factor == 0;
    };
    const int64_t extra_bytes = (factor - 1) * bytes;
    if (!std::ranges::all_of(tape.tracks, divides) || !bench.Fits(track->core.kind, extra_bytes))
      break;
    Plan plan(tape);
    for (int i = 0; i < std::ssize(tape.tracks); ++i) {
      if (!tape.tracks[i].steps.empty()) StepMerger(tape, i, factor).Apply(plan);
    }
    const Cycles gain = bench.Try(plan).gain;
    if (!Outweighs(gain, best.gain)) break;
    best.gain = gain;
    best.amount = factor;
    best.extra_vmem_bytes = extra_bytes;
  }
  if (best.gain < bench.least_gain()) return;
  best.what =
      absl::StrCat("make the blocks of ", ListOfBuffers(best.buffers), " ", best.amount,
                   " times as large along axis ", track->inner_axis, " of the grid at ",
                   Place(best.site), bench.CostInWords(track->core.kind, best.extra_vmem_bytes));
  found.push_back(std::move(best));
}

}  // namespace pallas_sim::traces::advice
