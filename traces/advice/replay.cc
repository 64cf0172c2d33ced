#include "traces/advice/replay.h"

#include <algorithm>
#include <numeric>
#include <queue>
#include <tuple>

#include "dma/fabric.h"

namespace pallas_sim::traces::advice {
namespace {

constexpr Cycles kUnsent = -1;

class Replayer {
 public:
  Replayer(const Tape& tape, const Plan& plan, const Chip& chip, const Topology& topology)
      : tape_(tape),
        plan_(plan),
        fabric_(chip, topology),
        cursors_(tape.tracks.size()),
        arrivals_(tape.sends.size(), {kUnsent, kUnsent}) {
    for (const CopyShape& shape : tape.shapes) transfers_.push_back(shape.transfer);
    for (int track = 0; track < std::ssize(cursors_); ++track) {
      const std::vector<Moment>& places = plan.places[track];
      Cursor& cursor = cursors_[track];
      cursor.order.resize(places.size());
      std::iota(cursor.order.begin(), cursor.order.end(), 0);
      if (!std::ranges::is_sorted(places)) {
        std::ranges::stable_sort(cursor.order, {}, [&](int action) { return places[action]; });
      }
      while (!cursor.order.empty() && places[cursor.order.back()] == Moment::End()) {
        const int send = tape.tracks[track].actions[cursor.order.back()].send;
        if (send >= 0) arrivals_[send] = {0, 0};
        cursor.order.pop_back();
      }
      cursor.now = tape.tracks[track].begin;
      Enqueue(track);
    }
  }

  std::optional<Outcome> Run() {
    while (!ready_.empty()) {
      const int track = std::get<2>(ready_.top());
      ready_.pop();
      Advance(track);
    }
    for (size_t track = 0; track < cursors_.size(); ++track) {
      const Cursor& cursor = cursors_[track];
      if (cursor.next < cursor.order.size()) return std::nullopt;
      const Cycles end = cursor.now + std::max<Cycles>(plan_.busy[track] - cursor.clock, 0);
      outcome_.cycles = std::max(outcome_.cycles, end - tape_.tracks[track].begin);
    }
    return std::move(outcome_);
  }

 private:
  struct Cursor {
    std::vector<int> order;
    size_t next = 0;
    // How many of the next wait's needs have been sent, and when the last of those arrives.
    int needs_met = 0;
    Cycles met_at = 0;
    Cycles clock = 0;
    Cycles now = 0;
  };

  // Cores whose times are equal go in the order of their ids, whichever the host saw first.
  void Enqueue(int track) { ready_.emplace(cursors_[track].now, tape_.tracks[track].core, track); }

  // Runs a track until it blocks, or comes to a copy that another track's may have to precede.
  void Advance(int track) {
    Cursor& cursor = cursors_[track];
    for (; cursor.next < cursor.order.size(); ++cursor.next) {
      const int index = cursor.order[cursor.next];
      const Action& action = tape_.tracks[track].actions[index];
      const Cycles clock = std::max(cursor.clock, plan_.places[track][index].clock);
      cursor.now += clock - std::exchange(cursor.clock, clock);
      if (action.send < 0) {
        if (!Await(track, action)) return;
      } else if (!ready_.empty() && std::get<0>(ready_.top()) < cursor.now) {
        return Enqueue(track);
      } else {
        Issue(action.send, cursor.now);
      }
    }
  }

  bool Await(int track, const Action& wait) {
    Cursor& cursor = cursors_[track];
    for (; cursor.needs_met < wait.needs; ++cursor.needs_met) {
      const Need& need = tape_.needs[wait.first_need + cursor.needs_met];
      const Cycles arrival = arrivals_[need.send][need.end];
      if (arrival == kUnsent) {
        blocked_[need.send].push_back(track);
        return false;
      }
      cursor.met_at = std::max(cursor.met_at, arrival);
    }
    cursor.needs_met = 0;
    if (cursor.met_at <= cursor.now) return true;
    if (wait.semaphore != SemaphoreKind::kLaunch) {
      outcome_.stalls[wait.site] += cursor.met_at - cursor.now;
    }
    cursor.now = cursor.met_at;
    return true;
  }

  void Issue(int number, Cycles now) {
    const Send& send = tape_.sends[number];
    if (send.is_copy()) {
      Transfer& transfer = transfers_[send.shape];
      transfer.started_at = now;
      const TransferTimes times = fabric_.Book(transfer, 0);
      arrivals_[number] = {times.read_at, times.written_at};
    } else {
      arrivals_[number].fill(now + send.latency);
    }
    if (blocked_.empty()) return;
    if (const auto waiting = blocked_.extract(number)) {
      for (const int track : waiting.mapped()) Enqueue(track);
    }
  }

  using Turn = std::tuple<Cycles, CoreId, int>;

  const Tape& tape_;
  const Plan& plan_;
  Fabric fabric_;
  std::vector<Transfer> transfers_;
  std::vector<Cursor> cursors_;
  // By send and End.
  std::vector<std::array<Cycles, 2>> arrivals_;
  // By the send that they wait for.
  absl::flat_hash_map<int, std::vector<int>> blocked_;
  std::priority_queue<Turn, std::vector<Turn>, std::greater<>> ready_;
  Outcome outcome_;
};

}  // namespace

Plan::Plan(const Tape& tape) {
  for (const Track& track : tape.tracks) {
    std::vector<Moment>& own = places.emplace_back();
    own.reserve(track.actions.size());
    for (int action = 0; action < std::ssize(track.actions); ++action) {
      own.push_back(track.At(action));
    }
    busy.push_back(track.busy);
  }
}

Cycles Plan::Shorten(const Tape& tape, std::span<const double> saved) {
  Cycles total = 0;
  for (size_t track = 0; track < places.size(); ++track) {
    const std::vector<Stretch>& stretches = tape.tracks[track].stretches;
    auto stretch = stretches.begin();
    double sum = 0;
    const auto saved_before = [&](int64_t order) {
      for (; stretch != stretches.end() && stretch->order < order; ++stretch) {
        sum += static_cast<double>(stretch->count) * saved[stretch->work];
      }
      return static_cast<Cycles>(sum);
    };
    for (Moment& place : places[track]) place.clock -= saved_before(place.order);
    busy[track] -= saved_before(INT64_MAX);
    total += static_cast<Cycles>(sum);
  }
  return total;
}

std::optional<Outcome> Replay(const Tape& tape, const Plan& plan, const Chip& chip,
                              const Topology& topology) {
  return Replayer(tape, plan, chip, topology).Run();
}

}  // namespace pallas_sim::traces::advice
