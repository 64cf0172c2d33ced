#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "programs/compile/fusion.h"
#include "programs/compile/kernel_context.h"

namespace pallas_sim {

// Turns one function into code: assigns slots, has each op's definition emit its instructions,
// charges each straight-line block its cost, and has the instructions fused.
class FunctionCompiler {
 public:
  // `results` is how many i32s the function has to return.
  static Function Compile(KernelContext& context, const CoreProgram& plan, const ir::Op& function,
                          size_t results);

  KernelContext& context() const { return context_; }
  const CoreProgram& plan() const { return plan_; }
  // The op that is being compiled.
  const ir::Op& op() const { return *op_; }

  Slot SlotOf(const ir::Value& value);
  ViewSlot ViewOf(const ir::Value& value);
  // For a ref that the op makes of `source`: that one's own slot, if nothing else will look at it.
  ViewSlot ViewMadeOf(const ir::Value& result, const ir::Value& source);
  // Makes a scalar another name for `source`, at no cost when it runs.
  void ShareSlot(const ir::Value& scalar, const ir::Value& source);
  void Offer(Fusible fusible) { offer_ = std::move(fusible); }
  void Preset(const ir::Value& scalar, uint32_t bits);
  // False for a value that a timing-only run does not compute.
  bool IsNeeded(const ir::Value& value) const { return context_.needed[value.id]; }

  // Appends a region, whose terminator hands its operands to `targets`.
  void CompileRegion(const ir::Block& region, std::span<ir::Value* const> targets, Code& code);
  // Those of the innermost region.
  std::span<ir::Value* const> targets() const { return targets_; }
  // Appends the copying of each source to its target, which must have its type.
  void EmitMoves(std::span<ir::Value* const> sources, std::span<ir::Value* const> targets,
                 Code& code);

 private:
  FunctionCompiler(KernelContext& context, const CoreProgram& plan)
      : context_(context), plan_(plan) {}

  CompiledOp CompileOp(const ir::Op& op, Effect effect);
  Code AfterAwaitingOperands(const Code& code);

  KernelContext& context_;
  const CoreProgram& plan_;
  Function function_;
  const ir::Op* op_ = nullptr;
  // The one before it in its block, or null.
  const ir::Op* previous_op_ = nullptr;
  std::span<ir::Value* const> targets_;
  // What that op has offered.
  std::optional<Fusible> offer_;
  // By value id: its slot, or its view's.
  absl::flat_hash_map<int, uint32_t> places_;
};

}  // namespace pallas_sim
