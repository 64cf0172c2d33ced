#include "programs/compile/flow_hook.h"

#include <array>
#include <vector>

#include "absl/container/flat_hash_set.h"
#include "programs/launch/core_execution.h"
#include "programs/ops/typed_ops.h"
#include "sim/flow.h"

namespace pallas_sim {
namespace {

using enum Flow::Kind;

// This cell stands for all that the core's units hold, such as an MXU's accumulators.
constexpr int kUnitsCell = 0;

int CellOf(const ir::Value& value) { return value.id + 1; }

// The cells that the values are computed from. What only decides an address does not count.
std::vector<int> SourcesOf(std::span<const ir::Value* const> values) {
  std::vector<int> cells;
  std::vector<const ir::Value*> open(values.begin(), values.end());
  absl::flat_hash_set<const ir::Value*> seen;
  while (!open.empty()) {
    const ir::Value* value = open.back();
    open.pop_back();
    if (value->type.is_memref() || !seen.insert(value).second) continue;
    const ir::Op* op = value->definition;
    if (op != nullptr && op->effect() == Effect::kPure) {
      open.insert(open.end(), op->operands.begin(), op->operands.end());
    } else {
      cells.push_back(CellOf(*value));
    }
  }
  return cells;
}

void Append(Code& code, Flow::Kind kind, int cell, std::vector<int> sources = {}) {
  code.Append([kind, cell, sources = std::move(sources)](Frame& frame) {
    frame.execution().Emit(&Observer::OnFlow, Flow{kind, cell, sources});
  });
}

}  // namespace

bool EmitFlowOf(const ir::Op& op, OpBuilder& builder) {
  Code& code = builder.code();
  if (op.effect() == Effect::kLoad) {
    Append(code, kLoad, CellOf(op.Result()));
  } else if (op.effect() == Effect::kStore) {
    Append(code, kStore, 0, SourcesOf(std::array{&LoadOrStoreOp(op).value}));
  } else if (op.effect() == Effect::kUnitState) {
    std::vector<int> sources = SourcesOf({op.operands.data(), op.operands.size()});
    sources.push_back(kUnitsCell);
    Append(code, kMove, kUnitsCell, std::move(sources));
    for (const ir::Value* result : op.results) Append(code, kMove, CellOf(*result), {kUnitsCell});
  } else if (op.Has(Trait::kFor)) {
    Append(code, kLoopEnd, CellOf(ForOp(op).induction));
  } else {
    return false;
  }
  return true;
}

void EmitFlowOfMove(const ir::Value& source, const ir::Value& target, Code& code) {
  Append(code, kMove, CellOf(target), SourcesOf(std::array{&source}));
}

void EmitFlowOfRegion(const ir::Op& op, OpBuilder& builder, Code& code) {
  if (!op.Has(Trait::kFor)) return;
  const ir::Value& induction = ForOp(op).induction;
  code.Append([cell = CellOf(induction), slot = builder.SlotOf(induction)](Frame& frame) {
    frame.execution().Emit(&Observer::OnFlow,
                           Flow{.kind = kIteration, .cell = cell, .index = frame.Integer(slot)});
  });
}

}  // namespace pallas_sim
