#pragma once

#include "programs/frame.h"

namespace pallas_sim {

class LaunchGroup;
struct LaunchRequest;
struct Statement;  // programs/compile/statement.h
struct SteppedOp;  // programs/compile/statement.h

// Follows a machine's launches for the debugger. Unlike an Observer it sees the engine's own state.
// It changes nothing either, but it may keep the machine's thread waiting for as long as it likes.
class Stepper {
 public:
  // Comes before the launch has touched its arrays.
  virtual void OnAdd(LaunchGroup& group, const LaunchRequest& request) = 0;
  // A *round* is one call of LaunchGroup::Run. At its end no core can move.
  virtual void OnRoundBegin(LaunchGroup& group) = 0;
  virtual void OnRoundEnd(LaunchGroup& group) = 0;
  // The group is about to let go of the launches that have finished, or of all if it `halts`.
  virtual void OnRelease(LaunchGroup& group, bool halts) = 0;

  // The core is about to begin a statement.
  virtual void OnStatement(const CoreExecution& execution, const Statement& statement) = 0;
  // The core is back in a statement that it began earlier, or with null in none.
  virtual void OnReturnTo(const CoreExecution& execution, const Statement* statement) = 0;

  // These two need Stepping::kStatementsAndOps. A loop or a branch is not told of as an op, but by
  // the values that it moves.
  virtual void OnOpDone(Frame& /*frame*/, const SteppedOp& /*op*/) {}
  virtual void OnMove(const Frame& /*frame*/, Slot /*source*/, Slot /*target*/) {}

 protected:
  ~Stepper() = default;
};

}  // namespace pallas_sim
