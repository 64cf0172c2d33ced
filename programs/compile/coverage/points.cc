#include "programs/compile/coverage/points.h"

#include <algorithm>
#include <map>
#include <set>
#include <string_view>
#include <tuple>

#include "absl/container/flat_hash_set.h"
#include "programs/ops/step_kinds.h"
#include "programs/ops/typed_ops.h"

namespace pallas_sim {
namespace {

using PointKind = CoveragePoint::Kind;
using Term = KernelCounters::Term;
using Line = std::pair<std::string_view, int>;
using Ops = std::vector<const ir::Op*>;

Line LineOf(const Site& site) { return {site.file, site.line}; }

Term Minus(Term term) { return {term.counter, term.position, -1}; }

// How well the copies of an op tell how often Python went through its line: the lower, the better.
// An expression has one load or store, but any number of constants and casts.
int RankOf(const ir::Op& op) {
  using enum Trait;
  if (op.Has(kTerminator | kBeginsNamedScope | kEndsNamedScope | kConstant)) return 3;
  if (op.Has(kBroadcast | kIndexCast | kReshape)) return 2;
  return op.effect() == Effect::kPure ? 1 : 0;
}

// Whether the kernel's text alone decides the value.
bool IsFixed(const ir::Value& value, int depth = 4) {
  if (value.IsFrom(Trait::kConstant)) return true;
  return depth > 0 && value.IsFrom(Trait::kFolds) &&
         std::ranges::all_of(value.definition->operands, [&](const ir::Value* operand) {
           return IsFixed(*operand, depth - 1);
         });
}

bool IsConditional(const ir::Op& op) {
  return op.Has(Trait::kBranches) && !op.Has(Trait::kTerminator);
}

// The comparison that a conditional tests, or null.
const ir::Op* ComparisonOf(const ir::Op& conditional) {
  const ir::Op* test = conditional.Operand(0).definition;
  return test != nullptr && test->Find("predicate") != nullptr ? test : nullptr;
}

// JAX lowers a `switch` to a tree of conditionals that all compare its index. JAX 0.11 makes a
// chain of them, which takes one off the index at each.
const ir::Op* SubtreeIn(const ir::Block& region, const ir::Op& parent) {
  const ir::Op* outer = ComparisonOf(parent);
  for (const ir::Op* op : region.ops) {
    if (outer == nullptr || op->site != parent.site || !IsConditional(*op)) continue;
    const ir::Op* inner = ComparisonOf(*op);
    if (inner == nullptr) continue;
    const ir::Value& index = inner->Operand(0);
    const ir::Value& before = index.IsFrom(Trait::kSubtract) ? index.definition->Operand(0) : index;
    if (&index == &outer->Operand(0) || &before == &outer->Operand(0)) return op;
  }
  return nullptr;
}

// JAX 0.11 follows a loop with a second one, for the iterations that unrolling leaves over.
bool IsRemainderOf(const ir::Op& loop, const ir::Op& op) {
  return loop.Has(Trait::kFor) && op.Has(Trait::kFor) && loop.site == op.site &&
         &ForOp(op).lower == &ForOp(loop).upper;
}

// The loop of the region that `op` is the remainder of, or null.
const ir::Op* MainLoopOf(const ir::Op& op, const ir::Block& region) {
  if (!op.Has(Trait::kFor)) return nullptr;
  const auto is_main = [&](const ir::Op* loop) { return IsRemainderOf(*loop, op); };
  const auto main = std::ranges::find_if(region.ops, is_main);
  return main != region.ops.end() ? *main : nullptr;
}

class PointFinder {
 public:
  PointFinder(const KernelContext& context, CoreKind core, const ir::Block& body)
      : plan_(*context.coverage), launch_(context.program.site), core_(core) {
    for (const Site& site : context.spec.call_stack) outside_.insert(LineOf(site));
    NoteOwnLines(body);
  }

  // The lines in `around` are counted by the ops that the region is in.
  void Visit(const ir::Block& region, const std::set<Line>& around) {
    AddLines(region, around);
    const Ops& ops = plan_.WrittenOps(region);
    for (size_t at = 0; at + 1 < ops.size(); ++at) {
      const ir::Op* op = ops[at];
      const std::optional<PointKind> step = StepKindOf(*op);
      if (!step.has_value() && op->regions.empty()) continue;
      const std::vector<const Site*> frames = FramesOf(*op);
      if (!frames.empty() && step.has_value()) AddStep(*op, *step, frames);
      if (!frames.empty() && !op->regions.empty()) AddArms(*op, *ops[at + 1], region);
      std::set<Line> inner_around = around;
      for (const Site* frame : frames) inner_around.insert(LineOf(*frame));
      for (const ir::Block& inner : op->regions) Visit(inner, inner_around);
    }
  }

 private:
  void NoteOwnLines(const ir::Block& region) {
    for (const ir::Op* op : plan_.WrittenOps(region)) {
      own_lines_.insert(LineOf(*op->site));
      for (const ir::Block& inner : op->regions) NoteOwnLines(inner);
    }
  }

  // The op's line, and the calls inside the kernel that lead to it.
  std::vector<const Site*> FramesOf(const ir::Op& op) const {
    if (op.site == launch_ || op.site->line == 0) return {};
    std::vector<const Site*> frames = {op.site};
    for (const Site* call = op.site->caller; call != nullptr; call = call->caller) {
      if (outside_.contains(LineOf(*call))) break;
      frames.push_back(call);
    }
    return frames;
  }

  void Add(const Site& site, CoveragePoint point, const std::vector<Term>& terms) const {
    point.file = site.file;
    point.line = site.line;
    point.core = core_;
    plan_.AddPoint(point, terms);
  }

  // A line is in a region once for each time that Python went through it, as in an unrolled loop.
  // Each of its ops then has that many copies or a multiple, so the rarest op stands for the line.
  void AddLines(const ir::Block& region, const std::set<Line>& around) const {
    using Copies = std::map<std::pair<const Site*, const OpDefinition*>, Ops>;
    std::map<std::pair<Line, const Site*>, Copies> by_line_and_caller;
    for (const ir::Op* op : plan_.WrittenOps(region)) {
      if (MainLoopOf(*op, region) != nullptr) continue;
      for (const Site* frame : FramesOf(*op)) {
        const Line line = LineOf(*frame);
        if (around.contains(line) || (frame != op->site && own_lines_.contains(line))) continue;
        by_line_and_caller[{line, frame->caller}][{op->site, op->row}].push_back(op);
      }
    }
    for (const auto& [place, copies] : by_line_and_caller) {
      const auto rarest = std::ranges::min_element(copies, {}, [&](const auto& entry) {
        const Ops& ops = entry.second;
        return std::tuple(RankOf(*ops[0]), ops.size(), plan_.Reached(*ops[0]).position);
      });
      const Site line = {std::string(place.first.first), place.first.second};
      for (const ir::Op* op : rarest->second) Add(line, {}, {plan_.Reached(*op)});
    }
  }

  void AddStep(const ir::Op& op, PointKind kind, std::span<const Site* const> frames) const {
    CoveragePoint point = {.kind = kind};
    for (const Site* call : frames.subspan(1)) point.callers.emplace_back(call->file, call->line);
    Add(*op.site, std::move(point), {plan_.Reached(op)});
  }

  Term EntriesOf(const ir::Block& region, const ir::Op& owner) const {
    const Ops& ops = plan_.WrittenOps(region);
    owner.Require(!ops.empty(), "a terminator");
    return plan_.Reached(*ops.front());
  }

  void AddArms(const ir::Op& op, const ir::Op& next, const ir::Block& region) {
    const Term reached = plan_.Reached(op);
    std::vector<std::vector<Term>> arms;
    if (op.Has(Trait::kFor)) {
      const ir::Op* main = MainLoopOf(op, region);
      const ir::Value& lower = ForOp(main != nullptr ? *main : op).lower;
      const auto is_remainder = [&](const ir::Op* other) { return IsRemainderOf(op, *other); };
      if (IsFixed(lower) && IsFixed(ForOp(op).upper)) return;
      if (std::ranges::any_of(region.ops, is_remainder)) return;
      const Term skips = plan_.Skips(op, lower);
      arms = {{reached, Minus(skips)}, {skips}};
    } else if (op.Has(Trait::kWhile)) {
      arms = {{EntriesOf(WhileOp(op).body, op)}, {plan_.Reached(next)}};
    } else if (IsConditional(op) && !subtrees_.contains(&op)) {
      CollectCases(op, arms);
    }
    const PointKind kind = op.Has(Trait::kFor)     ? PointKind::kFor
                           : op.Has(Trait::kWhile) ? PointKind::kWhile
                           : arms.size() > 2       ? PointKind::kSwitch
                                                   : PointKind::kBranch;
    for (int arm = 0; arm < std::ssize(arms); ++arm) {
      Add(*op.site, {.kind = kind, .column = op.site->column, .arm = arm}, arms[arm]);
    }
  }

  void CollectCases(const ir::Op& conditional, std::vector<std::vector<Term>>& arms) {
    const Term taken = EntriesOf(conditional.Region(0), conditional);
    const std::vector<Term> sides[] = {{taken}, {plan_.Reached(conditional), Minus(taken)}};
    // Where a switch asks whether its index differs from a case, that case is the lower one.
    constexpr int64_t kNotEqual = 1;
    const bool is_switch = subtrees_.contains(&conditional) ||
                           SubtreeIn(conditional.Region(0), conditional) != nullptr;
    const bool is_swapped =
        is_switch && ComparisonOf(conditional)->Integer("predicate") == kNotEqual;
    for (const int side : {is_swapped ? 1 : 0, is_swapped ? 0 : 1}) {
      if (const ir::Op* subtree = SubtreeIn(conditional.Region(side), conditional)) {
        subtrees_.insert(subtree);
        CollectCases(*subtree, arms);
      } else {
        arms.push_back(sides[side]);
      }
    }
  }

  CoveragePlan& plan_;
  const Site* launch_;
  CoreKind core_;
  // The calls that lead to the launch.
  std::set<Line> outside_;
  // A line that only calls a helper has no op of its own, and is counted by the helper's ops.
  std::set<Line> own_lines_;
  absl::flat_hash_set<const ir::Op*> subtrees_;
};

}  // namespace

void FindCoveragePoints(const KernelContext& context, std::span<const CoreSource> sources) {
  absl::flat_hash_set<const ir::Op*> visited = {nullptr};
  for (size_t i = 0; i < sources.size(); ++i) {
    Ops functions = sources[i].index_maps;
    functions.push_back(sources[i].body);
    for (const ir::Op* function : functions) {
      if (!visited.insert(function).second) continue;
      const ir::Block& body = function->Region(0);
      PointFinder(context, context.program.core_programs[i].kind, body).Visit(body, {});
    }
  }
}

}  // namespace pallas_sim
