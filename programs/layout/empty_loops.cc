#include "programs/layout/empty_loops.h"

#include <cstdint>
#include <optional>
#include <vector>

#include "programs/ops/typed_ops.h"
#include "sim/random.h"

namespace pallas_sim::layout {
namespace {

// Integers that are equal in both members have the same value.
struct Term {
  bool operator==(const Term&) const = default;

  std::optional<int32_t> constant;
  uint64_t hash = 0;
};

Term Constant(int64_t value) { return {.constant = static_cast<int32_t>(value)}; }

Term Combined(const ir::Op& op, const Term& a, const Term& b) {
  const bool adds = op.Has(Trait::kAdd);
  const bool multiplies = op.Has(Trait::kMultiply);
  const bool divides = op.Has(Trait::kDivideSigned);
  const int32_t neutral = multiplies || divides ? 1 : 0;
  if (b.constant == neutral) return a;
  if (a.constant == neutral && (adds || multiplies)) return b;
  if (a.constant && b.constant && !(divides && b.constant == 0)) {
    const int64_t x = *a.constant;
    const int64_t y = *b.constant;
    return Constant(adds ? x + y : multiplies ? x * y : divides ? x / y : x - y);
  }
  uint64_t hash = std::hash<const OpDefinition*>()(op.row);
  for (const Term& term : {a, b}) hash = Mix(Mix(hash, term.hash), term.constant.value_or(0));
  return {.hash = hash};
}

}  // namespace

absl::flat_hash_set<const ir::Op*> FindEmptyLoops(const ir::Module& module, const ir::Block& body) {
  std::vector<Term> terms(module.values.size());
  for (size_t id = 0; id < terms.size(); ++id) terms[id].hash = id + 1;
  absl::flat_hash_set<const ir::Op*> loops;
  ForEachOp(body, [&](const ir::Op& op) {
    if (op.Has(Trait::kFor)) {
      const ForOp loop(op);
      if (terms[loop.lower.id] == terms[loop.upper.id]) loops.insert(&op);
      return;
    }
    if (op.results.size() != 1 || op.Result().type.element != ElementType::kI32) return;
    Term& term = terms[op.Result().id];
    if (const auto constant = ir::ConstantInteger(op.Result())) {
      term = Constant(*constant);
    } else if (op.Has(Trait::kAdd | Trait::kSubtract | Trait::kMultiply | Trait::kDivideSigned)) {
      term = Combined(op, terms[op.Operand(0).id], terms[op.Operand(1).id]);
    }
  });
  return loops;
}

}  // namespace pallas_sim::layout
