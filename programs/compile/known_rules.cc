#include "programs/compile/known_rules.h"

#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_replace.h"
#include "host/text.h"

namespace pallas_sim {

Finding KnownRule::Warning(const Site* site, std::initializer_list<absl::AlphaNum> details) const {
  std::vector<std::pair<std::string, absl::string_view>> fillings;
  for (const absl::AlphaNum& detail : details) {
    fillings.emplace_back(absl::StrCat("$", fillings.size()), detail.Piece());
  }
  const auto filled = [&](std::string_view words) {
    return absl::StrReplaceAll(ToAbsl(words), fillings);
  };
  return {.kind = FindingKind::kInvalidKernel,
          .severity = Severity::kWarning,
          .message = filled(message),
          .labels = {{.site = site, .text = filled(label)}},
          .notes = {"it runs here, but the TPU's compiler is likely to refuse it",
                    absl::StrCat("the rule is known for ", ToAbsl(known_for), ", from ",
                                 ToAbsl(source))},
          .help = filled(rewrite)};
}

}  // namespace pallas_sim
