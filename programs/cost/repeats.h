#pragma once

#include <cstdint>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "programs/ir/ir.h"

namespace pallas_sim::cost {

// Finds the ops of a block that compute what an earlier one has. The TPU's compiler does
// such an op once. The simulator does it again if it is on vectors, to spare the host's caches.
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
