#pragma once

#include <cstdint>
#include <memory>
#include <string>

#include "absl/container/inlined_vector.h"
#include "semaphores/semaphore.h"

namespace pallas_sim {

// The lines that have fed one semaphore or taken from it.
struct SemaphoreUses : Note {
  static constexpr NoteSlot kSlot = NoteSlot::kLiveness;

  enum class Way : uint8_t { kSignal, kTransfer, kWait };
  struct Use {
    const Site* site = nullptr;
    // The first core to do so.
    const Core* core = nullptr;
    int64_t total = 0;
    Way way = Way::kSignal;
  };

  void Add(const Core& core, Way way, const Site* site, int64_t amount);

  // In the order in which they first came.
  absl::InlinedVector<Use, 2> uses;
  // The first few dozen cores to feed it.
  absl::InlinedVector<const Core*, 2> feeders;
  std::shared_ptr<const Launch> last_fed_in;
  // Once it is freed: its kernel, and whether that checks its semaphores.
  const Site* freed_by = nullptr;
  bool must_stay_zero = false;
};

// The author's variable between backquotes, or what a nameless semaphore stands for.
std::string NameInText(const Semaphore& semaphore);

// "4096 bytes" or "3", as the semaphore counts.
std::string AmountText(const Semaphore& semaphore, int64_t amount);

}  // namespace pallas_sim
