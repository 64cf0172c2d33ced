#include "programs/compile/needed_values.h"

#include <algorithm>

#include "programs/ops/typed_ops.h"

namespace pallas_sim {
namespace {

// An estimate lists under this name the results that steer later kernels.
constexpr std::string_view kSteeringResults = "pallas_sim.steering_results";

using Values = std::span<ir::Value* const>;

Values From(const std::vector<ir::Value*>& values, size_t first) {
  return Values(values).subspan(std::min(first, values.size()));
}

Values Yielded(const ir::Block& block, size_t first = 0) {
  return block.ops.empty() ? Values() : From(block.ops.back()->operands, first);
}

// Ops have not been verified yet, so this class counts only on what their typed views verify.
class NeedFinder {
 public:
  explicit NeedFinder(KernelContext& context) : context_(context) {}

  bool TakeChanged() { return std::exchange(changed_, false); }

  void Need(const ir::Value& value) {
    if (!context_.needed[value.id]) context_.needed[value.id] = changed_ = true;
  }

  void Need(Values values) {
    for (const ir::Value* value : values) Need(*value);
  }

  void Flow(int source, int target) {
    if (HasValues(target)) NeedContents(source);
  }

  void Visit(const ir::Block& block) {
    for (auto op = block.ops.rbegin(); op != block.ops.rend(); ++op) {
      VisitOp(**op);
      for (const ir::Block& region : (*op)->regions) Visit(region);
    }
  }

 private:
  int RootOf(const ir::Value& ref) const { return context_.roots[ref.id]; }

  bool HasValues(int root) const {
    return root >= 0 && context_.program.allocations[root].needs_values;
  }

  void NeedContents(int root) {
    if (root < 0 || HasValues(root)) return;
    context_.program.allocations[root].needs_values = changed_ = true;
  }

  bool AnyNeeded(Values values) const {
    return std::ranges::any_of(values, [&](const ir::Value* v) { return context_.needed[v->id]; });
  }

  // Each of `sources` may become the target of the same place.
  void Carry(Values sources, Values targets) {
    for (size_t i = 0; i < std::min(sources.size(), targets.size()); ++i) {
      if (context_.needed[targets[i]->id]) Need(*sources[i]);
    }
  }

  void VisitControl(const ir::Op& op) {
    if (op.Has(Trait::kFor)) {
      const ForOp loop(op);
      for (const ir::Value* bound : {&loop.lower, &loop.upper, &loop.step}) Need(*bound);
      Carry(op.results, loop.carried);
      Carry(loop.initial, op.results);
    } else if (op.Has(Trait::kWhile)) {
      const WhileOp loop(op);
      Carry(op.results, loop.body.arguments);
      Carry(Yielded(loop.test, 1), op.results);
      Carry(op.operands, loop.test.arguments);
      return Carry(Yielded(loop.body), loop.test.arguments);
    } else if (op.Has(Trait::kBranches)) {
      Need(op.Operand(0));
    }
    for (const ir::Block& region : op.regions) Carry(Yielded(region), op.results);
  }

  void VisitStep(const ir::Op& op) {
    if (op.Has(Trait::kFetchAndAdd)) {
      NeedContents(RootOf(FetchAndAddOp(op).ref));
    } else if (op.Has(Trait::kEnqueueDma)) {
      const EnqueueDmaOp copy(op);
      Flow(RootOf(copy.source), RootOf(copy.target));
    } else if (op.Has(Trait::kEnqueueIndirectDma)) {
      const EnqueueIndirectDmaOp copy(op);
      Flow(RootOf(copy.source), RootOf(copy.target));
      NeedContents(RootOf(copy.offsets));
    }
  }

  void VisitOp(const ir::Op& op) {
    const bool result_needed = AnyNeeded(op.results);
    switch (op.effect()) {
      case Effect::kPure:
        if (result_needed) Need(op.operands);
        return;
      case Effect::kUnitState:
        if (result_needed && !context_.unit_state_needed) {
          context_.unit_state_needed = changed_ = true;
        }
        if (context_.unit_state_needed) Need(op.operands);
        return;
      case Effect::kLoad:
        if (result_needed) NeedContents(RootOf(LoadOrStoreOp(op).ref));
        return Need(op.operands);
      case Effect::kStore:
        return Need(From(op.operands, HasValues(RootOf(LoadOrStoreOp(op).ref)) ? 0 : 1));
      case Effect::kLocal:
        if (op.Has(Trait::kLogBuffer)) Need(op.operands);
        return;
      case Effect::kStep:
        VisitStep(op);
        return Need(op.operands);
      case Effect::kControl:
        return VisitControl(op);
    }
  }

  KernelContext& context_;
  bool changed_ = false;
};

}  // namespace

void FindNeededValues(KernelContext& context, std::span<const CoreSource> sources) {
  context.needed.assign(context.needed.size(), false);
  context.unit_state_needed = false;
  const ir::Op& body = *sources.front().body;
  const Shape steering = body.Find(kSteeringResults) ? body.Integers(kSteeringResults) : Shape();
  for (AllocationSpec& allocation : context.program.allocations) {
    allocation.needs_values =
        allocation.is_semaphore() || std::ranges::count(steering, allocation.result) > 0;
  }
  NeedFinder finder(context);
  do {
    for (const CoreSource& source : sources) {
      finder.Visit(source.body->Region(0));
      for (const ir::Op* index_map : source.index_maps) {
        if (index_map == nullptr) continue;
        finder.Need(Yielded(index_map->Region(0)));
        finder.Visit(index_map->Region(0));
      }
    }
    for (const Window& window : context.program.core_programs.front().windows) {
      if (window.is_output) finder.Flow(window.blocks, window.array);
      if (!window.is_output || window.refetches) finder.Flow(window.array, window.blocks);
    }
  } while (finder.TakeChanged());
}

}  // namespace pallas_sim
