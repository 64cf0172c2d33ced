#pragma once

#include <cstdint>
#include <deque>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <vector>

#include "programs/allocation_spec.h"
#include "programs/code.h"
#include "sim/access_times.h"
#include "sim/finding.h"
#include "sim/work.h"

namespace pallas_sim {

struct KernelSpec;
struct Statement;

struct Function {
  Code code;
  std::vector<SlotLayout> slots;
  size_t views = 0;
  // Its arguments are the grid's indices, then refs.
  std::vector<Slot> indices;
  std::vector<ViewSlot> refs;
  std::vector<Slot> results;
};

// An argument that the pipeline copies between its array and the core's memory, a block at a time.
struct Window {
  // Which of the function's refs it is.
  int ref = 0;
  // Allocations.
  int array = 0;
  int blocks = 0;
  bool is_output = false;
  // The index maps read it, so it has to be there before they run.
  bool is_scalar_prefetch = false;
  // An output block that comes round again is read back first.
  bool refetches = false;
  // Its indices count elements of the padded array, and not blocks.
  bool by_element = false;
  Shape pad_low;
  Shape pad_high;
  // Without one, the block is the whole array.
  std::optional<Function> index_map;
  const Site* index_map_site = nullptr;
  // The dimensions of the grid whose indices the index map uses.
  Shape follows;
};

enum class GridRole : uint8_t { kSequential, kParallel, kCore, kSubcore };

// What one kind of core runs.
struct CoreProgram {
  CoreKind kind = CoreKind::kTensorCore;
  // How many TensorCores or SparseCores take part, and how many vector subcores of each.
  int cores = 1;
  int subcores = 1;
  // ir::kDynamic for a bound that comes as an operand.
  Shape grid;
  std::vector<GridRole> roles;
  // The allocation behind each of the body's refs.
  std::vector<int> refs;
  std::vector<Window> windows;
  // The body can change the scalars that the index maps read.
  bool rewrites_prefetched_scalars = false;
  Function body;
  // What the pipeline's own code takes in each grid step.
  Work step_overhead;
};

// A kernel, verified and compiled for one chip. Launches share it and never change it.
struct Program {
  const CoreProgram* ProgramFor(CoreKind kind) const;
  // Whether it can feed, or wait for, a semaphore that other launches know too.
  bool UsesLastingSemaphores() const;
  // Whether it can poll, or have several cores wait on one semaphore.
  bool MayLeaveOrderOpen() const;

  const Site* site = nullptr;
  int dynamic_bounds = 0;
  int operand_count = 0;
  int result_count = 0;
  std::vector<CoreProgram> core_programs;
  std::vector<AllocationSpec> allocations;
  int64_t peak_vmem_bytes = 0;
  // About the kernel's text; each launch repeats them.
  std::vector<Finding> warnings;

  Work launch_overhead;
  Work block_copy_overhead;
  // The instructions point into this.
  std::deque<Work> block_costs;
  AccessTimes access_times;
  // Empty unless it is compiled for a Stepper. The instructions point at these too.
  std::vector<std::shared_ptr<const Statement>> statements;

  // One of its ops can make a NaN of numbers.
  bool may_make_nan = false;
  // The same kernel, with the probes that an Inquiry needs. It is compiled when first asked for.
  const std::shared_ptr<const Program>& Probed(const KernelSpec& spec) const;
  std::function<std::shared_ptr<const Program>(const KernelSpec&)> compile_probed;
  mutable std::once_flag probed_once;
  mutable std::shared_ptr<const Program> probed;
};

// A block that only takes time.
Work Overhead(Cycles cycles, const Site* site);

}  // namespace pallas_sim
