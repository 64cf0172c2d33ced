#include "traces/advice/leeway.h"

#include <algorithm>
#include <map>
#include <ranges>

#include "absl/container/flat_hash_map.h"

namespace pallas_sim::traces::advice {
namespace {

// A search for a conflict takes the touch at this distance for one, which errs on the safe side.
constexpr int kFurthestSearched = 128;

// Who touches a buffer: one end of a stream's copies, or else the core's own code.
constexpr int kCode = -1;
int ToucherOf(const Send& send, End end) { return 2 * send.stream + end; }

void Raise(Stop& stop, const Stop& other) {
  if (other.moment > stop.moment) stop = other;
}

void Lower(Stop& stop, const Stop& other) {
  if (other.moment < stop.moment) stop = other;
}

bool Conflicts(const Touch& touch, const Send::Side& side, bool writes) {
  return (writes || touch.writes) && touch.extent.Overlaps(side.extent);
}

// The boxes around a stream's own writes often overlap where the writes do not. So those conflict
// only if they go to the very same place.
const Touch* TwinAmong(auto nearest_first, const Send::Side& side, Moment now) {
  constexpr int kFurthestTwin = 16;
  for (const Touch& touch : nearest_first | std::views::take(kFurthestTwin)) {
    const bool is_itself = touch.first.order == now.order - 1;
    if (!is_itself && touch.extent == side.extent) return &touch;
  }
  return nullptr;
}

class TrackSurvey {
 public:
  TrackSurvey(const Tape& tape, int index)
      : tape_(tape), index_(index), track_(tape.tracks[index]) {
    for (const auto& [buffer, touches] : track_.touches) touches_[buffer][kCode] = touches;
    for (int i = 0; i < std::ssize(track_.actions); ++i) Note(i);
    for (const auto& [buffer, lists] : touches_) {
      const Buffer& model = tape_.buffers[buffer].model;
      const bool holds_addresses =
          model.space == MemorySpace::kSmem ||
          (track_.core.kind != CoreKind::kTensorCore && model.type == ElementType::kI32);
      if (holds_addresses && lists.contains(kCode) && lists.size() > 1) tables_.push_back(buffer);
    }
  }

  void AddTo(Leeway& leeway) const {
    std::map<int, Queue> starts;
    std::map<int, Queue> waits;
    absl::flat_hash_map<std::tuple<int, int64_t, int64_t>, const Send*> last_into;
    for (int i = 0; i < std::ssize(track_.actions); ++i) {
      const Action& action = track_.actions[i];
      if (action.send < 0) {
        if (const Send* send = CopyAwaitedBy(action)) {
          waits[send->stream].entries.push_back(SlackOfWait(i));
        }
      } else if (const Send& send = tape_.sends[action.send]; IsMovable(send)) {
        starts[send.stream].entries.push_back(SlackOfStart(i));
        const auto& [buffer, extent, wait] = send.sides[kTarget];
        const Send*& last = last_into[{buffer, extent.bits.begin, extent.bits.end}];
        if (last != nullptr && Repeats(send, *last)) leeway.repeats.push_back(action.send);
        last = &send;
      }
    }
    for (auto& [stream, queue] : starts) {
      leeway.starts.push_back(InRounds(stream, std::move(queue), Direction::kIn));
    }
    for (auto& [stream, queue] : waits) {
      leeway.waits.push_back(InRounds(stream, std::move(queue), Direction::kOut));
    }
  }

 private:
  const Stream& StreamOf(const Send& send) const { return tape_.streams[send.stream]; }
  bool IsRemote(const Send& send) const { return StreamOf(send).direction == Direction::kRemote; }
  End NearEnd(const Send& send) const {
    return StreamOf(send).direction == Direction::kIn ? kTarget : kSource;
  }

  // Nothing that another core does can matter to it.
  bool IsPrivate(const Send& send) const {
    return !IsRemote(send) && tape_.buffers[send.sides[kSource].buffer].model.read_only &&
           tape_.buffers[send.sides[kTarget].buffer].model.private_to_owner;
  }

  bool IsMovable(const Send& send) const {
    return send.is_copy() && !StreamOf(send).is_double &&
           std::ranges::none_of(send.sides, [&](const Send::Side& side) {
             return tape_.buffers[side.buffer].is_opaque;
           });
  }

  std::span<const Need> NeedsOf(const Action& wait) const {
    return std::span(tape_.needs).subspan(wait.first_need, wait.needs);
  }

  // Null unless all that it waits for are copies of one stream.
  const Send* CopyAwaitedBy(const Action& wait) const {
    const Send* copy = nullptr;
    for (const Need& need : NeedsOf(wait)) {
      const Send& send = tape_.sends[need.send];
      if (!IsMovable(send) || (copy != nullptr && send.stream != copy->stream)) return nullptr;
      copy = &send;
    }
    return copy;
  }

  // The first wait of this track which tells that the copy is done with that end, or -1.
  int WaitFor(const Send& send, End end) const {
    int first = -1;
    for (const End told : {kTarget, end}) {
      const ActionId& wait = send.sides[told].wait;
      if (wait.track == index_ && (first < 0 || wait.action < first)) first = wait.action;
    }
    return first;
  }

  void Note(int i) {
    const Action& action = track_.actions[i];
    if (action.semaphore == SemaphoreKind::kPipeline) pipeline_actions_.push_back(i);
    if (action.semaphore == SemaphoreKind::kLaunch) launch_actions_.push_back(i);
    action.send >= 0 ? NoteSend(i, tape_.sends[action.send]) : NoteWait(i);
  }

  void NoteSend(int i, const Send& send) {
    if (!send.is_copy() || IsRemote(send)) outward_.push_back(i);
    if (!send.is_copy()) return;
    const auto add = [&](const Send::Side& side, End end) {
      const int wait = WaitFor(send, end);
      touches_[side.buffer][ToucherOf(send, end)].push_back(
          {track_.Before(i), wait < 0 ? Moment::End() : track_.After(wait), side.extent,
           track_.actions[wait < 0 ? i : wait].site, end == kTarget});
    };
    add(send.sides[kSource], kSource);
    if (send.rows.buffer >= 0) add(send.rows, kSource);
    if (!IsRemote(send)) add(send.sides[kTarget], kTarget);
  }

  void NoteWait(int i) {
    const Action& wait = track_.actions[i];
    bool hears_of_others = wait.needs == 0;
    for (const Need& need : NeedsOf(wait)) {
      const Send& send = tape_.sends[need.send];
      const bool lands_here = send.is_copy() && IsRemote(send) && need.end == kTarget;
      hears_of_others = hears_of_others || !send.is_copy() || lands_here;
      if (!lands_here) continue;
      const Send::Side& side = send.sides[kTarget];
      touches_[side.buffer][ToucherOf(send, kTarget)].push_back(
          {track_.Before(i), track_.After(i), side.extent, wait.site, true});
    }
    if (hears_of_others) inward_.push_back(i);
  }

  // The end of the last touch before `now` that conflicts with an access by the toucher `own`.
  Stop LastConflict(const Send::Side& side, bool writes, int own, Moment now) const {
    Stop stop;
    const auto lists = touches_.find(side.buffer);
    if (lists == touches_.end() || tape_.buffers[side.buffer].model.read_only) return stop;
    for (const auto& [toucher, touches] : lists->second) {
      auto touch = std::ranges::lower_bound(touches, now, {}, &Touch::first);
      if (toucher == own) {
        const Touch* twin =
            writes ? TwinAmong(std::ranges::subrange(touches.begin(), touch) | std::views::reverse,
                               side, now)
                   : nullptr;
        if (twin != nullptr) Raise(stop, {std::min(twin->last, now), twin->site});
        continue;
      }
      // The touches between two actions are in no order.
      int64_t found_at = -1;
      for (int seen = 1; touch != touches.begin() && (touch - 1)->first.order >= found_at; ++seen) {
        --touch;
        if (!Conflicts(*touch, side, writes) && seen != kFurthestSearched) continue;
        Raise(stop, {std::min(touch->last, now), touch->site});
        found_at = touch->first.order;
      }
    }
    return stop;
  }

  Stop NextConflict(const Send::Side& side, bool writes, int own, Moment now) const {
    Stop stop = {Moment::End()};
    const auto lists = touches_.find(side.buffer);
    if (lists == touches_.end() || tape_.buffers[side.buffer].model.read_only) return stop;
    for (const auto& [toucher, touches] : lists->second) {
      auto touch = std::ranges::lower_bound(touches, now, {}, &Touch::first);
      if (toucher == own) {
        const Touch* twin =
            writes ? TwinAmong(std::ranges::subrange(touch, touches.end()), side, now) : nullptr;
        if (twin != nullptr) Lower(stop, {twin->first, twin->site});
        continue;
      }
      for (int seen = 1; touch != touches.end(); ++seen, ++touch) {
        const int64_t order = touch->first.order;
        if (order > stop.moment.order) break;
        if (!Conflicts(*touch, side, writes) && seen != kFurthestSearched) continue;
        Lower(stop,
              {touch->first, toucher == kCode ? touch->site : track_.actions[order / 2].site});
      }
    }
    return stop;
  }

  Stop LastOf(const std::vector<int>& actions, int i) const {
    const auto next = std::ranges::lower_bound(actions, i);
    if (next == actions.begin()) return {};
    return {track_.After(*(next - 1)), track_.actions[*(next - 1)].site};
  }

  Stop NextOf(const std::vector<int>& actions, int i) const {
    const auto next = std::ranges::upper_bound(actions, i);
    if (next == actions.end()) return {Moment::End()};
    return {track_.Before(*next), track_.actions[*next].site};
  }

  // The edges of the `run_scoped` that a buffer is in at action `i`.
  std::pair<Moment, Moment> ScopeOf(int buffer, int i) const {
    const auto edges = track_.scope_edges.find(buffer);
    if (edges == track_.scope_edges.end()) return {{}, Moment::End()};
    const auto next = std::ranges::upper_bound(edges->second, track_.At(i));
    return {next == edges->second.begin() ? Moment() : *(next - 1),
            next == edges->second.end() ? Moment::End() : *next};
  }

  // -1 before the first.
  int64_t StepOf(int i) const {
    return std::ranges::upper_bound(track_.steps, track_.At(i), {}, &GridStepSpan::begin) -
           track_.steps.begin() - 1;
  }

  // Nothing on a tape says what an address was computed from. So a copy stays behind whatever copy
  // brought the integers that the core has read last.
  Stop TablesStop(const Send& send, Moment now) const {
    Stop stop;
    for (const int table : tables_) {
      if (table == send.sides[NearEnd(send)].buffer) continue;
      const std::vector<Touch>& loads = touches_.at(table).at(kCode);
      const auto next = std::ranges::lower_bound(loads, now, {}, &Touch::first);
      if (next == loads.begin()) continue;
      const int64_t order = (next - 1)->first.order;
      for (const Touch& load : std::ranges::subrange(loads.begin(), next) | std::views::reverse) {
        if (load.first.order != order) break;
        Raise(stop, LastConflict({table, load.extent}, false, kCode, load.first));
      }
    }
    return stop;
  }

  Slack SlackOfStart(int i) const {
    const int number = track_.actions[i].send;
    const Send& send = tape_.sends[number];
    const Moment now = track_.At(i);
    Slack slack = {i, number};
    slack.firm = {{0, track_.entry}};
    Raise(slack.firm, {LastOf(launch_actions_, i).moment});
    Raise(slack.firm, LastConflict(send.sides[kSource], false, ToucherOf(send, kSource), now));
    if (send.rows.buffer >= 0) {
      Raise(slack.firm, LastConflict(send.rows, false, ToucherOf(send, kSource), now));
    }
    if (!IsRemote(send)) {
      Raise(NearEnd(send) == kTarget ? slack.reuse : slack.firm,
            LastConflict(send.sides[kTarget], true, ToucherOf(send, kTarget), now));
    }
    if (!IsPrivate(send)) Raise(slack.firm, LastOf(inward_, i));
    Raise(slack.firm, TablesStop(send, now));
    Raise(slack.firm, {ScopeOf(send.sides[NearEnd(send)].buffer, i).first});

    const int64_t step = StepOf(i);
    if (StreamOf(send).author == Author::kBlockSpec) {
      slack.step_edge = step > 0 ? track_.steps[step - 1].begin : Moment();
      return slack;
    }
    slack.step_edge = LastOf(pipeline_actions_, i).moment;
    if (step >= 0) slack.step_edge = std::max(slack.step_edge, track_.steps[step].begin);
    if (step <= 0) Raise(slack.firm, {slack.step_edge});
    return slack;
  }

  Slack SlackOfWait(int i) const {
    const Moment now = track_.At(i);
    Slack slack = {i, 0, {Moment::End()}, {track_.Now()}};
    Lower(slack.firm, {NextOf(launch_actions_, i).moment});
    for (const auto& [number, end] : NeedsOf(track_.actions[i])) {
      const Send& send = tape_.sends[number];
      slack.send = number;
      for (const End side : {kSource, kTarget}) {
        if (WaitFor(send, side) != i) continue;
        const bool is_reuse = side == kSource && StreamOf(send).direction == Direction::kOut;
        Lower(is_reuse ? slack.reuse : slack.firm,
              NextConflict(send.sides[side], side == kTarget, ToucherOf(send, side), now));
      }
      if (send.rows.buffer >= 0) {
        Lower(slack.firm, NextConflict(send.rows, false, ToucherOf(send, kSource), now));
      }
      if (!IsPrivate(send)) Lower(slack.firm, NextOf(outward_, i));
      Lower(slack.firm, {ScopeOf(send.sides[NearEnd(send)].buffer, i).second});
    }

    const int64_t step = StepOf(i);
    slack.step_edge = step >= 0 ? std::max(track_.steps[step].end, now) : Moment::End();
    if (StreamOf(tape_.sends[slack.send]).author == Author::kBlockSpec) return slack;
    slack.step_edge = std::min(slack.step_edge, NextOf(pipeline_actions_, i).moment);
    if (step + 1 == std::ssize(track_.steps)) Lower(slack.firm, {slack.step_edge});
    return slack;
  }

  // Whether anything but the stream itself begins to touch the copy's buffer between two actions.
  bool IsUsedBetween(const Send& send, int from, int to, bool only_writes = false) const {
    const End end = NearEnd(send);
    for (const auto& [toucher, touches] : touches_.at(send.sides[end].buffer)) {
      if (toucher == ToucherOf(send, end)) continue;
      auto touch = std::ranges::lower_bound(touches, track_.At(from), {}, &Touch::first);
      for (int seen = 1; touch != touches.end() && touch->first < track_.At(to); ++touch, ++seen) {
        if (!only_writes || touch->writes || seen == kFurthestSearched) return true;
      }
    }
    return false;
  }

  bool Repeats(const Send& send, const Send& last) const {
    return StreamOf(send).author == Author::kKernel && IsPrivate(send) &&
           send.shape == last.shape && tape_.shapes[send.shape].transfer.rows == 0 &&
           send.sides[kSource].extent == last.sides[kSource].extent &&
           send.sides[kTarget].extent == last.sides[kTarget].extent &&
           !IsUsedBetween(send, last.start.action, send.start.action, /*only_writes=*/true);
  }

  // A buffer that is filled is used after each round's waits, and one that is drained before each
  // round's starts. Only queues of the direction `renamed` can gain by more buffers.
  Queue InRounds(int stream, Queue queue, Direction renamed) const {
    queue.track = index_;
    queue.stream = stream;
    const bool has_rounds = tape_.streams[stream].direction == renamed;
    int last = -1;
    int64_t bytes = 0;
    for (Slack& slack : queue.entries) {
      const Send& send = tape_.sends[slack.send];
      const int mark = renamed == Direction::kIn ? WaitFor(send, kTarget) : send.start.action;
      if (queue.rounds.empty() ||
          (has_rounds && last >= 0 && mark >= 0 && IsUsedBetween(send, last, mark))) {
        queue.rounds.push_back(slack.reuse);
        bytes = 0;
      }
      last = std::max(last, mark);
      slack.round = static_cast<int>(queue.rounds.size()) - 1;
      (renamed == Direction::kIn ? Raise : Lower)(queue.rounds.back(), slack.reuse);
      const int64_t copies = renamed == Direction::kIn ? 1 : track_.actions[slack.action].needs;
      bytes += copies * tape_.shapes[send.shape].transfer.bytes;
      queue.round_bytes = std::max(queue.round_bytes, bytes);
    }
    return queue;
  }

  const Tape& tape_;
  const int index_;
  const Track& track_;
  // By buffer and toucher, in the order of their beginnings.
  std::map<int, std::map<int, std::vector<Touch>>> touches_;
  // The buffers that copies fill and addresses may come from.
  std::vector<int> tables_;
  // The actions by which the core tells others of what it has done, and hears of what they have.
  std::vector<int> outward_;
  std::vector<int> inward_;
  std::vector<int> pipeline_actions_;
  std::vector<int> launch_actions_;
};

}  // namespace

Leeway FindLeeway(const Tape& tape) {
  Leeway leeway;
  for (int track = 0; track < std::ssize(tape.tracks); ++track)
    TrackSurvey(tape, track).AddTo(leeway);
  return leeway;
}

}  // namespace pallas_sim::traces::advice
