#include "programs/program.h"

#include <algorithm>

namespace pallas_sim {

const CoreProgram* Program::ProgramFor(CoreKind kind) const {
  const auto found = std::ranges::find(core_programs, kind, &CoreProgram::kind);
  return found != core_programs.end() ? &*found : nullptr;
}

const std::shared_ptr<const Program>& Program::Probed(const KernelSpec& spec) const {
  std::call_once(probed_once, [&] { probed = compile_probed(spec); });
  return probed;
}

bool Program::UsesLastingSemaphores() const {
  return std::ranges::any_of(allocations, [](const AllocationSpec& allocation) {
    return allocation.is_barrier || (allocation.is_semaphore() && allocation.is_external());
  });
}

bool Program::MayLeaveOrderOpen() const {
  return std::ranges::any_of(allocations, [&](const AllocationSpec& allocation) {
    const bool is_shared = allocation.sharing != Sharing::kCore ||
                           (allocation.reached_by_others && core_programs.size() > 1);
    return allocation.is_polled || (allocation.is_semaphore() && is_shared);
  });
}

Work Overhead(Cycles cycles, const Site* site) {
  return {.cycles = cycles, .lines = {{site, cycles}}};
}

}  // namespace pallas_sim
