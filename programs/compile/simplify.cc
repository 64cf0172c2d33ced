#include "programs/compile/simplify.h"

#include <algorithm>
#include <vector>

#include "absl/container/flat_hash_set.h"
#include "sim/random.h"

namespace pallas_sim {
namespace {

struct OpHash {
  size_t operator()(const ir::Op* op) const {
    uint64_t hash = std::hash<const OpDefinition*>()(op->row);
    for (const ir::Value* operand : op->operands) hash = Mix(hash, operand->id);
    for (const ir::NamedAttribute& entry : op->attributes.entries) {
      hash = Mix(hash, entry.value.integer ^ std::hash<double>()(entry.value.real));
    }
    return hash;
  }
};

struct SameComputation {
  bool operator()(const ir::Op* a, const ir::Op* b) const {
    return a->row == b->row && a->operands == b->operands &&
           a->results[0]->type == b->results[0]->type && a->attributes == b->attributes;
  }
};

// Vectors are left alone: a longer life would cost more host cache than the second op does.
bool IsWorthMerging(const ir::Op& op) {
  return op.results.size() == 1 && !op.results[0]->type.is_vector() && op.regions.empty() &&
         op.effect() == Effect::kPure;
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

  std::vector<ir::Value*> TakeReplacements() { return std::move(replacements_); }

 private:
  std::vector<ir::Value*> replacements_;
  absl::flat_hash_set<const ir::Op*, OpHash, SameComputation> visible_;
};

void DropDeadOps(ir::Block& block) {
  for (auto op = block.ops.rbegin(); op != block.ops.rend(); ++op) {
    const Effect effect = (*op)->effect();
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

std::vector<ir::Value*> Simplify(ir::Module& module) {
  Merger merger(module.values.size());
  for (ir::Op* function : module.functions) {
    for (ir::Block& body : function->regions) {
      merger.Merge(body);
      DropDeadOps(body);
    }
  }
  return merger.TakeReplacements();
}

}  // namespace pallas_sim
