#include "checks/schedule_results.h"

#include <array>
#include <nlohmann/json.hpp>

#include "absl/strings/str_cat.h"

namespace pallas_sim {

std::string_view NameOf(Witness::Outcome outcome) {
  constexpr auto kNames =
      std::to_array<std::string_view>({"not-found", "same-result", "changes-result", "hangs"});
  return kNames.at(static_cast<size_t>(outcome));
}

std::string Witness::InWords() const {
  if (slow.empty()) return "no witness: " + effect;
  return absl::StrCat("witness: ", slow, ";\n", effect);
}

std::string Witness::ToJson() const {
  using Json = nlohmann::ordered_json;
  Json json = {
      {"outcome", NameOf(outcome)}, {"slow", slow}, {"effect", effect}, {"changes", Json::array()}};
  for (const Change& change : changes) {
    json["changes"].push_back({{"output", change.output},
                               {"device", change.device},
                               {"elements", change.elements},
                               {"of", change.of},
                               {"undefined", change.undefined},
                               {"from", change.from},
                               {"to", change.to},
                               {"largest_difference", change.largest_difference},
                               {"index", change.index},
                               {"plain", change.plain},
                               {"witnessed", change.witnessed}});
  }
  if (!page.empty()) json["page"] = page;
  return json.dump(-1, ' ', false, Json::error_handler_t::replace);
}

void Exploration::Add(const Exploration& other) {
  launches += other.launches;
  orders += other.orders;
  is_complete = is_complete && other.is_complete;
  results_differ = results_differ || other.results_differ;
  if (limit.empty()) limit = other.limit;
}

}  // namespace pallas_sim
