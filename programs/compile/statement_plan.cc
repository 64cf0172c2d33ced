#include "programs/compile/statement_plan.h"

#include <algorithm>
#include <deque>
#include <ranges>

namespace pallas_sim {

class StatementPlan::Planner {
 public:
  Planner(StatementPlan& plan, const SourceMarks& marks, std::span<ir::Value* const> merged,
          std::vector<std::shared_ptr<const Statement>>& statements)
      : plan_(plan), marks_(marks), merged_(merged), statements_(statements) {}

  // The core is in `outer` before the block, and again after it.
  void PlanBlock(const ir::Block& block, const Statement* outer, const Site* outer_site) {
    const std::vector<MarkedOp> made_up =
        marks_.empty() ? MarksFromSites(block, outer_site) : std::vector<MarkedOp>();
    const std::span<const MarkedOp> entries = marks_.empty() ? made_up : marks_.at(&block);
    Walk walk{.outermost = jaxprs_.size(), .current = outer};
    jaxprs_.push_back({.caller = outer});
    std::vector<const ir::Value*> defined(block.arguments.begin(), block.arguments.end());
    visible_.insert(defined.begin(), defined.end());
    // Simplify keeps the order of the ops that it leaves.
    auto kept = block.ops.begin();
    for (size_t at = 0; at < entries.size() && kept != block.ops.end(); ++at) {
      const ir::Op* op = entries[at].op;
      if (op == nullptr) Follow(entries.subspan(at), walk);
      if (op != *kept) continue;
      if (++kept == block.ops.end()) Resume(outer, walk);
      if (!walk.turns.empty()) plan_.turns_[op] = std::exchange(walk.turns, {});
      const int64_t shown_before = std::ssize(shown_vectors_);
      for (const ir::Block& region : op->regions) PlanBlock(region, walk.current, op->site);
      // What a region shows may come from outside it, and then has to outlive it.
      if (std::ssize(shown_vectors_) > shown_before) {
        Turn& turn = walk.turns.emplace_back(Turn{.resumed = walk.current});
        turn.holder.operands.assign(shown_vectors_.begin() + shown_before, shown_vectors_.end());
      }
      defined.insert(defined.end(), op->results.begin(), op->results.end());
      visible_.insert(op->results.begin(), op->results.end());
    }
    for (const ir::Value* value : defined) visible_.erase(value);
    jaxprs_.resize(walk.outermost);
  }

 private:
  // One that the marks have entered and not left.
  struct Jaxpr {
    const Statement* caller = nullptr;
    std::vector<const Statement*> open;
    absl::flat_hash_map<int64_t, ir::Value*> values;

    const Statement* innermost() const { return open.empty() ? caller : open.back(); }
  };

  // How far one block has come.
  struct Walk {
    // The place in `jaxprs_` that stands for the block itself.
    size_t outermost = 0;
    const Statement* current = nullptr;
    // They go before the next op.
    std::vector<Turn> turns;
  };

  // Follows the first of the entries, which is a mark.
  void Follow(std::span<const MarkedOp> entries, Walk& walk) {
    using enum SourceMark::Kind;
    const SourceMark& mark = entries.front().mark;
    if (mark.kind == kValue) return;
    if (mark.kind == kEnter) return Enter(entries.subspan(1), walk);
    if (mark.kind == kLeave) {
      if (jaxprs_.size() > walk.outermost + 1) jaxprs_.pop_back();
      return Resume(jaxprs_.back().innermost(), walk);
    }
    Jaxpr& jaxpr = jaxprs_.back();
    jaxpr.open.resize(std::clamp<int64_t>(mark.number, 0, std::ssize(jaxpr.open)));
    if (mark.kind == kBack) return Resume(jaxpr.innermost(), walk);
    jaxpr.open.push_back(&Begin(mark, jaxpr.innermost(), walk));
  }

  // A jaxpr's values are marked at its end, when all of them exist.
  void Enter(std::span<const MarkedOp> rest, const Walk& walk) {
    Jaxpr& jaxpr = jaxprs_.emplace_back(Jaxpr{.caller = walk.current});
    int depth = 0;
    for (const auto& [op, mark] : rest) {
      if (op != nullptr) continue;
      if (mark.kind == SourceMark::Kind::kEnter) ++depth;
      if (mark.kind == SourceMark::Kind::kLeave && depth-- == 0) return;
      if (mark.kind != SourceMark::Kind::kValue || mark.value == nullptr || depth > 0) continue;
      ir::Value* replacement = merged_[mark.value->id];
      for (const int64_t label : mark.labels) {
        jaxpr.values[label] = replacement != nullptr ? replacement : mark.value;
      }
    }
  }

  ir::Value* ValueOf(int64_t label) const {
    for (const Jaxpr& jaxpr : std::views::reverse(jaxprs_)) {
      if (const auto found = jaxpr.values.find(label); found != jaxpr.values.end())
        return found->second;
    }
    return nullptr;
  }

  const Statement& Begin(const SourceMark& mark, const Statement* caller, Walk& walk) {
    const auto statement =
        std::make_shared<Statement>(Statement{.index = static_cast<int>(statements_.size()),
                                              .caller = caller,
                                              .is_return = mark.kind == SourceMark::Kind::kReturn,
                                              .note = mark.note,
                                              .site = mark.site});
    statements_.push_back(statement);
    Turn& turn = NewTurn(walk, statement.get());
    turn.begun = statement.get();
    for (const int64_t label : mark.labels) {
      ir::Value* value = ValueOf(label);
      if (value == nullptr) continue;
      if (visible_.contains(value) && value->type.kind != ir::Type::Kind::kUnknown) {
        turn.values.emplace_back(label, value);
        plan_.shown_.insert(value);
        if (!value->type.is_vector()) continue;
        vectors_[statement.get()].push_back(value);
        shown_vectors_.push_back(value);
      } else if (const std::optional<int64_t> constant = ir::ConstantInteger(*value)) {
        statement->constants[label] = *constant;
      }
    }
    return *statement;
  }

  void Resume(const Statement* statement, Walk& walk) {
    if (statement != walk.current) NewTurn(walk, statement).resumed = statement;
  }

  // Each turn keeps alive what the statement before it could show, with its callers.
  Turn& NewTurn(Walk& walk, const Statement* next) {
    Turn& turn = walk.turns.emplace_back();
    for (const Statement* left = std::exchange(walk.current, next); left != nullptr;
         left = left->caller) {
      const std::vector<ir::Value*>& vectors = vectors_[left];
      turn.holder.operands.insert(turn.holder.operands.end(), vectors.begin(), vectors.end());
    }
    return turn;
  }

  StatementPlan& plan_;
  const SourceMarks& marks_;
  std::span<ir::Value* const> merged_;
  std::vector<std::shared_ptr<const Statement>>& statements_;
  std::deque<Jaxpr> jaxprs_;
  // The values that exist where the walk stands.
  absl::flat_hash_set<const ir::Value*> visible_;
  absl::flat_hash_map<const Statement*, std::vector<ir::Value*>> vectors_;
  // The same, of all statements so far.
  std::vector<ir::Value*> shown_vectors_;
};

void StatementPlan::Add(const ir::Op& function, const Site* launch, const SourceMarks& marks,
                        std::span<ir::Value* const> merged,
                        std::vector<std::shared_ptr<const Statement>>& statements) {
  Planner(*this, marks, merged, statements).PlanBlock(function.Region(0), nullptr, launch);
}

}  // namespace pallas_sim
