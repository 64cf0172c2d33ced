#include "programs/schedule/memory_order.h"

#include "programs/ops/typed_ops.h"

namespace pallas_sim::schedule {
namespace {

// Earlier stores have long been done.
constexpr size_t kStoresRemembered = 16;

using Values = std::span<ir::Value* const>;

Need After(int task, double delay = 0) {
  return {.task = task, .from = 1, .delay = delay, .reads_result = false};
}

// An index as a value, or null, plus a constant.
std::pair<const ir::Value*, int64_t> BaseAndOffset(const ir::Value& index) {
  if (const auto constant = ir::ConstantInteger(index)) return {nullptr, *constant};
  if (index.IsFrom(Trait::kIndexCast | Trait::kAssumeMultiple)) {
    return BaseAndOffset(index.definition->Operand(0));
  }
  for (size_t term = 0; term < 2 && index.IsFrom(Trait::kAdd); ++term) {
    if (const auto constant = ir::ConstantInteger(index.definition->Operand(term))) {
      const auto [base, offset] = BaseAndOffset(index.definition->Operand(1 - term));
      return {base, offset + *constant};
    }
  }
  return {&index, 0};
}

// Whether two boxes lie apart in a dimension where their starts differ by a constant. A shape gives
// the sizes of the last dimensions, and the others are 1.
bool AreApart(Values starts, const Shape& shape, Values other_starts, const Shape& other_shape) {
  const auto size_of = [&](const Shape& sizes, size_t d) {
    return d + sizes.size() < starts.size() ? 1 : sizes[d + sizes.size() - starts.size()];
  };
  for (size_t d = 0; d < starts.size() && starts.size() == other_starts.size(); ++d) {
    const auto [base, a] = BaseAndOffset(*starts[d]);
    const auto [other_base, b] = BaseAndOffset(*other_starts[d]);
    const int64_t size = size_of(a < b ? shape : other_shape, d);
    if (base == other_base && size != ir::kDynamic && std::abs(a - b) >= size) return true;
  }
  return false;
}

const ir::Value& WithoutSqueezes(const ir::Value* ref) {
  while (ref->IsFrom(Trait::kSqueezeRef)) ref = &ref->definition->Operand(0);
  return *ref;
}

bool AreApart(const LoadOrStoreOp& one, const LoadOrStoreOp& other) {
  if (&one.ref == &other.ref) {
    return AreApart(one.indices, one.value.type.shape, other.indices, other.value.type.shape);
  }
  const ir::Value& a = WithoutSqueezes(&one.ref);
  const ir::Value& b = WithoutSqueezes(&other.ref);
  if (!a.IsFrom(Trait::kSliceRef) || !b.IsFrom(Trait::kSliceRef)) return false;
  const SliceRefOp first(*a.definition);
  const SliceRefOp second(*b.definition);
  return &first.source == &second.source &&
         AreApart(first.starts, a.type.shape, second.starts, b.type.shape);
}

bool HasFixedPlace(const LoadOrStoreOp& access) {
  return access.ref.definition == nullptr &&
         std::ranges::all_of(access.indices, [](const ir::Value* index) {
           return index->IsFrom(Trait::kConstant);
         });
}

}  // namespace

void MemoryOrder::AddLoad(Task& task) const {
  const LoadOrStoreOp load(*task.op);
  const auto found = stores_.find(roots_[load.ref.id]);
  if (found == stores_.end()) return;
  for (auto earlier = found->second.rbegin(); earlier != found->second.rend(); ++earlier) {
    const LoadOrStoreOp store(*earlier->op);
    if (AreApart(load, store)) continue;
    Need& need = task.needs.emplace_back(
        After(earlier->task, load.value.type.is_vector() ? store_latency_ : 1));
    // If both are of the very same place, the load can follow the store a register at a time.
    if (&load.ref == &store.ref && std::ranges::equal(load.indices, store.indices) &&
        load.value.type == store.value.type && (earlier->round == round_ || HasFixedPlace(load))) {
      need.from = 0;
      return;
    }
  }
}

void MemoryOrder::Add(Tasks& tasks) {
  Task& task = tasks.back();
  const int index = static_cast<int>(tasks.size()) - 1;
  const Effect effect = task.op->effect();
  const bool is_access = (effect == Effect::kLoad || effect == Effect::kStore) &&
                         task.unit != Unit::kVector && task.unit != Unit::kCrossLane;
  if (!is_access && effect != Effect::kStep) return;
  if (effect == Effect::kStep) {
    const bool only_starts = task.op->Has(Trait::kEnqueueDma | Trait::kEnqueueIndirectDma);
    if (last_step_ >= 0) task.needs.push_back(After(last_step_));
    for (const int access : accesses_since_step_) task.needs.push_back(After(access));
    accesses_since_step_.clear();
    last_step_ = index;
    if (!only_starts) last_wait_ = index;
    return;
  }
  if (last_wait_ >= 0) task.needs.push_back(After(last_wait_));
  accesses_since_step_.push_back(index);
  if (effect == Effect::kLoad || task.unit == Unit::kLoad) return AddLoad(task);
  std::vector<Store>& stores = stores_[roots_[LoadOrStoreOp(*task.op).ref.id]];
  if (stores.size() == kStoresRemembered) stores.erase(stores.begin());
  stores.push_back({index, task.op, round_});
}

void MemoryOrder::BeginRound(bool is_independent) {
  ++round_;
  if (is_independent) stores_.clear();
}

}  // namespace pallas_sim::schedule
