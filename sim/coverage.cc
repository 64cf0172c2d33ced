#include "sim/coverage.h"

namespace pallas_sim {

void AddCoverage(const Coverage& more, Coverage& sum) {
  for (const auto& [point, count] : more) sum[point] += count;
}

std::string_view WordsFor(CoreKind kind) {
  if (kind == CoreKind::kTensorCore) return "tensor core";
  return kind == CoreKind::kScalarSubcore ? "scalar subcore" : "vector subcore";
}

}  // namespace pallas_sim
