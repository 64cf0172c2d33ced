#include "programs/ops/families.h"

#include <algorithm>
#include <unordered_map>

#include "programs/ops/compute/compute_ops.h"

namespace pallas_sim {
namespace {

using OpTable = std::unordered_map<std::string_view, OpDefinition>;

const OpTable& AllOps() {
  // Never destroyed: XLA's threads may still launch while the process exits.
  static const OpTable* const table = [] {
    auto* all = new OpTable();
    const std::vector<OpDefinition> compute = ComputeOps();
    for (const std::span<const OpDefinition> family :
         {ControlOps(), ViewOps(), LoadStoreOps(), SemaphoreOps(), CopyOps(), DebugOps(),
          std::span<const OpDefinition>(compute)}) {
      for (const OpDefinition& definition : family) all->emplace(definition.name, definition);
    }
    return all;
  }();
  return *table;
}

}  // namespace

const OpDefinition* FindOp(std::string_view name) {
  const auto found = AllOps().find(name);
  return found != AllOps().end() ? &found->second : nullptr;
}

std::vector<std::string_view> SimulatedOpNames() {
  std::vector<std::string_view> names;
  for (const auto& [name, definition] : AllOps()) names.push_back(name);
  std::ranges::sort(names);
  return names;
}

}  // namespace pallas_sim
