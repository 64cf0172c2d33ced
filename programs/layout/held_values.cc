#include "programs/layout/held_values.h"

#include <algorithm>
#include <limits>
#include <numeric>

namespace pallas_sim::layout {
namespace {

bool EndsBlock(const Step& step) {
  return step.action == Action::kWholeOp &&
         (step.op->effect() == Effect::kStep || step.op->effect() == Effect::kControl);
}

// The compiler goes through all registers of such a step before it goes on.
bool IsSlow(const Step& step) {
  return step.count > 0 &&
         (step.action == Action::kReduceLanes || step.action == Action::kReduceSublanes ||
          step.action == Action::kMatmul || step.action == Action::kTranspose);
}

bool IsView(const Step& step) { return step.action == Action::kNothing && !step.inputs.empty(); }

}  // namespace

std::vector<HeldValue> FindHeldValues(const RegisterCode& code) {
  const std::vector<Step>& steps = code.steps;
  const int size = static_cast<int>(steps.size());
  // How many such steps come before each one.
  std::vector<int> slow(size + 1);
  std::vector<int> ends(size + 1);
  std::vector<bool> can_be_made_again(size);
  for (int i = 0; i < size; ++i) {
    const Step& step = steps[i];
    slow[i + 1] = slow[i] + IsSlow(step);
    ends[i + 1] = ends[i] + EndsBlock(step);
    const bool is_cheap = IsView(step) || step.action == Action::kPack || step.is_relayout ||
                          step.op->Has(Trait::kIota);
    can_be_made_again[i] = step.action == Action::kLoad || step.action == Action::kSplat ||
                           (is_cheap && std::ranges::all_of(step.inputs, [&](const Input& in) {
                              return can_be_made_again[in.step];
                            }));
  }

  std::vector<int> first(size, std::numeric_limits<int>::max());
  std::vector<int> last(size, -1);
  std::vector<HeldValue> held;
  for (int i = size - 1; i >= 0; --i) {
    const Step& step = steps[i];
    if (!IsView(step) && step.count == 0 && !step.inputs.empty()) continue;
    for (const Input& input : step.inputs) {
      first[input.step] = std::min(first[input.step], IsView(step) ? first[i] : i);
      last[input.step] = std::max(last[input.step], IsView(step) ? last[i] : i);
    }
    if (last[i] < 0 || step.registers == 0 || IsView(step) || can_be_made_again[i]) continue;
    const bool comes_from_another_block = step.inputs.empty();
    if (comes_from_another_block || ends[last[i]] > ends[i] || slow[last[i]] > slow[first[i]]) {
      held.push_back({i, last[i]});
    }
  }
  std::ranges::reverse(held);
  return held;
}

std::vector<const Step*> HeldAtPeak(const RegisterCode& code) {
  const std::vector<HeldValue> held = FindHeldValues(code);
  // The last reader's result can take the place of what it reads.
  std::vector<double> change(code.steps.size());
  for (const HeldValue& value : held) {
    change[value.step] += code.steps[value.step].registers;
    change[value.last_reader] -= code.steps[value.step].registers;
  }
  std::partial_sum(change.begin(), change.end(), change.begin());
  const auto peak = std::ranges::max_element(change) - change.begin();
  std::vector<const Step*> steps;
  for (const HeldValue& value : held) {
    if (value.step <= peak && peak < value.last_reader) steps.push_back(&code.steps[value.step]);
  }
  return steps;
}

}  // namespace pallas_sim::layout
