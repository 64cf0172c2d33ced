#pragma once

#include <optional>
#include <string>

#include "checks/boxes/box.h"
#include "checks/ordering/shared.h"
#include "dma/transfer.h"

namespace pallas_sim {

// An Accessor says who accesses memory, how, and at which line.
struct Accessor {
  const Site* site = nullptr;
  // This is the Core::index of the core that loads, stores or starts the transfer.
  int core = -1;
  AccessKind kind = AccessKind::kRead;
  std::optional<TransferKind> transfer;

  bool operator==(const Accessor&) const = default;
};

// A Moment says when an access happens in this run. That plays no part in any verdict.
struct Moment {
  // Core::steps of its core before it.
  int64_t step = 0;
  // A load or a store has the time at which its straight run of code begins.
  Cycles begin = 0;
  Cycles end = 0;
  bool uses_hbm = false;
};

// A Subject is a copy of what a report says about a buffer or a semaphore, which may have been
// freed by the time of the report.
struct Subject : Shareable<Subject> {
  // `core` must be running the kernel that the buffer or the semaphore belongs to.
  Subject(const Buffer& buffer, const Core& core)
      : name(buffer.name),
        kernel(KernelOf(core)),
        space(buffer.space),
        owner(buffer.owner),
        type(buffer.type),
        shape(buffer.shape),
        site(buffer.site) {}
  Subject(const Semaphore& semaphore, const Core& core)
      : name(semaphore.Name()), kernel(KernelOf(core)), owner(semaphore.owner) {}

  static std::string KernelOf(const Core& core) {
    return core.launch != nullptr ? core.launch->name : "";
  }

  std::string name;
  std::string kernel;
  MemorySpace space = MemorySpace::kSemaphore;
  CoreId owner;
  ElementType type = ElementType::kI32;
  Shape shape;
  // Where a buffer is allocated.
  const Site* site = nullptr;
};

// A Conflict is a pair of events that must not overlap in time. They are two accesses to the same
// bits, of which at least one writes. If `with_allocation` is set, they are the allocation of a
// buffer or a semaphore and another device's use of it.
struct Conflict {
  Shared<Subject> subject;
  bool with_allocation = false;
  Accessor earlier;
  Accessor later;
  // The box and the time are those of the later access.
  Box box;
  Cycles time = 0;
  Moment earlier_moment;
  Moment later_moment;
};

}  // namespace pallas_sim
