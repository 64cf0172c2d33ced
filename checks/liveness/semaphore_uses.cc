#include "checks/liveness/semaphore_uses.h"

#include <algorithm>

#include "checks/text/wording.h"

namespace pallas_sim {

void SemaphoreUses::Add(const Core& core, Way way, const Site* site, int64_t amount) {
  constexpr size_t kMostFeeders = 40;
  auto* use = std::ranges::find_if(
      uses, [&](const Use& known) { return known.site == site && known.way == way; });
  if (use == uses.end()) use = &uses.emplace_back(Use{site, &core, 0, way});
  use->total += amount;
  if (way != Way::kWait && feeders.size() < kMostFeeders &&
      std::ranges::find(feeders, &core) == feeders.end()) {
    feeders.push_back(&core);
  }
}

std::string NameInText(const Semaphore& semaphore) {
  return semaphore.kind >= SemaphoreKind::kBarrier ? semaphore.Name() : Quoted(semaphore.Name());
}

std::string AmountText(const Semaphore& semaphore, int64_t amount) {
  const bool counts_bytes = semaphore.kind == SemaphoreKind::kDma ||
                            semaphore.kind == SemaphoreKind::kPipeline ||
                            semaphore.kind == SemaphoreKind::kStream;
  return counts_bytes ? Counted(amount, "byte") : std::to_string(amount);
}

}  // namespace pallas_sim
