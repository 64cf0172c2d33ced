#include "programs/layout/repeated_ops.h"

#include <algorithm>
#include <bit>

#include "absl/container/flat_hash_map.h"
#include "sim/random.h"

namespace pallas_sim::layout {
namespace {

class Finder {
 public:
  explicit Finder(size_t values) : earlier_(values), follows_vector_(values) {}

  void Visit(const ir::Block& block) {
    std::vector<uint64_t> added;
    ++memory_state_;
    for (const ir::Op* op : block.ops) {
      for (const ir::Block& region : op->regions) Visit(region);
      const Effect effect = op->effect();
      if (effect != Effect::kPure && effect != Effect::kLoad) {
        ++memory_state_;
      } else if (op->results.size() == 1 && MayRepeat(*op)) {
        const uint64_t hash = Mix(HashOf(*op), effect == Effect::kLoad ? memory_state_ : 0);
        const auto [entry, is_new] = visible_.emplace(hash, op);
        if (is_new) {
          added.push_back(hash);
        } else if (AreAlike(*entry->second, *op)) {
          earlier_[op->Result().id] = &entry->second->Result();
        }
      }
    }
    for (const uint64_t hash : added) visible_.erase(hash);
  }

  std::vector<const ir::Value*> Finish() && { return std::move(earlier_); }

 private:
  // Simplify has merged the other scalars.
  bool MayRepeat(const ir::Op& op) {
    const auto depends = [&](const ir::Value* value) { return follows_vector_[value->id]; };
    return follows_vector_[op.Result().id] =
               op.Result().type.is_vector() || std::ranges::any_of(op.operands, depends);
  }

  int FirstId(const ir::Value* value) const {
    return earlier_[value->id] != nullptr ? earlier_[value->id]->id : value->id;
  }

  static uint64_t HashOf(const ir::Attribute& attribute, uint64_t hash) {
    hash = Mix(hash, attribute.integer ^ std::bit_cast<uint64_t>(attribute.real));
    for (const ir::Attribute& item : attribute.items) hash = HashOf(item, hash);
    for (const ir::NamedAttribute& entry : attribute.entries) hash = HashOf(entry.value, hash);
    return Mix(hash, std::hash<std::string>()(attribute.text));
  }

  uint64_t HashOf(const ir::Op& op) const {
    const ir::Type& type = op.Result().type;
    uint64_t hash = Mix(std::hash<const OpDefinition*>()(op.row), static_cast<int>(type.element));
    for (const int64_t size : type.shape) hash = Mix(hash, size);
    for (const ir::Value* operand : op.operands) hash = Mix(hash, FirstId(operand));
    return HashOf(op.attributes, hash);
  }

  bool AreAlike(const ir::Op& a, const ir::Op& b) const {
    const auto first = [this](const ir::Value* value) { return FirstId(value); };
    return a.row == b.row && a.Result().type == b.Result().type &&
           std::ranges::equal(a.operands, b.operands, {}, first, first) &&
           a.attributes == b.attributes;
  }

  std::vector<const ir::Value*> earlier_;
  // By value id, whether it is a vector or is computed from one.
  std::vector<bool> follows_vector_;
  absl::flat_hash_map<uint64_t, const ir::Op*> visible_;
  // It changes whenever memory may have.
  uint64_t memory_state_ = 0;
};

}  // namespace

std::vector<const ir::Value*> FindRepeatedOps(const ir::Module& module, const ir::Block& body) {
  Finder finder(module.values.size());
  finder.Visit(body);
  return std::move(finder).Finish();
}

}  // namespace pallas_sim::layout
