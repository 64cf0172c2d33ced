#pragma once

#include <cstdint>
#include <set>
#include <utility>
#include <vector>

// Tiny programs, and the races of each by brute force. It shares no code with the checker.
namespace oracle {

struct Op {
  enum Kind : uint8_t { kLoad, kStore, kSignal, kWait, kCopy };

  Kind kind = kLoad;
  // Unique in the program.
  int line = 0;
  // Sets of cells, a bit for each.
  unsigned reads = 0;
  unsigned writes = 0;
  int semaphore = -1;
  // For a remote copy.
  int send_semaphore = -1;
  int amount = 0;
};

struct Program {
  std::vector<std::vector<Op>> cores;
  // By semaphore.
  std::vector<int> owners;
};

// The lesser line first.
using Race = std::pair<int, int>;

// Visits every state, feeding each copy's semaphores a unit at a time, and gathers the pairs of
// conflicting accesses that are ever under way together.
std::set<Race> AllRaces(const Program& program);

}  // namespace oracle
