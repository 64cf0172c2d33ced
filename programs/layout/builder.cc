#include "programs/layout/builder.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "programs/layout/relayout.h"

namespace pallas_sim::layout {

Builder::Builder(const ir::Module& module, const ir::Op& function, const Shape& grid,
                 const Target& target)
    : target_(target), divisibility_(module, function, grid), values_(module.values.size()) {}

Vector Builder::Result(const Layout& layout) const {
  const ir::Type& type = op().Result().type;
  return {.shape = type.shape, .layout = layout, .is_mask = type.element == ElementType::kI1};
}

Extent Builder::Distinct(const Vector& vector) const {
  const Extent all = target_.Registers(vector.shape, vector.layout);
  const auto distinct = [](int64_t registers, double repeats) {
    return std::max<int64_t>(1, std::llround(static_cast<double>(registers) / repeats));
  };
  return {distinct(all.planes, vector.repeats.planes), distinct(all.rows, vector.repeats.rows),
          distinct(all.columns, vector.repeats.columns)};
}

Vector Builder::Add(Action action, double count, Vector result,
                    std::initializer_list<Input> others) {
  const int earlier = std::exchange(result.step, static_cast<int>(code_.steps.size()));
  result.unpacked = -1;
  Step& step = code_.steps.emplace_back();
  step.action = count > 0 ? action : Action::kNothing;
  step.is_relayout = in_relayout_;
  step.op = op_;
  step.count = std::max(count, 0.0);
  step.registers = result.shape.empty() ? 0 : Count(result);
  AddInput(result, {earlier});
  for (const Input& input : others) AddInput(result, input);
  if (action == Action::kLoad || action == Action::kStore || action == Action::kSplat) {
    for (const ir::Value* operand : op().operands) {
      if (!operand->type.is_vector()) AddInput(result, Of(*operand).AtOnce());
    }
  }
  if (result.layout.row == kEverywhere) result.repeats.rows = Repeats::kAlways;
  if (result.layout.column == kEverywhere) result.repeats.columns = Repeats::kAlways;
  return result;
}

void Builder::AddInput(const Vector& result, Input input) {
  if (input.step >= 0) code_.steps[result.step].inputs.push_back(input);
}

void Builder::Refuse(Limitation limitation) { code_.refusals.push_back({limitation, op_}); }

Vector Builder::Once(const Vector& vector, const Layout& layout, absl::FunctionRef<Vector()> make) {
  for (const Vector& known : relaid_[vector.step]) {
    if (known.layout == layout && known.shape == vector.shape) return known;
  }
  Vector result = make();
  relaid_[vector.step].push_back(result);
  relaid_steps_.push_back(vector.step);
  return result;
}

Vector Builder::In(const Vector& vector, const Layout& layout) {
  if (vector.layout == layout) return vector;
  const bool outer = std::exchange(in_relayout_, true);
  Vector result = Once(vector, layout, [&] { return Relayout(*this, vector, layout); });
  in_relayout_ = outer;
  return result;
}

Vector Builder::Repacked(const Vector& vector, int bits, int64_t tile_rows) {
  Vector result = vector;
  result.layout.bits = bits;
  result.layout = target_.Retiled(result.layout, tile_rows);
  return Once(vector, result.layout, [&] { return Each(Action::kPack, result); });
}

bool Builder::HasNewEdges(const Vector& vector) {
  constexpr int kStepOfMasks = -2;
  const Extent size = vector.extent();
  Vector masks = {
      .shape = {size.rows, size.columns}, .layout = vector.layout, .step = kStepOfMasks};
  bool is_new = false;
  Once(masks, masks.layout, [&] {
    is_new = true;
    return masks;
  });
  return is_new;
}

void Builder::LeaveRegion(const Mark& begin) {
  for (; relaid_steps_.size() > begin.relayouts; relaid_steps_.pop_back()) {
    relaid_[relaid_steps_.back()].pop_back();
  }
}

void Builder::Undo(const Mark& begin) {
  LeaveRegion(begin);
  code_.steps.resize(begin.steps);
  code_.refusals.resize(begin.refusals);
}

}  // namespace pallas_sim::layout
