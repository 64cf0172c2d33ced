// Branches, loops and scopes, and the ops that ask where in the grid or the slice a core is.

#include <algorithm>
#include <array>
#include <vector>

#include "programs/ops/families.h"
#include "programs/ops/operands.h"

namespace pallas_sim {
namespace {

using Values = std::span<ir::Value* const>;

Code CompileRegion(const ir::Block& region, Values targets, OpBuilder& builder, Code code = {}) {
  builder.CompileRegion(region, targets, code);
  return code;
}

Code CompileMoves(Values sources, Values targets, OpBuilder& builder) {
  Code code;
  builder.EmitMoves(sources, targets, code);
  return code;
}

void Yield(const ir::Op& op, OpBuilder& builder) {
  const Values handed_on = Values(op.operands).subspan(op.Has(Trait::kBranches) ? 1 : 0);
  builder.EmitMoves(handed_on, builder.targets(), builder.code());
}

void Condition(const ir::Op& op, OpBuilder& builder) {
  ConditionSlot(op.Operand(0), op, builder);
  Yield(op, builder);
}

void If(const ir::Op& op, OpBuilder& builder) {
  const Slot condition = ConditionSlot(op.Operand(0), op, builder);
  const bool has_else = !op.Region(1).ops.empty();
  op.Require(op.regions.size() == 2 && op.Region(0).arguments.empty() &&
                 op.Region(1).arguments.empty() && (has_else || op.results.empty()),
             "two branches without arguments");
  Code taken = CompileRegion(op.Region(0), op.results, builder);
  Code otherwise = has_else ? CompileRegion(op.Region(1), op.results, builder) : Code();
  builder.Emit([=, site = op.site, taken = std::move(taken),
                otherwise = std::move(otherwise)](Frame& frame) {
    (frame.execution().RequireDefined(frame[condition], "a branch", site) != 0 ? taken : otherwise)
        .Run(frame);
  });
}

// The core's own allocations that a loop's body can write, but for those that it makes itself.
std::vector<int> WrittenIn(const ir::Block& body, OpBuilder& builder) {
  std::vector<int> own;
  std::vector<int> written;
  const auto note = [&](const ir::Value& ref) {
    const int root = builder.RootOf(ref);
    const bool is_new = std::ranges::count(own, root) + std::ranges::count(written, root) == 0;
    if (is_new && builder.allocation(root).sharing == Sharing::kCore) written.push_back(root);
  };
  ForEachOp(body, [&](const ir::Op& op) {
    if (op.Has(Trait::kAllocatesArrays)) {
      for (const ir::Value* ref : op.results) own.push_back(builder.RootOf(*ref));
    }
    if (op.effect() == Effect::kStore) note(LoadOrStoreOp(op).ref);
    if (op.Has(Trait::kEnqueueDma)) note(EnqueueDmaOp(op).target);
    if (op.Has(Trait::kEnqueueIndirectDma)) note(EnqueueIndirectDmaOp(op).target);
  });
  return written;
}

// Tells the observers that a `parallel_loop` begins, and has its body tell of each iteration.
Code AnnounceIterations(std::vector<int> written, Slot induction, const Code& body,
                        const ir::Op& op, OpBuilder& builder) {
  builder.Emit([written = std::move(written), site = op.site](Frame& frame) {
    absl::InlinedVector<const Buffer*, 4> buffers;
    for (const int index : written) buffers.push_back(&frame.execution().Instance(index));
    frame.execution().Emit(&Observer::OnParallelLoopBegin, site,
                           std::span<const Buffer* const>(buffers));
  });
  Code announced;
  announced.Append([induction](Frame& frame) {
    frame.execution().Emit(&Observer::OnParallelIteration, int64_t{frame.Integer(induction)});
  });
  announced.Extend(body);
  return announced;
}

// The results carry the values from one iteration to the next.
void For(const ir::Op& op, OpBuilder& builder) {
  const ForOp loop(op);
  const Slot lower = IntegerSlot(loop.lower, op, builder);
  const Slot upper = IntegerSlot(loop.upper, op, builder);
  const Slot stride = IntegerSlot(loop.step, op, builder);
  if (op.Find("unsignedCmp") != nullptr) op.NotSimulated("unsigned bounds");
  const Slot induction = IntegerSlot(loop.induction, op, builder);
  builder.EmitMoves(loop.initial, op.results, builder.code());
  Code body = CompileRegion(loop.body, op.results, builder,
                            CompileMoves(op.results, loop.carried, builder));
  const std::vector<int> written =
      op.Find("sc.parallel_access") != nullptr ? WrittenIn(loop.body, builder) : std::vector<int>();
  if (!written.empty()) body = AnnounceIterations(written, induction, body, op, builder);
  builder.Emit([=, site = op.site, body = std::move(body)](Frame& frame) {
    CoreExecution& execution = frame.execution();
    const int64_t first = execution.RequireDefined(frame[lower], "a loop's bounds", site);
    const int64_t end = execution.RequireDefined(frame[upper], "a loop's bounds", site);
    const int64_t step = execution.RequireDefined(frame[stride], "a loop's bounds", site);
    if (step <= 0 && first < end) {
      execution.Fail(site, Violation::BadLoopStep{step});
    }
    for (int64_t i = first; i < end; i += step) {
      execution.Poll(site);
      frame.SetScalar(induction, static_cast<uint32_t>(i));
      body.Run(frame);
    }
  });
  if (written.empty()) return;
  builder.Emit([](Frame& frame) { frame.execution().Emit(&Observer::OnParallelLoopEnd); });
}

void While(const ir::Op& op, OpBuilder& builder) {
  const WhileOp loop(op);
  const Values tested = loop.test.arguments;
  builder.EmitMoves(op.operands, tested, builder.code());
  Code test = CompileRegion(loop.test, op.results, builder);
  Code body = CompileRegion(loop.body, tested, builder,
                            CompileMoves(op.results, loop.body.arguments, builder));
  const Slot condition = builder.SlotOf(loop.test.ops.back()->Operand(0));
  builder.Emit([=, site = op.site, budget = builder.options().spin_budget, test = std::move(test),
                body = std::move(body)](Frame& frame) {
    CoreExecution& execution = frame.execution();
    for (int64_t rounds = 0;; ++rounds) {
      test.Run(frame);
      if (execution.RequireDefined(frame[condition], "whether a loop ends", site) == 0) return;
      if (rounds == budget) execution.StopSpinning(budget, site);
      // It may be polling memory that another core is about to write.
      execution.CatchUp(site);
      body.Run(frame);
    }
  });
}

void ForEachOwnBuffer(const ir::Block& block, absl::FunctionRef<void(const ir::Value&)> visit) {
  for (const ir::Op* op : block.ops) {
    if (op->Has(Trait::kAllocatesArrays)) {
      for (const ir::Value* buffer : op->results) visit(*buffer);
    }
    if (op->Has(Trait::kScopesAllocations)) continue;
    for (const ir::Block& region : op->regions) ForEachOwnBuffer(region, visit);
  }
}

// `pl.run_scoped`.
void Region(const ir::Op& op, OpBuilder& builder) {
  op.Require(op.regions.size() == 1 && op.Region(0).arguments.empty(),
             "a region without arguments");
  builder.CompileRegion(op.Region(0), op.results, builder.code());
  ForEachOwnBuffer(op.Region(0), [&](const ir::Value& buffer) {
    const int index = builder.RootOf(buffer);
    builder.Emit([=](Frame& frame) { frame.execution().LeaveScope(index); });
  });
}

template <typename Query>
void EmitQuery(const ir::Op& op, OpBuilder& builder, Query query) {
  builder.Emit([=, result = IntegerSlot(op.Result(), op, builder)](Frame& frame) {
    frame.SetScalar(result, static_cast<uint32_t>(query(frame.execution())));
  });
}

void IterationBound(const ir::Op& op, OpBuilder& builder) {
  const auto dim = static_cast<size_t>(op.Integer("dim"));
  op.Require(dim < builder.plan().grid.size(), "a dimension of the grid");
  EmitQuery(op, builder,
            [=](const CoreExecution& execution) { return execution.grid_bounds[dim]; });
}

void DeviceId(const ir::Op& op, OpBuilder& builder) {
  EmitQuery(op, builder, [](const CoreExecution& p) { return p.logical_device(); });
}

void CoreIndex(const ir::Op& op, OpBuilder& builder) {
  EmitQuery(op, builder, [](const CoreExecution& execution) { return execution.core().id.core; });
}

void SubcoreIndex(const ir::Op& op, OpBuilder& builder) {
  EmitQuery(op, builder,
            [](const CoreExecution& execution) { return execution.core().id.subcore; });
}

void Delay(const ir::Op& op, OpBuilder& builder) {
  const Slot nanoseconds = IntegerSlot(op.Operand(0), op, builder);
  builder.Emit([=, site = op.site, cycles_each = builder.chip().clock_hz * 1e-9](Frame& frame) {
    const int32_t amount = frame.execution().RequireDefined(frame[nanoseconds], "a delay", site);
    frame.execution().Idle(static_cast<Cycles>(amount * cycles_each), site);
  });
}

// A hint about power, which changes no value. The clock rate that it picks is not public.
void RequestPState(const ir::Op& /*op*/, OpBuilder& /*builder*/) {}

using enum Effect;
using enum Trait;
constexpr auto kControlOps = std::to_array<OpDefinition>({
    {"func.return", kControl, Yield, cost::Free, kTerminator},
    {"scf.yield", kControl, Yield, cost::Free, kTerminator},
    {"tpu.yield", kControl, Yield, cost::Free, kTerminator},
    {"scf.condition", kControl, Condition, cost::Branch, kTerminator | kBranches},
    {"scf.if", kControl, If, cost::Branch, kBranches},
    {"scf.for", kControl, For, cost::Branch, kFor},
    {"scf.while", kControl, While, cost::Branch, kWhile},
    {"tpu.region", kControl, Region, cost::Free, kScopesAllocations},
    {"tpu.iteration_bound", kPure, IterationBound, cost::ScalarOp},
    {"tpu.device_id", kPure, DeviceId, cost::ScalarOp},
    {"tpu.core_id", kPure, CoreIndex, cost::ScalarOp},
    {"tpu.subcore_id", kPure, SubcoreIndex, cost::ScalarOp},
    {"tpu.delay", kStep, Delay, cost::ScalarOp},
    {"tpu.request_p_state", kLocal, RequestPState, cost::ScalarOp},
});

}  // namespace

std::span<const OpDefinition> ControlOps() { return kControlOps; }

}  // namespace pallas_sim
