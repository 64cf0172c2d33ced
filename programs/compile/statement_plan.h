#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "programs/compile/marks.h"
#include "programs/compile/statement.h"

namespace pallas_sim {

// Where in a kernel's IR a core passes from one statement to another. None of it is in the IR, so
// the kernel has the same ops and the same cycles as without it.
class StatementPlan {
 public:
  struct Turn {
    // The core begins this statement, or else is back in `resumed`, which may be null.
    Statement* begun = nullptr;
    const Statement* resumed = nullptr;
    // The labels and values that the begun statement can show.
    std::vector<std::pair<int64_t, ir::Value*>> values;
    // A stand-in for an op, whose operands are the values that have to live until here.
    ir::Op holder;
  };

  // Plans a function that has been simplified since `marks` were read, and appends its statements
  // to `statements`. `merged` is what Simplify returned, and `launch` the site of the launch.
  void Add(const ir::Op& function, const Site* launch, const SourceMarks& marks,
           std::span<ir::Value* const> merged,
           std::vector<std::shared_ptr<const Statement>>& statements);

  std::span<const Turn> Before(const ir::Op& op) const {
    const auto found = turns_.find(&op);
    return found != turns_.end() ? std::span<const Turn>(found->second) : std::span<const Turn>();
  }
  bool Shows(const ir::Value& value) const { return shown_.contains(&value); }

 private:
  class Planner;

  absl::flat_hash_map<const ir::Op*, std::vector<Turn>> turns_;
  absl::flat_hash_set<const ir::Value*> shown_;
};

}  // namespace pallas_sim
