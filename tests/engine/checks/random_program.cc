#include "checks/random_program.h"

#include <algorithm>
#include <array>
#include <cstdlib>

#include "absl/strings/str_format.h"

namespace oracle {
namespace {

// Writes a program by running it, so that it cannot deadlock in that order. Most programs get only
// accesses that look ordered in that run if a wait is taken to follow every earlier signal, which
// makes their races subtle.
class Generator {
 public:
  Generator(uint32_t seed, bool one_waiter) : random_(seed), one_waiter_(one_waiter) {
    program_.cores.resize(2 + Pick(3));
    program_.owners.resize(2 + Pick(2));
    for (int& owner : program_.owners) owner = Pick(program_.cores.size());
    core_knows_.resize(program_.cores.size());
    semaphore_knows_.resize(program_.owners.size());
    held_.resize(program_.owners.size());
    looks_ordered_ = Pick(5) != 0;
  }

  Program Generate() && {
    const size_t length = 10 + Pick(9);
    while (ops_.size() < length) {
      const int dice = Pick(10);
      if (dice < 2) {
        TryAccess();
      } else if (dice < 4) {
        TryAdd(AnyCore(), {.kind = Op::kSignal, .semaphore = AnySemaphore(), .amount = Amount()});
      } else if (dice < 5) {
        TryCopy();
      } else {
        TryWait();
      }
    }
    return std::move(program_);
  }

 private:
  int Pick(size_t bound) { return Below(random_, bound); }
  int AnyCore() { return Pick(program_.cores.size()); }
  int AnySemaphore() { return Pick(program_.owners.size()); }
  int Amount() { return 1 + Pick(3) / 2; }
  unsigned Cells() { return (Pick(4) == 0 ? 3U : 1U) << Pick(Pick(2) == 0 ? 2 : kCells - 1); }

  void TryAccess() {
    TryAdd(AnyCore(), Pick(2) == 0 ? Op{.kind = Op::kLoad, .reads = Cells()}
                                   : Op{.kind = Op::kStore, .writes = Cells()});
  }

  void TryCopy() {
    const Op op{.kind = Op::kCopy,
                .reads = Cells(),
                .writes = Cells(),
                .semaphore = AnySemaphore(),
                .send_semaphore = Pick(2) == 0 ? AnySemaphore() : -1,
                .amount = Amount()};
    if ((op.reads & op.writes) != 0 || op.semaphore == op.send_semaphore) return;
    if (std::ranges::count(ops_, Op::kCopy, &Op::kind) < 3) TryAdd(AnyCore(), op);
  }

  void TryWait() {
    const int semaphore = AnySemaphore();
    if (held_[semaphore] == 0) return;
    const int core = one_waiter_ ? program_.owners[semaphore] : AnyCore();
    const int amount = Pick(3) == 0 ? 1 + Pick(held_[semaphore]) : held_[semaphore];
    TryAdd(core, {.kind = Op::kWait, .semaphore = semaphore, .amount = amount});
  }

  // Each op has two bits in what is known: for its reads and for its writes.
  bool LooksOrdered(int core, const Op& op) const {
    return std::ranges::all_of(ops_, [&](const Op& earlier) {
      const uint64_t known = core_knows_[core] >> (2 * earlier.line);
      return ((known & 1) != 0 || (earlier.reads & op.writes) == 0) &&
             ((known & 2) != 0 || (earlier.writes & (op.reads | op.writes)) == 0);
    });
  }

  void TryAdd(int core, Op op) {
    if (program_.cores[core].size() == 15 || (looks_ordered_ && !LooksOrdered(core, op))) return;
    op.line = static_cast<int>(ops_.size()) + 1;
    const uint64_t read_bit = uint64_t{1} << (2 * op.line);
    if (op.kind == Op::kWait) {
      held_[op.semaphore] -= op.amount;
      core_knows_[core] |= semaphore_knows_[op.semaphore];
    } else if (op.semaphore < 0) {
      core_knows_[core] |= 3 * read_bit;
    } else {
      Feed(op.semaphore, op.amount, core_knows_[core] | 3 * read_bit);
      if (op.send_semaphore >= 0) Feed(op.send_semaphore, op.amount, core_knows_[core] | read_bit);
    }
    ops_.push_back(op);
    program_.cores[core].push_back(op);
  }

  void Feed(int semaphore, int amount, uint64_t knowledge) {
    held_[semaphore] += amount;
    semaphore_knows_[semaphore] |= knowledge;
  }

  std::mt19937 random_;
  bool one_waiter_;
  bool looks_ordered_;
  Program program_;
  std::vector<Op> ops_;
  std::vector<uint64_t> core_knows_;
  std::vector<uint64_t> semaphore_knows_;
  std::vector<int> held_;
};

}  // namespace

Program RandomProgram(uint32_t seed, bool one_waiter) {
  return Generator(seed, one_waiter).Generate();
}

std::string Listing(const Program& program) {
  constexpr std::array kNames = {"load", "store", "signal", "wait", "copy"};
  std::string text;
  for (const std::vector<Op>& ops : program.cores) {
    text += "\ncore:";
    for (const Op& op : ops) {
      absl::StrAppendFormat(&text, "\n  %d: %s reads %#x writes %#x semaphores %d %d amount %d",
                            op.line, kNames[op.kind], op.reads, op.writes, op.semaphore,
                            op.send_semaphore, op.amount);
    }
  }
  return text;
}

int ProgramCount() {
  const char* count = std::getenv("PALLAS_SIM_PROGRAMS");
  return count != nullptr ? std::stoi(count) : 20000;
}

}  // namespace oracle
