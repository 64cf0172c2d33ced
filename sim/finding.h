#pragma once

#include <cstdint>
#include <exception>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "sim/core.h"

namespace pallas_sim {

enum class FindingKind : uint8_t {
  kRace,
  kDeadlock,
  kSemaphoreNotDrained,
  kDmaInFlight,
  kOutOfBounds,
  kUninitializedRead,
  kOutputRevisited,
  kMissingBarrier,
  kMemoryExceeded,
  kCheckFailed,
  kInvalidKernel,
  // No fault of the kernel: it uses something that the simulator refuses.
  kNotSimulated,
  // No fault of the kernel: the user stopped the run. The labels say where each core stood.
  kInterrupted,
  // The results of a launch differ between two seeds.
  kScheduleDependent,
  kNumeric,
  kFalseIndependence,
};

// The name in reports, such as "semaphore-not-drained".
std::string_view NameOf(FindingKind kind);
std::optional<FindingKind> FindingKindNamed(std::string_view name);
std::span<const std::string_view> FindingKindNames();

// An error can hang, halt or corrupt on hardware. A warning also occurs in kernels that work.
enum class Severity : uint8_t { kWarning, kError };

// One place in the source, and what happened there.
struct Label {
  const Site* site = nullptr;
  std::optional<CoreId> core;
  std::string text;
};

// A core that is blocked for ever.
struct BlockedCore {
  CoreId core;
  const Site* site = nullptr;
  std::string semaphore;
  int64_t holds = 0;
  int64_t wants = 0;
  // The cores that are known to feed the semaphore.
  std::vector<CoreId> waits_for;
};

struct RacePair;  // checks/races/race_pair.h

// A finding is a value; checks/ turns it into text. `message` names no device, so that the same
// finding on many devices folds into one.
struct Finding {
  FindingKind kind = FindingKind::kInvalidKernel;
  Severity severity = Severity::kError;
  std::string message;
  // The first is the primary one.
  std::vector<Label> labels;
  std::vector<std::string> notes;
  std::string help;
  // For a deadlock.
  std::vector<BlockedCore> blocked;
  // For a race.
  std::shared_ptr<const RacePair> race;
  // Where it was seen; see SeenOn.
  std::string kernel;
  int device = 0;
  Cycles time = 0;
  std::vector<int32_t> grid_step;
  // Findings of one kind and severity that share a cause are shown as one. That is the earliest of
  // those that point at the cause itself, or else the earliest. Empty means a cause of its own.
  std::string cause;
  bool points_at_cause = false;

  // Fills in where it was seen.
  Finding& SeenOn(const Core& core);
  // Does that, and names the core in the first label.
  Finding& DoneBy(const Core& core);
};

// Thrown for a finding after which a kernel cannot go on. It ends the launch, never the process.
class Fault : public std::exception {
 public:
  explicit Fault(Finding finding) : finding_(std::move(finding)) {}
  Fault(FindingKind kind, std::string message, const Site* site, std::string help = "");

  const char* what() const noexcept override { return finding_.message.c_str(); }
  const Finding& finding() const { return finding_; }

 private:
  Finding finding_;
};

}  // namespace pallas_sim
