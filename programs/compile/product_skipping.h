#pragma once

#include <atomic>
#include <cstdint>
#include <span>
#include <vector>

#include "programs/compile/arguments.h"
#include "programs/ops/op_builder.h"

// A search launches one kernel thousands of times, often for its findings alone. It can then do
// without the matrix products that decide no address, count or branch, which take most of the time.
// Unlike a timing-only run, this keeps every load, store and copy, and follows undefined data.
namespace pallas_sim {

// Kernels that are compiled with it look at it as they run.
struct ProductSwitch {
  std::atomic<bool> skips = false;
  std::atomic<int64_t> skipped = 0;
};

// By value id. A kernel that checks or prints values has none.
std::vector<bool> FindSkippableProducts(const KernelContext& context,
                                        std::span<const CoreSource> sources);

// Makes the code that the product has emitted depend on the switch.
void MakeSkippable(const ir::Op& product, ProductSwitch& product_switch, OpBuilder& builder);

}  // namespace pallas_sim
