#pragma once

#include "programs/compile/statement_plan.h"
#include "programs/ops/op_builder.h"
#include "sim/observer.h"

namespace pallas_sim {

// Appends an instruction that shows the op's operands and results to the observers of ops.
void EmitOpHook(const ir::Op& op, const Events& events, OpBuilder& builder);

// These make the instructions that tell the machine's Stepper, if it has one.
Code CompileStatementHook(const StatementPlan::Turn& turn, OpBuilder& builder);
void EmitStepperOpHook(const ir::Op& op, OpBuilder& builder);
void AppendStepperMoveHook(Slot source, Slot target, Code& code);

}  // namespace pallas_sim
