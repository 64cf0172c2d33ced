#pragma once

#include <cstdint>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "programs/ir/ir.h"

namespace pallas_sim::cost {

// Finds the vector ops of a block that compute what an earlier one has. The TPU's compiler does
// such an op once, though the simulator, which has less room in its caches, does it again.
class Repeats {
 public:
  // Call it for each op of the block, in order. Returns whether this one is a repeat.
  bool Add(const ir::Op& op);

 private:
  const ir::Value* FirstOf(const ir::Value* value) const;

  // By a hash of what they compute.
  absl::flat_hash_map<uint64_t, std::vector<const ir::Op*>> seen_;
  // For the result of a repeat, that of the first op.
  absl::flat_hash_map<const ir::Value*, const ir::Value*> firsts_;
};

}  // namespace pallas_sim::cost
