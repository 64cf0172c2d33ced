#include "programs/compile/needed_values.h"

#include <algorithm>

namespace pallas_sim {
namespace {

using Values = std::span<ir::Value* const>;

Values From(const std::vector<ir::Value*>& values, size_t first) {
  return Values(values).subspan(std::min(first, values.size()));
}

Values Yielded(const ir::Block& block, size_t first = 0) {
  return block.ops.empty() ? Values() : From(block.ops.back()->operands, first);
}

// Ops have not been verified yet, so nothing here counts on their form.
class NeedFinder {
 public:
  explicit NeedFinder(KernelContext& context) : context_(context) {}

  bool TakeChanged() { return std::exchange(changed_, false); }

  void Need(Values values) {
    for (const ir::Value* value : values) {
      if (!context_.needed[value->id]) context_.needed[value->id] = changed_ = true;
    }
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
  int RootOf(const ir::Op& op, size_t nth_array) const {
    for (const ir::Value* operand : op.operands) {
      const bool is_array = operand->type.is_memref() && !IsSemaphore(operand->type.element);
      if (is_array && nth_array-- == 0) return context_.roots[operand->id];
    }
    return -1;
  }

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
      if (context_.needed[targets[i]->id]) Need(sources.subspan(i, 1));
    }
  }

  void VisitControl(const ir::Op& op) {
    if (op.name == "scf.for" && op.regions.size() == 1) {
      Need(Values(op.operands).first(std::min<size_t>(3, op.operands.size())));
      Carry(op.results, From(op.regions[0].arguments, 1));
      Carry(From(op.operands, 3), op.results);
    } else if (op.name == "scf.while" && op.regions.size() == 2) {
      Carry(op.results, op.regions[1].arguments);
      Carry(Yielded(op.regions[0], 1), op.results);
      Carry(op.operands, op.regions[0].arguments);
      return Carry(Yielded(op.regions[1]), op.regions[0].arguments);
    } else if ((op.name == "scf.if" || op.name == "scf.condition") && !op.operands.empty()) {
      Need(Values(op.operands).first(1));
    }
    for (const ir::Block& region : op.regions) Carry(Yielded(region), op.results);
  }

  void VisitOp(const ir::Op& op) {
    const bool result_needed = AnyNeeded(op.results);
    switch (EffectOf(op)) {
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
        if (result_needed) NeedContents(RootOf(op, 0));
        return Need(op.operands);
      case Effect::kStore:
        return Need(From(op.operands, HasValues(RootOf(op, 0)) ? 0 : 1));
      case Effect::kLocal:
        if (op.name == "tpu.log_buffer") Need(op.operands);
        return;
      case Effect::kStep:
        if (op.name == "tpu.fetch_and_add_sync") NeedContents(RootOf(op, 0));
        if (op.name.starts_with("tpu.enqueue")) {
          Flow(RootOf(op, 0), RootOf(op, 1));
          NeedContents(RootOf(op, 2));
        }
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
  for (AllocationSpec& allocation : context.program.allocations) {
    allocation.needs_values = allocation.is_semaphore();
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
