#pragma once

#include <cstdint>
#include <span>

#include "programs/compile/statement.h"

namespace pallas_sim::debug {

// One term of a breakpoint's condition, which lists each operator after its operands. The engine
// works out what it can, since asking Python takes as long as a thousand scalar ops.
struct Term {
  enum class Kind : uint8_t {
    // These take no operand. `number` is the value, the dimension of the grid, or an i32's label.
    kUnknown,
    kConstant,
    kGrid,
    kLabel,
    kDevice,
    kCore,
    kSubcore,
    kCoreKind,
    kCycle,
    // These take two, and mean what Python's do. The last four give 0 or 1.
    kAdd,
    kSubtract,
    kMultiply,
    kFloorDivide,
    kModulo,
    kEqual,
    kLess,
    kAnd,
    kOr,
  };

  Kind kind = Kind::kUnknown;
  int64_t number = 0;
};

// False only if the condition is sure to be false. One with no terms may hold.
bool MayHold(std::span<const Term> condition, const CoreExecution& execution,
             const Statement& statement);

}  // namespace pallas_sim::debug
