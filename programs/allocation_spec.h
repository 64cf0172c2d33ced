#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "memory/buffer.h"
#include "semaphores/semaphore.h"

namespace pallas_sim {

// Who has an instance of an allocation.
enum class Sharing : uint8_t { kDevice, kSparseCore, kCore };

// Which copies of an `emit_pipeline` a semaphore serves.
enum class PipelineRole : uint8_t { kNone, kReceives, kSends };

// An array of memory or of semaphores that a kernel has: an argument, a window's blocks, or an
// allocation in its body. Each launch makes its instances.
struct AllocationSpec {
  bool is_semaphore() const { return IsSemaphore(type); }
  // XLA owns its bytes, or for semaphores their handle.
  bool is_external() const { return operand >= 0 || result >= 0; }

  std::string name;
  const Site* site = nullptr;
  MemorySpace space = MemorySpace::kHbm;
  ElementType type = ElementType::kI32;
  // The array behind a window takes its shape from the launch, and leaves this empty.
  Shape shape;
  bool shape_from_launch = false;
  Tile tile;

  Sharing sharing = Sharing::kCore;
  CoreKind owner = CoreKind::kTensorCore;
  // 2 for a double-buffered window.
  int copies = 1;
  // Its place among the launch's arrays, or -1. An aliased array has both.
  int operand = -1;
  int result = -1;
  // See Buffer::is_kept_on_chip.
  bool is_kept_on_chip = false;
  bool scoped = false;
  bool is_barrier = false;
  PipelineRole pipeline_role = PipelineRole::kNone;
  // For a member of a union: the allocations of its other groups.
  std::vector<int> overlapping_members;

  // What the kernel's ops can do to it.
  bool written = false;
  // By more than transfers.
  bool stored_to = false;
  bool reached_by_others = false;
  // By `semaphore_read` or `fetch_and_add`.
  bool is_polled = false;
  BufferUsage usage;
  std::vector<const Site*> feeders;
  // False where a timing-only run can do without.
  bool needs_values = true;

  std::shared_ptr<const Semaphore::Array> semaphore_array;
};

}  // namespace pallas_sim
