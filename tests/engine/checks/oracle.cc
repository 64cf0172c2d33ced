#include "checks/oracle.h"

#include <algorithm>

#include "absl/container/flat_hash_set.h"

namespace oracle {
namespace {

// Four bits for each counter: each core's next op, then what each copy has fed at its two ends.
using State = uint64_t;

int Get(State state, int counter) { return static_cast<int>(state >> (4 * counter) & 15); }
State Bump(State state, int counter) { return state + (State{1} << (4 * counter)); }

struct Busy {
  int line;
  unsigned reads;
  unsigned writes;
};

// What is under way in one state, and the states that can follow it.
class Moment {
 public:
  Moment(const Program& program, State state) : state_(state), held_(program.owners.size()) {
    const int cores = static_cast<int>(program.cores.size());
    int counter = cores;
    for (int core = 0; core < cores; ++core) {
      for (int i = 0; i < program.cores[core].size(); ++i) {
        const Op& op = program.cores[core][i];
        if (i < Get(state, core)) AddPast(op, counter);
        if (op.kind == Op::kCopy) counter += 2;
      }
    }
    for (int core = 0; core < cores; ++core) {
      if (Get(state, core) == program.cores[core].size()) continue;
      const Op& op = program.cores[core][Get(state, core)];
      if (op.kind == Op::kLoad || op.kind == Op::kStore) {
        busy.push_back({op.line, op.reads, op.writes});
      }
      if (op.kind != Op::kWait || held_[op.semaphore] >= op.amount) {
        next.push_back(Bump(state, core));
      }
    }
  }

  std::vector<Busy> busy;
  std::vector<State> next;

 private:
  void AddPast(const Op& op, int counter) {
    if (op.kind == Op::kSignal) held_[op.semaphore] += op.amount;
    if (op.kind == Op::kWait) held_[op.semaphore] -= op.amount;
    if (op.kind != Op::kCopy) return;
    const bool written = Feed(op.semaphore, op.amount, counter);
    const bool read = op.send_semaphore >= 0 && Feed(op.send_semaphore, op.amount, counter + 1);
    if (!written) busy.push_back({op.line, read ? 0 : op.reads, op.writes});
  }

  // Returns whether that end is done.
  bool Feed(int semaphore, int amount, int counter) {
    held_[semaphore] += Get(state_, counter);
    if (Get(state_, counter) == amount) return true;
    next.push_back(Bump(state_, counter));
    return false;
  }

  State state_;
  std::vector<int> held_;
};

}  // namespace

std::set<Race> AllRaces(const Program& program) {
  std::set<Race> races;
  absl::flat_hash_set<State> seen = {0};
  std::vector<State> todo = {0};
  while (!todo.empty()) {
    const Moment moment(program, todo.back());
    todo.pop_back();
    for (const Busy& a : moment.busy) {
      for (const Busy& b : moment.busy) {
        if (a.line != b.line && (a.writes & (b.reads | b.writes)) != 0) {
          races.insert(std::minmax(a.line, b.line));
        }
      }
    }
    for (const State state : moment.next) {
      if (seen.insert(state).second) todo.push_back(state);
    }
  }
  return races;
}

}  // namespace oracle
