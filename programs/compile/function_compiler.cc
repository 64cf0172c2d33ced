#include "programs/compile/function_compiler.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_cat.h"
#include "programs/compile/coverage/plan.h"
#include "programs/compile/flow_hook.h"
#include "programs/compile/op_hook.h"
#include "programs/compile/product_skipping.h"
#include "programs/launch/core_execution.h"
#include "programs/ops/numerics/probes.h"

namespace pallas_sim {
namespace {

bool IsIndex(const ir::Type& type) { return type.is_scalar() && type.element == ElementType::kI32; }

void RefuseUnknownTypes(const ir::Op& op) {
  for (const auto* values : {&op.operands, &op.results}) {
    for (const ir::Value* value : *values) {
      const ir::Type& type = value->type;
      if (type.kind == ir::Type::Kind::kUnknown ||
          (type.is_scalar() && IsSemaphore(type.element))) {
        op.NotSimulated(absl::StrCat("the type ", ir::ToString(type)));
      }
    }
  }
}

// A straight run of such ops can take minutes, and Ctrl-C must not wait for its end.
bool TakesLong(const ir::Op& op) {
  constexpr int64_t kLargeBytes = 256 << 10;
  const auto is_large = [](const ir::Value* value) {
    return value->type.is_vector() && value->type.value_bytes() >= kLargeBytes;
  };
  return std::ranges::any_of(op.operands, is_large) || std::ranges::any_of(op.results, is_large);
}

}  // namespace

Function FunctionCompiler::Compile(KernelContext& context, const CoreProgram& plan,
                                   const ir::Op& function, size_t results,
                                   std::vector<schedule::StraightCode>& uncharged) {
  FunctionCompiler compiler(context, plan, uncharged);
  CompiledOp whole{&function};
  compiler.current_ = &whole;
  Function& compiled = compiler.function_;
  const ir::Block& body = function.Region(0);
  for (const ir::Value* argument : body.arguments) {
    if (compiled.indices.size() < plan.grid.size()) {
      function.Require(IsIndex(argument->type), "an i32 for each grid dimension");
      compiled.indices.push_back(compiler.SlotOf(*argument));
    } else {
      compiled.refs.push_back(compiler.ViewOf(*argument));
    }
  }
  function.Require(!body.ops.empty() && body.ops.back()->operands.size() == results,
                   absl::StrCat(results, " results"));
  const std::vector<ir::Value*>& returned = body.ops.back()->operands;
  compiler.CompileRegion(body, returned, compiled.code);
  for (const ir::Value* result : returned) {
    function.Require(IsIndex(result->type), "i32 results");
    compiled.results.push_back(compiler.SlotOf(*result));
  }
  return std::move(compiled);
}

Slot FunctionCompiler::SlotOf(const ir::Value& value) {
  const ir::Type& type = value.type;
  op().Require(type.is_scalar() || type.is_vector(), "a scalar or a vector");
  const auto [place, is_new] = places_.try_emplace(value.id, function_.slots.size());
  if (is_new)
    function_.slots.push_back({static_cast<size_t>(type.value_bytes()), type.is_scalar()});
  return Slot{place->second};
}

ViewSlot FunctionCompiler::ViewOf(const ir::Value& value) {
  RootOf(value);
  const auto [place, is_new] = places_.try_emplace(value.id, function_.views);
  if (is_new) ++function_.views;
  return ViewSlot{place->second};
}

ViewSlot FunctionCompiler::ViewMadeOf(const ir::Value& result, const ir::Value& source) {
  const bool is_last_use =
      source.uses == 1 && source.definition != nullptr && source.definition == previous_op_;
  if (is_last_use && !context_.KeepsOpsApart() && !context_.statements.Shows(source)) {
    const auto slot = static_cast<uint32_t>(ViewOf(source));
    places_[result.id] = slot;
  }
  return ViewOf(result);
}

void FunctionCompiler::ShareSlot(const ir::Value& scalar, const ir::Value& source) {
  op().Require(scalar.type.is_scalar() && source.type.is_scalar(), "scalars");
  const auto slot = static_cast<uint32_t>(SlotOf(source));
  places_[scalar.id] = slot;
}

void FunctionCompiler::Preset(const ir::Value& scalar, uint32_t bits) {
  op().Require(scalar.type.is_scalar(), "a scalar");
  const auto slot = static_cast<size_t>(SlotOf(scalar));
  function_.slots[slot].preset = bits;
}

void FunctionCompiler::OfferFusion(Fusible fusible) {
  if (!context_.KeepsOpsApart()) current_->fusible = std::move(fusible);
}

void FunctionCompiler::CompileRegion(const ir::Block& region, Values targets, Code& code) {
  op().Require(!region.ops.empty() && region.ops.back()->Has(Trait::kTerminator), "a terminator");
  const auto outer_targets = std::exchange(targets_, targets);
  if (options().tells_flow) EmitFlowOfRegion(op(), *this, code);
  const ir::Op* loop = op().Has(Trait::kFor) ? &op() : nullptr;
  const std::span<const ir::Op* const> ops = region.ops;
  size_t piece_begin = 0;
  std::vector<schedule::Piece> pieces;
  std::vector<CompiledOp> compiled;
  for (size_t at = 0; at < ops.size(); ++at) {
    const ir::Op& op = *ops[at];
    op.Require(!op.Has(Trait::kTerminator) || at + 1 == ops.size(), "to be the last of its block");
    previous_op_ = at > 0 ? ops[at - 1] : nullptr;
    const Effect effect = op.effect();
    const bool ends_block = effect == Effect::kStep || effect == Effect::kControl;
    for (const StatementPlan::Turn& turn : context_.statements.Before(op)) {
      compiled.push_back({&turn.holder, CompileStatementHook(turn, *this)});
    }
    CompiledOp& own = compiled.emplace_back(CompileOp(op));
    own.is_shown = op.results.size() == 1 && context_.statements.Shows(op.Result());
    if (!ends_block && !op.Has(Trait::kBeginsNamedScope | Trait::kEndsNamedScope)) continue;
    Work* work = &context_.program.block_costs.emplace_back();
    pieces.push_back({ops.subspan(piece_begin, at + 1 - piece_begin), work});
    piece_begin = at + 1;
    if (effect == Effect::kControl) {
      uncharged_.push_back(
          {std::exchange(pieces, {}), op.Has(Trait::kTerminator) ? loop : nullptr});
    }
    Code paid =
        context_.coverage != nullptr ? context_.coverage->Counting(op, *work, *this) : Code();
    if (paid.empty()) paid.Append([work](Frame& frame) { frame.execution().Spend(*work); });
    paid.Extend(own.code);
    own.code = std::move(paid);
  }
  AssembleBlock(*this, region, compiled, code);
  targets_ = outer_targets;
}

void FunctionCompiler::FinishOp(const ir::Op& op, Code& code) const {
  if (context_.coverage != nullptr) context_.coverage->WatchForHalts(op, code);
}

CompiledOp FunctionCompiler::CompileOp(const ir::Op& op) {
  if (op.row == nullptr) op.NotSimulated("");
  RefuseUnknownTypes(op);
  const Effect effect = op.effect();
  op.Require(op.regions.empty() || (effect == Effect::kControl && !op.Has(Trait::kTerminator)),
             "no regions");
  const bool skipped =
      effect == Effect::kUnitState
          ? !context_.unit_state_needed
          : effect == Effect::kPure &&
                std::ranges::none_of(op.results, [&](const ir::Value* v) { return IsNeeded(*v); });
  // An op that is skipped is still verified.
  CompiledOp compiled{&op};
  CompiledOp* const outer = std::exchange(current_, &compiled);
  op.row->compile(op, *this);
  if (context_.product_switch != nullptr && op.Has(Trait::kMatrixProduct) &&
      context_.skippable_products[op.Result().id]) {
    MakeSkippable(op, *context_.product_switch, *this);
  }
  context_.program.may_make_nan = context_.program.may_make_nan || numerics::MayMakeNaN(op);
  if (context_.is_probed) {
    numerics::EmitProbe(op, *this);
  } else if (options().numerics && !options().timing_only && numerics::EmitWatch(op, *this)) {
    compiled.fusible.reset();
  }
  if (EmitKeepingOfBlame(op, context_.checked_vectors, *this)) compiled.fusible.reset();
  if (options().tells_flow && EmitFlowOf(op, *this)) compiled.fusible.reset();
  if (!compiled.code.empty() && effect != Effect::kControl && TakesLong(op)) {
    compiled.code.Append([site = op.site](Frame& frame) { frame.execution().Poll(site); });
  }
  if (!compiled.code.empty() && effect != Effect::kControl && !compiled.awaits_operands_itself) {
    compiled.code = AfterAwaitingOperands(compiled.code);
  }
  for (const ir::Value* result : op.results) {
    op.Require(places_.contains(result->id), "fewer results");
  }
  if (context_.op_events != nullptr) EmitOpHook(op, *context_.op_events, *this);
  if (context_.TellsStepperOfOps() && effect != Effect::kControl) EmitStepperOpHook(op, *this);
  current_ = outer;
  return skipped ? CompiledOp{&op} : std::move(compiled);
}

Code FunctionCompiler::AfterAwaitingOperands(const Code& code) {
  Code all;
  for (const ir::Value* operand : op().operands) {
    if (!operand->type.is_vector() || context_.options.threads == 1) continue;
    all.Append([slot = SlotOf(*operand)](Frame& frame) { frame.Await(slot); });
  }
  all.Extend(code);
  return all;
}

void FunctionCompiler::EmitMoves(Values sources, Values targets, Code& code) {
  op().Require(sources.size() == targets.size(), "as many values as it hands on");
  for (size_t i = 0; i < sources.size(); ++i) {
    if (sources[i]->type.is_memref()) op().NotSimulated("a ref that a branch or a loop chooses");
    op().Require(sources[i]->type == targets[i]->type, "values of the types that it hands on");
    const Slot source = SlotOf(*sources[i]);
    const Slot target = SlotOf(*targets[i]);
    if (options().tells_flow) EmitFlowOfMove(*sources[i], *targets[i], code);
    if (source == target || !IsNeeded(*targets[i])) continue;
    if (sources[i]->type.is_scalar()) {
      code.Append([=](Frame& f) { f.SetScalar(target, f[source].bits, f[source].origin); });
    } else {
      code.Append([=](Frame& frame) { frame.Alias(target, source); });
    }
    if (context_.TellsStepperOfOps()) AppendStepperMoveHook(source, target, code);
  }
}

}  // namespace pallas_sim
