#include "runtime/debug/condition.h"

#include <array>
#include <limits>
#include <utility>

#include "programs/launch/core_execution.h"

namespace pallas_sim::debug {
namespace {

using enum Term::Kind;

// No operand has this value.
constexpr int64_t kNotKnown = std::numeric_limits<int64_t>::min();
constexpr size_t kDeepest = 16;

int64_t ValueOfLabel(int64_t label, const Frame& frame, const Statement& statement) {
  const auto found = statement.values.find(label);
  if (found == statement.values.end() || !found->second.slot()) return kNotKnown;
  const Register& value = frame[*found->second.slot()];
  return value.is_scalar && value.origin == kDefined ? static_cast<int32_t>(value.bits) : kNotKnown;
}

int64_t ValueOf(const Term& term, const CoreExecution& execution, const Statement& statement) {
  const Core& core = execution.core();
  switch (term.kind) {
    case kConstant:
      return term.number;
    case kGrid:
      if (term.number < 0 || term.number >= std::ssize(core.grid_step)) return kNotKnown;
      return core.grid_step[term.number];
    case kLabel:
      return ValueOfLabel(term.number, *execution.frame, statement);
    case kDevice:
      return core.id.device;
    case kCore:
      return core.id.core;
    case kSubcore:
      return core.id.subcore;
    case kCoreKind:
      return static_cast<int64_t>(core.id.kind);
    case kCycle:
      return core.now;
    default:
      return kNotKnown;
  }
}

// NumPy's i32 would wrap where Python's integers do not, so Python decides those cases.
int64_t Compute(Term::Kind kind, int64_t a, int64_t b) {
  if (!std::in_range<int32_t>(a) || !std::in_range<int32_t>(b)) return kNotKnown;
  int64_t result = kind == kAdd ? a + b : kind == kSubtract ? a - b : a * b;
  if (kind == kFloorDivide || kind == kModulo) {
    if (b == 0) return kNotKnown;
    const int64_t remainder = (a % b + b) % b;
    result = kind == kModulo ? remainder : (a - remainder) / b;
  }
  return std::in_range<int32_t>(result) ? result : kNotKnown;
}

int64_t Combine(Term::Kind kind, int64_t a, int64_t b) {
  const auto is_true = [](int64_t value) { return value != 0 && value != kNotKnown; };
  if (kind == kAnd && (a == 0 || b == 0)) return 0;
  if (kind == kOr && (is_true(a) || is_true(b))) return 1;
  if (a == kNotKnown || b == kNotKnown) return kNotKnown;
  if (kind == kAnd || kind == kOr) return kind == kAnd ? 1 : 0;
  if (kind == kEqual || kind == kLess) return (kind == kEqual ? a == b : a < b) ? 1 : 0;
  return Compute(kind, a, b);
}

}  // namespace

bool MayHold(std::span<const Term> condition, const CoreExecution& execution,
             const Statement& statement) {
  std::array<int64_t, kDeepest> stack;  // NOLINT(cppcoreguidelines-pro-type-member-init)
  size_t depth = 0;
  for (const Term& term : condition) {
    if (term.kind < kAdd) {
      if (depth == kDeepest) return true;
      stack[depth++] = ValueOf(term, execution, statement);
    } else {
      if (depth < 2) return true;
      --depth;
      stack[depth - 1] = Combine(term.kind, stack[depth - 1], stack[depth]);
    }
  }
  return depth != 1 || stack[0] != 0;
}

}  // namespace pallas_sim::debug
