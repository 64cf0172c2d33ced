#include "checks/schedule_results.h"

#include <array>

namespace pallas_sim {

std::string_view NameOf(Witness::Outcome outcome) {
  constexpr auto kNames =
      std::to_array<std::string_view>({"not-found", "same-result", "changes-result", "hangs"});
  return kNames.at(static_cast<size_t>(outcome));
}

void Exploration::Add(const Exploration& other) {
  launches += other.launches;
  orders += other.orders;
  is_complete = is_complete && other.is_complete;
  results_differ = results_differ || other.results_differ;
  if (limit.empty()) limit = other.limit;
}

}  // namespace pallas_sim
