#pragma once

#include <algorithm>
#include <vector>

namespace pallas_sim {

// Sorts the races among the places that races have. `slack_of` gives nothing for other findings,
// which stay where they are.
template <typename T, typename SlackOf>
void PutLeastSlackFirst(std::vector<T>& findings, SlackOf slack_of) {
  std::vector<T*> places;
  std::vector<T> races;
  for (T& finding : findings) {
    if (!slack_of(finding).has_value()) continue;
    places.push_back(&finding);
    races.push_back(std::move(finding));
  }
  std::ranges::stable_sort(races, {}, [&](const T& race) { return *slack_of(race); });
  for (size_t i = 0; i < races.size(); ++i) *places[i] = std::move(races[i]);
}

}  // namespace pallas_sim
