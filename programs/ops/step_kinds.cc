#include "programs/ops/step_kinds.h"

namespace pallas_sim {

std::optional<CoveragePoint::Kind> StepKindOf(const ir::Op& op) {
  using enum CoveragePoint::Kind;
  if (op.Has(Trait::kEnqueueDma | Trait::kEnqueueIndirectDma)) return kStart;
  if (op.name == "tpu.sem_signal") return kSignal;
  for (const char* name :
       {"tpu.wait_dma", "tpu.wait_indirect_dma", "tpu.sem_wait", "tpu.barrier"}) {
    if (op.name == name) return kWait;
  }
  return std::nullopt;
}

}  // namespace pallas_sim
