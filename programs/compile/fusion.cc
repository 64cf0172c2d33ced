#include "programs/compile/fusion.h"

#include <algorithm>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "programs/compile/function_compiler.h"
#include "programs/compile/fused_loop.h"

namespace pallas_sim {
namespace {

using Kind = Fusible::Kind;
// A group's ops run together, in program order, at the place of the last one.
using Group = std::vector<const CompiledOp*>;

// A group keeps all of its inputs alive until it runs.
constexpr size_t kMaxMembers = 48;

bool Is(const CompiledOp& op, Kind kind) { return op.fusible && op.fusible->kind == kind; }

// Computing a value only after such an op would cost copies of loaded inputs, or host cache.
bool SeparatesGroups(const CompiledOp& compiled) {
  const ir::Op& op = *compiled.op;
  const Effect effect = op.effect();
  if (effect != Effect::kPure) return effect != Effect::kLoad;
  return !compiled.fusible && !op.results.empty() && op.Result().type.is_vector();
}

// Returns the operands of which element i alone makes element i of the result.
std::span<ir::Value* const> StreamedOperands(const CompiledOp& compiled) {
  if (!compiled.fusible || Is(compiled, Kind::kRepetition)) return {};
  const std::span<ir::Value* const> operands = compiled.op->operands;
  return Is(compiled, Kind::kStore) ? operands.first(1) : operands;
}

// Returns for each op the group that ends with it, which is empty if a later group has the op. An
// op joins the one group that has all its uses. A repetition is cheap enough to join several.
std::vector<Group> FormGroups(std::span<const CompiledOp> ops) {
  std::vector<Group> groups(ops.size());
  // Maps a value to the groups of the ops that could read it an element at a time.
  absl::flat_hash_map<const ir::Value*, std::vector<size_t>> users;
  size_t reach = ops.size();
  for (size_t at = ops.size(); at-- > 0;) {
    const CompiledOp& op = ops[at];
    std::vector<size_t> joined;
    if (op.fusible && !Is(op, Kind::kStore) && !op.is_shown) {
      joined = std::move(users[&op.op->Result()]);
      if (std::ssize(joined) != op.op->Result().uses) joined.clear();
      std::ranges::sort(joined);
      joined.erase(std::unique(joined.begin(), joined.end()), joined.end());
    }
    const bool fits =
        joined.size() == 1 && joined[0] <= reach && groups[joined[0]].size() < kMaxMembers;
    if (joined.empty() || !(fits || Is(op, Kind::kRepetition))) joined.assign(1, at);
    for (const size_t group : joined) groups[group].push_back(&op);
    for (const ir::Value* operand : StreamedOperands(op)) users[operand].push_back(joined[0]);
    if (SeparatesGroups(op)) reach = at;
  }
  for (Group& group : groups) std::ranges::reverse(group);
  return groups;
}

bool IsWorthFusing(const Group& group) {
  const auto has = [&](Kind kind) {
    return std::ranges::any_of(group, [&](const CompiledOp* op) { return Is(*op, kind); });
  };
  return has(Kind::kMap) || (has(Kind::kRepetition) && has(Kind::kStore));
}

// Finds the last of a sequence of steps to use each vector that they make.
class Lifetimes {
 public:
  void Define(std::span<ir::Value* const> values, size_t step) {
    for (const ir::Value* value : values) {
      if (value->type.is_vector()) last_[vectors_.emplace_back(value)] = step;
    }
  }

  void Use(const ir::Op& op, size_t step) {
    const auto use = [&](const ir::Op& user) {
      for (const ir::Value* operand : user.operands) {
        if (const auto found = last_.find(operand); found != last_.end()) found->second = step;
      }
    };
    use(op);
    for (const ir::Block& region : op.regions) ForEachOp(region, use);
  }

  // Returns for each step the vectors that nothing uses after it.
  std::vector<std::vector<const ir::Value*>> Deaths(size_t steps) const {
    std::vector<std::vector<const ir::Value*>> deaths(steps);
    for (const ir::Value* value : vectors_) deaths[last_.at(value)].push_back(value);
    return deaths;
  }

 private:
  absl::flat_hash_map<const ir::Value*, size_t> last_;
  std::vector<const ir::Value*> vectors_;
};

void EmitReleases(FunctionCompiler& compiler, std::span<const ir::Value* const> values,
                  Code& code) {
  for (const ir::Value* value : values) {
    if (!compiler.IsNeeded(*value)) continue;
    code.Append([slot = compiler.SlotOf(*value)](Frame& frame) { frame.Release(slot); });
  }
}

// Returns the members' own instructions, which also free the values that pass between them.
Code Separately(FunctionCompiler& compiler, const Group& group) {
  Lifetimes lifetimes;
  for (size_t at = 0; at < group.size(); ++at) {
    if (at > 0) lifetimes.Use(*group[at]->op, at);
    if (at + 1 < group.size()) lifetimes.Define(group[at]->op->results, at);
  }
  const auto deaths = lifetimes.Deaths(group.size());
  Code code;
  for (size_t at = 0; at < group.size(); ++at) {
    code.Extend(group[at]->code);
    EmitReleases(compiler, deaths[at], code);
  }
  return code;
}

}  // namespace

void AssembleBlock(FunctionCompiler& compiler, const ir::Block& block,
                   std::span<const CompiledOp> ops, Code& code) {
  const std::vector<Group> groups = FormGroups(ops);
  Lifetimes lifetimes;
  lifetimes.Define(block.arguments, 0);
  for (size_t at = 0; at < ops.size(); ++at) {
    for (const CompiledOp* member : groups[at]) lifetimes.Use(*member->op, at);
    if (!groups[at].empty()) lifetimes.Define(ops[at].op->results, at);
  }
  const auto deaths = lifetimes.Deaths(ops.size());
  for (size_t at = 0; at < ops.size(); ++at) {
    Code separately = Separately(compiler, groups[at]);
    Code own;
    if (IsWorthFusing(groups[at])) {
      const auto dies = [&](const ir::Value& v) { return std::ranges::count(deaths[at], &v) > 0; };
      EmitFusedLoop(compiler, groups[at], dies, std::move(separately), own);
    } else {
      own = std::move(separately);
    }
    compiler.FinishOp(*ops[at].op, own);
    code.Extend(own);
    EmitReleases(compiler, deaths[at], code);
  }
}

}  // namespace pallas_sim
