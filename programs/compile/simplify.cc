#include "programs/compile/simplify.h"

#include <algorithm>
#include <vector>

#include "absl/container/flat_hash_set.h"
#include "programs/compile/kernel_context.h"
#include "sim/random.h"

namespace pallas_sim {
namespace {

struct OpHash {
  size_t operator()(const ir::Op* op) const {
    uint64_t hash = std::hash<std::string>()(op->name);
    for (const ir::Value* operand : op->operands) hash = Mix(hash, operand->id);
    for (const ir::NamedAttribute& entry : op->attributes.entries) {
      hash = Mix(hash, entry.value.integer ^ std::hash<double>()(entry.value.real));
    }
    return hash;
  }
};

struct SameComputation {
  bool operator()(const ir::Op* a, const ir::Op* b) const {
    return a->name == b->name && a->operands == b->operands &&
           a->results[0]->type == b->results[0]->type && a->attributes == b->attributes;
  }
};

// Vectors are left alone: a longer life would cost more host cache than the second op does.
bool IsWorthMerging(const ir::Op& op) {
  return op.results.size() == 1 && !op.results[0]->type.is_vector() && op.regions.empty() &&
         EffectOf(op) == Effect::kPure;
}

class Merger {
 public:
  explicit Merger(size_t values) : replacements_(values) {}

  void Merge(ir::Block& block) {
    std::vector<const ir::Op*> added;
    for (ir::Op* op : block.ops) {
      for (ir::Value*& operand : op->operands) {
        if (ir::Value* replacement = replacements_[operand->id]) operand = replacement;
      }
      for (ir::Block& region : op->regions) Merge(region);
      if (!IsWorthMerging(*op)) continue;
      const auto [first, is_new] = visible_.insert(op);
      if (is_new) {
        added.push_back(op);
      } else {
        replacements_[op->results[0]->id] = (*first)->results[0];
      }
    }
    for (const ir::Op* op : added) visible_.erase(op);
  }

 private:
  std::vector<ir::Value*> replacements_;
  absl::flat_hash_set<const ir::Op*, OpHash, SameComputation> visible_;
};

// On a TPU, `jax.random.normal` gives the same bits in a kernel as beside it. XLA's CPU back end
// rounds each step of the polynomial in `erf_inv` once, so the kernel's steps do too.
void FuseStepOfErfInv(ir::Op& op) {
  if (op.primitive != "erf_inv" || op.operands.size() != 2) return;
  const ir::Op* product = op.operands[1]->definition;
  if (product == nullptr || product->name != "arith.mulf" || product->operands.size() != 2) return;
  op.name = "math.fma";
  op.operands = {product->operands[0], product->operands[1], op.operands[0]};
}

// JAX 0.12.2 made a SparseCore's sublane mask an operand, which it always sets. Earlier releases
// have an attribute, and so does the op from here on.
void MakeSublaneMaskAnAttribute(ir::Op& op) {
  const bool is_store = op.name == "tpu.store";
  if ((!is_store && op.name != "tpu.load") || op.Find("sublane_mask") != nullptr) return;
  const size_t ref = is_store ? 1 : 0;
  const size_t place = ref + 1 + op.Operand(ref).type.rank();
  const ir::Op* constant = op.Operand(place).definition;
  if (constant == nullptr || constant->name != "arith.constant" ||
      constant->Get("value").items.empty()) {
    op.NotSimulated("a sublane mask that is computed");
  }
  op.attributes.entries.push_back(
      {"sublane_mask",
       {.kind = ir::Attribute::Kind::kList, .items = constant->Get("value").items}});
  op.operands.erase(op.operands.begin() + static_cast<ptrdiff_t>(place));
}

void DropDeadOps(ir::Block& block) {
  for (auto op = block.ops.rbegin(); op != block.ops.rend(); ++op) {
    const Effect effect = EffectOf(**op);
    const bool used = std::any_of((*op)->results.begin(), (*op)->results.end(),
                                  [](const ir::Value* result) { return result->uses > 0; });
    if (!used && (effect == Effect::kPure || effect == Effect::kLoad)) {
      *op = nullptr;
      continue;
    }
    for (ir::Value* operand : (*op)->operands) ++operand->uses;
    for (ir::Block& region : (*op)->regions) DropDeadOps(region);
  }
  std::erase(block.ops, nullptr);
}

}  // namespace

void Simplify(ir::Module& module) {
  std::ranges::for_each(module.ops, FuseStepOfErfInv);
  std::ranges::for_each(module.ops, MakeSublaneMaskAnAttribute);
  Merger merger(module.values.size());
  for (ir::Op* function : module.functions) {
    for (ir::Block& body : function->regions) {
      merger.Merge(body);
      DropDeadOps(body);
    }
  }
}

}  // namespace pallas_sim
