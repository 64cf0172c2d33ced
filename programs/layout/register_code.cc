// Walks a function, gives each op to its rule, and leaves out what the compiler would.

#include "programs/layout/register_code.h"

#include <algorithm>
#include <cmath>

#include "absl/functional/function_ref.h"
#include "programs/layout/empty_loops.h"
#include "programs/layout/repeated_ops.h"
#include "programs/layout/rules.h"

namespace pallas_sim::layout {
namespace {

// A loop may be walked twice, and so those within it twice as often.
constexpr int kMostNestedRetries = 4;
constexpr double kRegistersOfSquare = 16;

bool IsVector(const ir::Value* value) { return value->type.is_vector(); }

bool NeedsFullTiles(const ir::Op& op) {
  const int last = op.Operand(0).type.rank() - 1;
  if (op.Has(Trait::kTranspose)) return last > 0 && op.Integers("permutation")[last] == last - 1;
  if (op.Find("reduction_dims") != nullptr) {
    return std::ranges::any_of(op.Integers("reduction_dims"),
                               [&](int64_t dimension) { return dimension >= last - 1; });
  }
  return op.Has(Trait::kMatmul);
}

// Notes the values that have a user which can do with tiles of fewer rows.
void FindEasyUsers(const ir::Block& block, std::vector<bool>& has_easy_user) {
  for (auto op = block.ops.rbegin(); op != block.ops.rend(); ++op) {
    for (const ir::Block& region : (*op)->regions) FindEasyUsers(region, has_easy_user);
    if (std::ranges::none_of((*op)->operands, IsVector)) continue;
    const bool hands_on = (*op)->operands.size() == 1 && (*op)->results.size() == 1 &&
                          (*op)->Has(Trait::kKeepsLayout | Trait::kBitcastRows);
    if (hands_on ? !has_easy_user[(*op)->Result().id] : NeedsFullTiles(**op)) continue;
    for (const ir::Value* operand : (*op)->operands) has_easy_user[operand->id] = true;
  }
}

// The compiler folds a chain of reshapes, or of broadcasts, into one.
const ir::Value& FirstOfChain(const ir::Op& op, Trait trait) {
  const ir::Value* source = &op.Operand(0);
  while (source->IsFrom(trait) && IsVector(&source->definition->Operand(0))) {
    source = &source->definition->Operand(0);
  }
  return *source;
}

class Walk {
 public:
  Walk(const ir::Module& module, const ir::Op& function, const Shape& grid, const Target& target,
       bool cuts_ops)
      : builder_(module, function, grid, target),
        cuts_ops_(cuts_ops),
        repeated_(FindRepeatedOps(module, function.Region(0))),
        empty_loops_(FindEmptyLoops(module, function.Region(0))),
        has_easy_user_(module.values.size()) {
    FindEasyUsers(function.Region(0), has_easy_user_);
    Region(function.Region(0), [](const ir::Op&) {});
  }

  RegisterCode Finish() && { return std::move(builder_).Finish(); }

 private:
  using Values = std::span<ir::Value* const>;
  using Layouts = std::vector<Layout>;

  // `end` sees the terminator before its step is added.
  void Region(const ir::Block& block, absl::FunctionRef<void(const ir::Op&)> end) {
    const Builder::Mark begin = builder_.Here();
    for (const ir::Op* op : block.ops) {
      builder_.Begin(*op);
      if (op->Has(Trait::kTerminator)) end(*op);
      Visit(*op);
    }
    builder_.LeaveRegion(begin);
  }

  void Visit(const ir::Op& op) {
    if (empty_loops_.contains(&op)) {
      for (size_t i = 0; i < op.results.size(); ++i) {
        builder_.Define(*op.results[i], builder_.Of(*ForOp(op).initial[i]));
      }
      return;
    }
    if (!op.regions.empty()) return VisitControl(op);
    const bool has_one_result = op.results.size() == 1;
    if (has_one_result && repeated_[op.Result().id] != nullptr) {
      return builder_.Define(op.Result(), builder_.Of(*repeated_[op.Result().id]));
    }
    if (cuts_ops_ && op.Has(Trait::kAlignedAccess | Trait::kStridedAccess) &&
        op.effect() == Effect::kStore) {
      return Store(builder_);
    }
    if (std::optional<Vector> result = cuts_ops_ && has_one_result ? ByRule(op) : std::nullopt) {
      return builder_.Define(op.Result(), *std::move(result));
    }
    const int step = AddWhole(op);
    for (const ir::Value* result : op.results) DefinePlainly(*result, step);
  }

  std::optional<Vector> ByRule(const ir::Op& op) {
    Builder& b = builder_;
    const ir::Type& type = op.Result().type;
    const bool wants_full_tiles = !has_easy_user_[op.Result().id];
    if (op.Has(Trait::kExtract)) return Extract(b);
    if (op.Has(Trait::kIndexReduction)) return ReduceIndex(b);
    if (op.Has(Trait::kReduction)) return Reduce(b, wants_full_tiles);
    if (!type.is_vector()) {
      const int bits = op.Has(Trait::kLimitedWidths) ? BitsOf(type.element) : 32;
      if (bits > 1 && bits < 32 && !b.divisibility().IsFolded(op.Result())) {
        b.Refuse(Limitation::kNarrowScalar);
      }
      return std::nullopt;
    }
    // Random bits, and the sums of an MXU, come a register at a time.
    if (op.effect() == Effect::kUnitState && op.operands.empty()) {
      return b.Each(Action::kCompute, b.Result(PlainLayout(type)));
    }
    if (op.Has(Trait::kAlignedAccess | Trait::kStridedAccess)) return Load(b);
    if (op.Has(Trait::kConstant)) return Splat(b);
    if (op.Has(Trait::kIota)) return Iota(b);
    if (op.Has(Trait::kBroadcast | Trait::kReshape) && !IsVector(op.operands[0])) return Splat(b);
    if (op.Has(Trait::kBroadcast)) {
      return Broadcast(b, b.Of(FirstOfChain(op, Trait::kBroadcast)), type.shape);
    }
    if (op.Has(Trait::kReshape)) {
      return Reshape(b, b.Of(FirstOfChain(op, Trait::kReshape)), type.shape);
    }
    if (op.Has(Trait::kConvert)) return Convert(b, wants_full_tiles);
    if (op.Has(Trait::kKeepsLayout)) return Lanewise(b, wants_full_tiles);
    if (op.Has(Trait::kBitcastRows)) return BitcastRows(b);
    if (op.Has(Trait::kSliceVector)) return Slice(b);
    if (op.Has(Trait::kConcatenate)) return Concatenate(b);
    if (op.Has(Trait::kRotate)) return Rotate(b);
    if (op.Has(Trait::kGather)) return Gather(b);
    if (op.Has(Trait::kTranspose)) return Transpose(b, b.Operand(0), op.Integers("permutation"));
    if (op.Has(Trait::kMatmul)) return Matmul(b);
    return std::nullopt;
  }

  Layout PlainLayout(const ir::Type& type) const {
    const int bits = type.element == ElementType::kI1 ? 32 : BitsOf(type.element);
    return builder_.target().Full(bits, type.rank() >= 2 ? Form::kMatrix : Form::kRow);
  }

  void Define(const ir::Value& value, const Layout& layout, int step) {
    if (!value.type.is_vector()) {
      return builder_.DefineScalar(value,
                                   step >= 0 ? step : builder_.Add(Action::kNothing, 0, {}).step);
    }
    Vector vector = {.shape = value.type.shape, .layout = layout, .step = step};
    vector.is_mask = value.type.element == ElementType::kI1;
    builder_.Define(value, builder_.Add(Action::kNothing, 0, vector));
  }
  void DefinePlainly(const ir::Value& value, int step) {
    Define(value, value.type.is_vector() ? PlainLayout(value.type) : Layout(), step);
  }

  // The step also reads the vectors in `handed_on_`, which are operands in other layouts.
  int AddWhole(const ir::Op& op) {
    const bool is_folded = op.results.size() == 1 && builder_.divisibility().IsFolded(op.Result());
    const Vector step = builder_.Add(Action::kWholeOp, is_folded ? 0 : 1, {});
    const std::vector<int> handed_on = std::exchange(handed_on_, {});
    for (const int input : handed_on) builder_.AddInput(step, {input});
    for (const ir::Value* operand : op.operands) {
      if (handed_on.empty() || !IsVector(operand)) {
        builder_.AddInput(step, {builder_.Of(*operand).step});
      }
    }
    return step.step;
  }

  Layouts LayoutsOf(Values values) const {
    Layouts layouts;
    for (const ir::Value* value : values) layouts.push_back(builder_.Of(*value).layout);
    return layouts;
  }

  void HandOn(Values values, const Layouts& layouts) {
    for (size_t i = 0; i < values.size(); ++i) {
      if (IsVector(values[i])) {
        handed_on_.push_back(builder_.In(builder_.Of(*values[i]), layouts[i]).step);
      }
    }
  }

  void DefineAll(Values values, const Layouts& layouts) {
    for (size_t i = 0; i < values.size(); ++i) Define(*values[i], layouts[i], -1);
  }

  // Makes `layouts` ones that `values` serve too, and returns whether that changed any.
  bool Reconcile(Layouts& layouts, Values values) const {
    const Layouts before = layouts;
    for (size_t i = 0; i < values.size(); ++i) {
      if (!IsVector(values[i])) continue;
      const Vector& vector = builder_.Of(*values[i]);
      layouts[i] =
          Shared(vector.shape, layouts[i], vector.layout).value_or(PlainLayout(values[i]->type));
    }
    return layouts != before;
  }

  // All ways into a loop's body, or out of a branch, have to leave a value in one layout. The
  // first walk finds what each way would like, and a second follows if that was not the guess.
  void VisitControl(const ir::Op& op) {
    const Values entering = op.Has(Trait::kFor)     ? ForOp(op).initial
                            : op.Has(Trait::kWhile) ? Values(op.operands)
                                                    : Values();
    Layouts carried = LayoutsOf(entering);
    const Builder::Mark begin = builder_.Here();
    if (retries_ >= kMostNestedRetries) {
      for (size_t i = 0; i < entering.size(); ++i) {
        if (IsVector(entering[i])) carried[i] = PlainLayout(entering[i]->type);
      }
    }
    const bool may_retry =
        retries_ < kMostNestedRetries &&
        (std::ranges::any_of(op.results, IsVector) || std::ranges::any_of(entering, IsVector));
    retries_ += may_retry;
    if (WalkRegions(op, entering, carried, may_retry)) {
      builder_.Undo(begin);
      WalkRegions(op, entering, carried, false);
    }
    retries_ -= may_retry;
  }

  // Returns whether `carried` has changed.
  bool WalkRegions(const ir::Op& op, Values entering, Layouts& carried, bool may_change) {
    builder_.Begin(op);
    HandOn(entering, carried);
    AddWhole(op);
    bool has_changed = false;
    Layouts leaving;
    for (const ir::Block& region : op.regions) {
      const Values arguments = region.arguments;
      const bool follows_test = op.Has(Trait::kWhile) && &region != &op.regions.front();
      const Layouts given = follows_test ? leaving : carried;
      if (!arguments.empty()) DefineAll(arguments.last(given.size()), given);
      Region(region, [&](const ir::Op& terminator) {
        const bool is_test = terminator.Has(Trait::kBranches);
        const Values values = Values(terminator.operands).subspan(is_test ? 1 : 0);
        if (is_test) {
          leaving = LayoutsOf(values);
          return;
        }
        if (carried.size() != values.size()) carried = LayoutsOf(values);
        if (may_change) has_changed |= Reconcile(carried, values);
        HandOn(values, carried);
        for (size_t i = 0; op.Has(Trait::kFor) && i < values.size(); ++i) {
          const Vector& next = builder_.Of(*values[i]);
          builder_.Carry(IsVector(values[i]) ? builder_.In(next, carried[i]) : next,
                         builder_.Of(*ForOp(op).carried[i]));
        }
      });
    }
    builder_.Begin(op);
    DefineAll(op.results, op.Has(Trait::kWhile) ? leaving : carried);
    return has_changed;
  }

  Builder builder_;
  bool cuts_ops_;
  std::vector<const ir::Value*> repeated_;
  absl::flat_hash_set<const ir::Op*> empty_loops_;
  std::vector<bool> has_easy_user_;
  std::vector<int> handed_on_;
  int retries_ = 0;
};

// Scales each step down to the registers that something reads in the end.
void DropUnread(RegisterCode& code) {
  // Slices read different parts of a result, and so add up. Other readers overlap.
  std::vector<double> whole(code.steps.size());
  std::vector<double> sliced(code.steps.size());
  absl::flat_hash_map<const ir::Op*, bool> is_read;
  for (size_t i = code.steps.size(); i-- > 0;) {
    Step& step = code.steps[i];
    const Effect effect = step.op->effect();
    const bool is_kept = effect != Effect::kPure && effect != Effect::kLoad &&
                         (step.action == Action::kWholeOp || !step.is_relayout);
    double live = is_kept ? 1 : std::min(1.0, std::max(whole[i], sliced[i]));
    // The MXU goes through whole tiles, and the cross-lane unit through whole squares.
    if (step.action == Action::kMatmul) live = std::ceil(live);
    if (step.action == Action::kTranspose) {
      const double squares = std::ceil(step.count / kRegistersOfSquare);
      live = std::ceil(live * squares) / squares;
    }
    for (const Input& input : step.inputs) {
      if (input.share < 1) {
        sliced[input.step] += live * input.share;
      } else {
        // A broadcast repeats all of its source in any part of its result.
        const bool reads_all =
            input.is_needed_at_once && step.action == Action::kNothing && live > 0;
        whole[input.step] = std::max(whole[input.step], reads_all ? 1 : live);
      }
    }
    if (step.action != Action::kWholeOp || live == 0) step.count *= live;
    step.registers *= live;
    is_read[step.op] |= live > 0;
  }
  std::erase_if(code.refusals, [&](const Refusal& refusal) {
    const auto found = is_read.find(refusal.op);
    return found != is_read.end() && !found->second;
  });
}

}  // namespace

RegisterCode CutIntoRegisters(const ir::Module& module, const ir::Op& function, const Shape& grid,
                              const Target& target) {
  RegisterCode code = Walk(module, function, grid, target, /*cuts_ops=*/true).Finish();
  DropUnread(code);
  return code;
}

RegisterCode KeepOpsWhole(const ir::Module& module, const ir::Op& function, const Target& target) {
  return Walk(module, function, {}, target, /*cuts_ops=*/false).Finish();
}

}  // namespace pallas_sim::layout
