#pragma once

#include <cstdint>

#include "absl/container/flat_hash_map.h"
#include "programs/compile/fusion.h"
#include "programs/compile/kernel_context.h"
#include "programs/ops/op_builder.h"
#include "programs/schedule/charges.h"

namespace pallas_sim {

// Turns one function into code: assigns slots, has each op's definition emit its instructions,
// has each piece of straight code spend its work, and has the instructions fused.
class FunctionCompiler final : public OpBuilder {
 public:
  // `results` is how many i32s the function has to return. The work of its straight code is
  // left for the caller to set, and the code goes to `uncharged`.
  static Function Compile(KernelContext& context, const CoreProgram& plan, const ir::Op& function,
                          size_t results, std::vector<schedule::StraightCode>& uncharged);

  const Chip& chip() const override { return context_.chip; }
  const EngineOptions& options() const override { return context_.options; }
  const CoreProgram& plan() const override { return plan_; }
  CoreKind core_kind() const override { return plan_.kind; }

  Slot SlotOf(const ir::Value& value) override;
  ViewSlot ViewOf(const ir::Value& value) override;
  ViewSlot ViewMadeOf(const ir::Value& result, const ir::Value& source) override;
  void ShareSlot(const ir::Value& scalar, const ir::Value& source) override;
  void Preset(const ir::Value& scalar, uint32_t bits) override;
  bool IsNeeded(const ir::Value& value) const override { return context_.needed[value.id]; }

  int RootOf(const ir::Value& ref) const override { return context_.RootOf(ref, op()); }
  AllocationSpec& allocation(int root) const override { return context_.program.allocations[root]; }

  Code& code() override { return current_->code; }
  void AwaitsOperandsItself() override { current_->awaits_operands_itself = true; }
  void OfferFusion(Fusible fusible) override;

  void CompileRegion(const ir::Block& region, Values targets, Code& code) override;
  Values targets() const override { return targets_; }
  void EmitMoves(Values sources, Values targets, Code& code) override;

  // Gets the final code of each op, with that of the ops which are fused into it.
  void FinishOp(const ir::Op& op, Code& code) const;

 private:
  FunctionCompiler(KernelContext& context, const CoreProgram& plan,
                   std::vector<schedule::StraightCode>& uncharged)
      : context_(context), plan_(plan), uncharged_(uncharged) {}

  const ir::Op& op() const { return *current_->op; }
  CompiledOp CompileOp(const ir::Op& op);
  Code AfterAwaitingOperands(const Code& code);

  KernelContext& context_;
  const CoreProgram& plan_;
  std::vector<schedule::StraightCode>& uncharged_;
  Function function_;
  // The op that is being compiled, and the op before it in its block, if there is one.
  CompiledOp* current_ = nullptr;
  const ir::Op* previous_op_ = nullptr;
  Values targets_;
  // Maps a value's id to its slot, or to its view's slot.
  absl::flat_hash_map<int, uint32_t> places_;
};

}  // namespace pallas_sim
