#pragma once

#include <cstdint>
#include <vector>

#include "absl/container/inlined_vector.h"
#include "programs/ir/ir.h"
#include "programs/layout/layout.h"
#include "programs/layout/limitation.h"

namespace pallas_sim::layout {

// What a step does to each register.
enum class Action : uint8_t {
  // The step only names registers that others have made.
  kNothing,
  // The op is not cut up: it is on scalars, or its row's cost says all that is known.
  kWholeOp,
  // One register is filled with a scalar.
  kSplat,
  kLoad,
  kStore,
  // The op's own arithmetic.
  kCompute,
  // Any other op of an ALU, such as a selection.
  kAlu,
  kPack,
  kShuffleSublanes,
  kReduceSublanes,
  kShuffleLanes,
  kReduceLanes,
  kTranspose,
  // Counts the registers of the left operand, once for each tile of the right one that they meet.
  kMatmul,
  // An addition that the compiler has made the accumulator of a matmul.
  kAccumulate,
};

struct Input {
  int step = -1;
  // How much of that step's result is read.
  double share = 1;
  // The first registers of the result need more than the first of this input.
  bool is_needed_at_once = false;
};

// One op of the chip, on each of `count` registers. Its size does not depend on theirs.
struct Step {
  Action action = Action::kNothing;
  // The step only moves a value from one layout to another.
  bool is_relayout = false;
  const ir::Op* op = nullptr;
  double count = 0;
  // How many different registers its result has.
  double registers = 0;
  // These come earlier.
  absl::InlinedVector<Input, 3> inputs;
  // If the step names a value that a loop carries, this later one makes it for the next round.
  int carried_from = -1;
};

struct Refusal {
  Limitation limitation;
  const ir::Op* op;
};

// A function, cut into ops on registers. What is repeated or unused counts as nothing.
struct RegisterCode {
  // In program order. Those of an op's regions follow its own.
  std::vector<Step> steps;
  // Where a limitation is met, the steps are those of a likely way round it.
  std::vector<Refusal> refusals;
};

// The function must have been verified. `grid` is the one that it runs over.
RegisterCode CutIntoRegisters(const ir::Module& module, const ir::Op& function, const Shape& grid,
                              const Target& target);
// One step for each op. It is for a subcore, whose vectors have the shape of its registers.
RegisterCode KeepOpsWhole(const ir::Module& module, const ir::Op& function, const Target& target);

}  // namespace pallas_sim::layout
