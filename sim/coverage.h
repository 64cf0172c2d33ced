#pragma once

#include <compare>
#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "sim/core.h"

namespace pallas_sim {

// Something in the author's source that one kind of core may run. It is the same in every
// compilation of the kernel and in every process, so counts can be added up.
struct CoveragePoint {
  enum class Kind : uint8_t { kLine, kBranch, kSwitch, kFor, kWhile, kStart, kWait, kSignal };

  bool is_arm() const { return kind != Kind::kLine && !is_step(); }
  bool is_step() const { return kind >= Kind::kStart; }
  auto operator<=>(const CoveragePoint&) const = default;

  std::string file;
  int line = 0;
  Kind kind = Kind::kLine;
  // An arm has these two. Arm 0 is a true condition, the first case, or a loop that goes round.
  int column = 0;
  int arm = 0;
  // A step in a helper function has the files and lines of the calls that lead to it.
  std::vector<std::pair<std::string, int>> callers;
  CoreKind core = CoreKind::kTensorCore;
};

// How often each point ran.
using Coverage = std::map<CoveragePoint, int64_t>;

void AddCoverage(const Coverage& more, Coverage& sum);

// "tensor core", "scalar subcore" or "vector subcore".
std::string_view WordsFor(CoreKind kind);

}  // namespace pallas_sim
