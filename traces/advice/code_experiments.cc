#include <algorithm>
#include <map>
#include <string>
#include <utility>

#include "absl/strings/str_cat.h"
#include "traces/advice/experiments.h"
#include "traces/words.h"

namespace pallas_sim::traces::advice {
namespace {

using FileAndLine = std::pair<std::string, int>;

struct EditableLine {
  const Site* site = nullptr;
  // By block of code.
  std::map<int, Savings> savings;
};

std::map<FileAndLine, EditableLine> LinesWithSavings(const Tape& tape) {
  std::map<FileAndLine, EditableLine> lines;
  for (int work = 0; work < std::ssize(tape.works); ++work) {
    for (const Work::Line& one : tape.works[work].lines) {
      if (one.site == nullptr || one.savings == Savings()) continue;
      EditableLine& line =
          lines.try_emplace({one.site->file, one.site->line}, one.site).first->second;
      Savings& savings = line.savings[work];
      savings.no_relayouts += one.savings.no_relayouts;
      std::ranges::transform(savings.unrolled, one.savings.unrolled, savings.unrolled.begin(),
                             std::plus());
    }
  }
  return lines;
}

template <typename Field>
Cycles GainOf(Bench& bench, const EditableLine& line, Field field) {
  std::vector<double> saved(bench.tape().works.size());
  for (const auto& [work, savings] : line.savings) saved[work] = field(savings);
  if (std::ranges::max(saved) == 0) return 0;
  Plan plan(bench.tape());
  // No core can gain more than all of them save.
  return plan.Shorten(bench.tape(), saved) < bench.least_gain() ? 0 : bench.Try(plan).gain;
}

}  // namespace

void TryChangingCode(Bench& bench, std::vector<Suggestion>& found) {
  for (const auto& [key, line] : LinesWithSavings(bench.tape())) {
    const std::string place = Place(line.site);
    Suggestion unroll = {.change = "unroll", .site = line.site};
    for (size_t i = 0; i < kUnrollFactors.size(); ++i) {
      const Cycles gain = GainOf(bench, line, [i](const Savings& one) { return one.unrolled[i]; });
      if (!Outweighs(gain, unroll.gain)) continue;
      unroll.gain = gain;
      unroll.amount = kUnrollFactors[i];
      unroll.what = absl::StrCat("give the loop at ", place, " unroll=", unroll.amount);
    }
    if (unroll.gain >= bench.least_gain()) found.push_back(std::move(unroll));

    const Cycles gain = GainOf(bench, line, [](const Savings& one) { return one.no_relayouts; });
    if (gain < bench.least_gain()) continue;
    found.push_back({.change = "no-relayout",
                     .site = line.site,
                     .gain = gain,
                     .what = absl::StrCat("get rid of the relayout at ", place,
                                          ": keep its values in the shape that the line needs")});
  }
}

}  // namespace pallas_sim::traces::advice
