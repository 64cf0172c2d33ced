#include "traces/advice/advice_text.h"

#include "absl/strings/str_cat.h"
#include "host/text.h"
#include "traces/advice/advice.h"
#include "traces/words.h"

namespace pallas_sim::traces {
namespace {

using absl::StrCat;

std::string InWords(const Suggestion& suggestion, const Advice& advice, const Chip& chip) {
  const double share = static_cast<double>(suggestion.gain) / static_cast<double>(advice.cycles);
  return StrCat(Percent(share), " less (", Duration(chip.Seconds(advice.cycles - suggestion.gain)),
                "): ", suggestion.what);
}

bool WasReplayed(const Advice* advice) {
  return advice != nullptr && (advice->experiments > 0 || advice->limit.empty());
}

}  // namespace

std::string ExperimentsInWords(const LaunchSummary& launch) {
  const Advice* advice = launch.advice.get();
  if (advice == nullptr) return "none: a plain run tries a kernel's first launches; --advise, all";
  if (!WasReplayed(advice)) return "none: " + advice->limit;
  const bool is_own = advice->cycles == launch.analysis->cycles;
  const std::string subject =
      is_own ? "this launch"
             : StrCat("an earlier launch of ", WithCommas(advice->cycles), " cycles");
  const std::string text =
      advice->experiments == 0
          ? StrCat("none of the changes that it knows applies to ", subject)
          : StrCat(advice->experiments, advice->experiments == 1 ? " replay of " : " replays of ",
                   subject, ", with one change", advice->experiments == 1 ? "" : " each");
  if (!advice->limit.empty()) return StrCat(text, "; ", advice->limit);
  return is_own ? text : text + "; --advise tries every launch";
}

std::vector<std::string> AdviceInWords(const LaunchSummary& launch, const Chip& chip,
                                       std::string_view rule_of_thumb) {
  const Advice* advice = launch.advice.get();
  if (!WasReplayed(advice)) return {StrCat("untried: ", ToAbsl(rule_of_thumb))};
  if (advice->suggestions.empty()) {
    return {StrCat("nothing is left that gains ", Percent(kLeastGain),
                   " in a replay; untried: ", ToAbsl(rule_of_thumb))};
  }
  std::vector<std::string> lines;
  lines.reserve(advice->suggestions.size());
  for (const Suggestion& one : advice->suggestions) lines.push_back(InWords(one, *advice, chip));
  return lines;
}

Json AdviceJson(const LaunchSummary& launch, const Chip& chip) {
  Json entries = Json::array();
  if (launch.advice == nullptr) return entries;
  for (const Suggestion& one : launch.advice->suggestions) {
    const Site site = one.site != nullptr ? *one.site : Site();
    entries.push_back({{"change", one.change},
                       {"file", site.file},
                       {"line", site.line},
                       {"buffers", one.buffers},
                       {"amount", one.amount},
                       {"extra_vmem_bytes", one.extra_vmem_bytes},
                       {"gain_cycles", one.gain},
                       {"cycles", launch.advice->cycles - one.gain},
                       {"text", InWords(one, *launch.advice, chip)}});
  }
  return entries;
}

}  // namespace pallas_sim::traces
