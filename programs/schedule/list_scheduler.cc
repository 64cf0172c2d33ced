#include "programs/schedule/list_scheduler.h"

#include <array>
#include <bit>
#include <cmath>
#include <limits>
#include <queue>
#include <utility>

#include "host/check.h"

namespace pallas_sim::schedule {
namespace {

constexpr int kMostSlices = 32;
// Code with more tasks than this allows for has enough of them to overlap without fine slices.
constexpr double kSlicesInAll = 4096;
constexpr int kFewestSlices = 4;
// A slice is not worth placing by itself if it is shorter.
constexpr double kLeastSliceCycles = 2;
// By the way to the end alone, like chains would all go in step, and all want one unit at a time.
constexpr double kLeanToProgramOrder = 0.1;
constexpr double kTiny = 1e-9;

// It forgives a rounding error. Without SSE4, `std::ceil` takes several times as long.
int64_t Ceil(double value) {
  const auto whole = static_cast<int64_t>(value);
  return whole + (value - kTiny > static_cast<double>(whole) ? 1 : 0);
}

// A moment on a slice's way, which another slice had to wait for.
struct Cause {
  void Raise(const Cause& other) {
    if (other.time > time) *this = other;
  }

  double time = 0;
  int slice = -1;
};

struct Slice {
  int task = 0;
  double begin = 0;
  double end = 0;
  Cause cause;
};

struct Progress {
  void RaiseWayFromBegin(double way, double share) {
    if (way <= way_from_begin) return;
    way_from_begin = way;
    lead = share < 1 ? share : 0;
  }

  int first_slice = 0;
  int slices = 1;
  int placed = 0;
  // The whole number of parts in which its result comes.
  double registers = 1;
  // Of all tasks that the program has before it.
  double cycles_before = 0;
  // The longest way to the end of all tasks, from this one's begin and from its end.
  double way_from_begin = 0;
  double way_from_end = 0;
  // The way from its begin leads through a task that first needs this share of it. All of that
  // share is equally urgent.
  double lead = 0;
  // The next slice's needs that are known so far, and when they let it begin and end.
  size_t known_needs = 0;
  Cause may_begin;
  Cause may_end;
  // The tasks that wait for more of this one to be placed form a list.
  int first_waiter = -1;
  int next_waiter = -1;
};

// The tasks whose next slices could go on one kind of unit.
struct Queue {
  using Entry = std::pair<double, int>;
  using LeastFirst = std::priority_queue<Entry, std::vector<Entry>, std::greater<>>;

  double NextBegin() const {
    if (!ready.empty()) return free.time;
    return coming.empty() ? std::numeric_limits<double>::infinity()
                          : std::max(free.time, coming.top().first);
  }

  Cause free;
  // By the time from which they can begin, and then by urgency.
  LeastFirst coming;
  LeastFirst ready;
};

// An amount that grows evenly within each of some spans of time, which are added in order.
class RunningTotal {
 public:
  void Add(double begin, double end, double amount) {
    const double before = spans_.empty() ? 0 : spans_.back().after;
    spans_.push_back({begin, end, before, before + amount});
  }

  double At(double time) const {
    const auto next = std::ranges::lower_bound(spans_, time, {}, &Span::begin);
    if (next == spans_.begin()) return 0;
    const Span& span = *std::prev(next);
    if (time >= span.end) return span.after;
    return std::lerp(span.before, span.after, (time - span.begin) / (span.end - span.begin));
  }

 private:
  struct Span {
    double begin;
    double end;
    double before;
    double after;
  };

  std::vector<Span> spans_;
};

class Scheduler {
 public:
  explicit Scheduler(const Tasks& tasks) : tasks_(tasks), progress_(tasks.size()) {
    CutIntoSlices();
    FindWaysToEnd();
  }

  Schedule Run() {
    for (int task = 0; task < std::ssize(tasks_); ++task) unblocked_.push_back(task);
    for (;;) {
      while (!unblocked_.empty()) {
        const int task = unblocked_.back();
        unblocked_.pop_back();
        Offer(task);
      }
      std::array<double, kUnitCount> begins = {};
      std::ranges::transform(queues_, begins.begin(),
                             [](const Queue& one) { return one.NextBegin(); });
      const auto* first = std::ranges::min_element(begins);
      Queue& queue = queues_[first - begins.begin()];
      const double now = *first;
      if (std::isinf(now)) return Result();
      for (; !queue.coming.empty() && queue.coming.top().first <= now; queue.coming.pop()) {
        const int task = queue.coming.top().second;
        queue.ready.emplace(kLeanToProgramOrder * progress_[task].cycles_before - WayToEnd(task),
                            task);
      }
      const int task = queue.ready.top().second;
      queue.ready.pop();
      Place(task, &queue);
    }
  }

 private:
  void CutIntoSlices() {
    double wanted = 0;
    const auto wanted_by = [](const Task& task) {
      const double worth = task.unit.has_value() ? task.cycles / kLeastSliceCycles : task.parts;
      return std::clamp(std::min(worth, task.parts), 1.0, double{kMostSlices});
    };
    for (const Task& task : tasks_) wanted += wanted_by(task);
    const double most =
        std::max<double>(kFewestSlices, kMostSlices * std::min(1.0, kSlicesInAll / wanted));
    int total = 0;
    double cycles = 0;
    for (size_t i = 0; i < tasks_.size(); ++i) {
      progress_[i].cycles_before = std::exchange(cycles, cycles + tasks_[i].cycles);
      progress_[i].first_slice = total;
      progress_[i].registers = std::max(1.0, std::round(tasks_[i].parts));
      // With powers of two, a slice of a reader ends where one of its input does.
      total += progress_[i].slices = static_cast<int>(
          std::bit_floor(static_cast<unsigned>(std::min(most, wanted_by(tasks_[i])))));
    }
    slices_.resize(total);
  }

  void FindWaysToEnd() {
    for (size_t i = tasks_.size(); i-- > 0;) {
      Progress& own = progress_[i];
      own.way_from_end = std::max(own.way_from_end, tasks_[i].latency);
      own.RaiseWayFromBegin(own.way_from_end + tasks_[i].cycles, 0);
      for (const Need& need : tasks_[i].needs) {
        Progress& earlier = progress_[need.task];
        // How far this task gets before it needs the last of the other.
        const double reach = need.from >= 1 ? 0
                             : need.to > 1  ? (1 - need.from) / (need.to - need.from)
                                            : 1;
        earlier.way_from_end =
            std::max(earlier.way_from_end,
                     need.delay + std::lerp(own.way_from_begin, own.way_from_end, reach));
        const double first = need.At(0) * tasks_[need.task].cycles;
        earlier.RaiseWayFromBegin(first + need.delay + own.way_from_begin, need.At(own.lead));
      }
    }
  }

  double WayToEnd(int task) const {
    const Progress& own = progress_[task];
    const double beyond_lead =
        std::max(0.0, static_cast<double>(own.placed) / own.slices - own.lead);
    return std::lerp(own.way_from_begin, own.way_from_end, beyond_lead / (1 - own.lead));
  }

  // When the task gets to `fraction`, rounded up to a whole register, unless that is yet to be
  // placed.
  std::optional<Cause> Reaches(int task, double fraction) const {
    const Progress& own = progress_[task];
    if (own.placed == 0) return std::nullopt;
    const double done = static_cast<double>(std::max<int64_t>(1, Ceil(fraction * own.registers)));
    const double place = done / own.registers * own.slices;
    const int index = static_cast<int>(Ceil(place)) - 1;
    if (index >= own.placed) return std::nullopt;
    const Slice& slice = slices_[own.first_slice + index];
    return Cause{slice.begin + (slice.end - slice.begin) * (place - index),
                 own.first_slice + index};
  }

  // Queues the task's next slice, or has the task wait for one that it needs.
  void Offer(int task) {
    Progress& own = progress_[task];
    const auto& needs = tasks_[task].needs;
    const double done = static_cast<double>(own.placed) / own.slices;
    for (; own.known_needs < needs.size(); ++own.known_needs) {
      const Need& need = needs[own.known_needs];
      const std::optional<Cause> last = Reaches(need.task, need.At(done + 1.0 / own.slices));
      if (!last.has_value()) {
        own.next_waiter = std::exchange(progress_[need.task].first_waiter, task);
        return;
      }
      const Cause first = Reaches(need.task, need.At(done + 1e3 * kTiny)).value_or(*last);
      own.may_begin.Raise({first.time + need.delay, first.slice});
      own.may_end.Raise({last->time + need.delay, last->slice});
    }
    const std::optional<Unit> unit = tasks_[task].unit;
    if (!unit.has_value()) return Place(task, nullptr);
    // A slice does not hold its unit while it waits for the last of its inputs.
    const double cycles = tasks_[task].cycles / own.slices;
    own.may_begin.Raise({own.may_end.time + LastOpCycles(task) - cycles, own.may_end.slice});
    queues_[static_cast<size_t>(*unit)].coming.emplace(own.may_begin.time, task);
  }

  double LastOpCycles(int task) const {
    return tasks_[task].cycles / std::max({1.0, tasks_[task].parts, tasks_[task].ops});
  }

  void Place(int task, Queue* queue) {
    Progress& own = progress_[task];
    const int index = own.first_slice + own.placed++;
    Slice& slice = slices_[index];
    if (queue != nullptr) {
      own.may_begin.Raise(queue->free);
      slice = {task, own.may_begin.time, own.may_begin.time + tasks_[task].cycles / own.slices,
               own.may_begin};
      queue->free = {slice.end, index};
      if (tasks_[task].unit == Unit::kMatrix) {
        matrix_busy_.Add(slice.begin, slice.end, slice.end - slice.begin);
      }
      if (tasks_[task].stall_beside_matrix > 0) stalling_slices_.push_back(index);
    } else {
      own.may_end.Raise(own.may_begin);
      slice = {task, own.may_begin.time, own.may_end.time, own.may_end};
    }
    own.known_needs = 0;
    own.may_begin = own.may_end = {slice.end, index};
    if (own.placed < own.slices) unblocked_.push_back(task);
    for (int waiter = std::exchange(own.first_waiter, -1); waiter >= 0;
         waiter = progress_[waiter].next_waiter) {
      unblocked_.push_back(waiter);
    }
  }

  Schedule Result() const {
    Schedule schedule = {.critical_cycles = std::vector<double>(tasks_.size())};
    Cause last;
    for (size_t i = 0; i < tasks_.size(); ++i) {
      DCHECK(progress_[i].placed == progress_[i].slices);
      const int slice = progress_[i].first_slice + progress_[i].slices - 1;
      schedule.ends.push_back(slices_[slice].end);
      last.Raise({slices_[slice].end + tasks_[i].latency, slice});
    }
    schedule.cycles = last.time;
    while (last.slice >= 0) {
      const Slice& slice = slices_[last.slice];
      const double since = std::min(last.time, slice.cause.time);
      schedule.critical_cycles[slice.task] += last.time - since;
      last = {since, slice.cause.slice};
    }
    AddStalls(schedule);
    return schedule;
  }

  // A stall holds up all units alike, so it stretches the schedule and leaves its order as it is.
  void AddStalls(Schedule& schedule) const {
    RunningTotal stalls;
    for (const int index : stalling_slices_) {
      const Slice& slice = slices_[index];
      const Task& task = tasks_[slice.task];
      const double beside = matrix_busy_.At(slice.end) - matrix_busy_.At(slice.begin);
      const double stall = task.stall_beside_matrix * beside / task.cycles;
      stalls.Add(slice.begin, slice.end, stall);
      schedule.critical_cycles[slice.task] += stall;
    }
    schedule.cycles += stalls.At(schedule.cycles);
    for (double& end : schedule.ends) end += stalls.At(end);
  }

  const Tasks& tasks_;
  std::vector<Progress> progress_;
  std::vector<Slice> slices_;
  std::array<Queue, kUnitCount> queues_;
  std::vector<int> unblocked_;
  RunningTotal matrix_busy_;
  // They are all on one unit, and so in the order of time.
  std::vector<int> stalling_slices_;
};

}  // namespace

Schedule ListSchedule(const Tasks& tasks) { return Scheduler(tasks).Run(); }

}  // namespace pallas_sim::schedule
