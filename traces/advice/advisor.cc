#include "traces/advice/advisor.h"

#include <algorithm>
#include <cstdlib>

#include "traces/advice/experiments.h"

namespace pallas_sim::traces {
namespace {

constexpr size_t kMostSuggestions = 3;

// Whether a better suggestion for the same buffers leaves this one without a point.
bool IsOutdone(const Suggestion& one, const Suggestion& better) {
  const auto is_shared = [&](const std::string& name) {
    return std::ranges::count(better.buffers, name) > 0;
  };
  if (one.buffers.empty() || !std::ranges::all_of(one.buffers, is_shared)) return false;
  return 2 * one.gain < better.gain || one.extra_vmem_bytes >= better.extra_vmem_bytes;
}

std::vector<Suggestion> Best(std::vector<Suggestion> found) {
  std::ranges::stable_sort(found, std::greater(), &Suggestion::gain);
  std::vector<Suggestion> best;
  for (Suggestion& one : found) {
    const auto outdoes = [&](const Suggestion& better) { return IsOutdone(one, better); };
    if (best.size() < kMostSuggestions && std::ranges::none_of(best, outdoes)) {
      best.push_back(std::move(one));
    }
  }
  return best;
}

}  // namespace

std::shared_ptr<const Advice> Advisor::Advise(advice::TapeWriter& writer,
                                              const LaunchSummary& launch) {
  std::vector<LaunchSummary>& alike = known_[launch.analysis->cycles];
  const auto same = std::ranges::find_if(alike, [&](const LaunchSummary& earlier) {
    return *earlier.analysis == *launch.analysis &&
           earlier.peak_vmem_bytes == launch.peak_vmem_bytes;
  });
  if (same != alike.end()) return same->advice;
  return alike.emplace_back(launch).advice =
             std::make_shared<const Advice>(Experiment(writer, launch));
}

Advice Advisor::Experiment(advice::TapeWriter& writer, const LaunchSummary& launch) const {
  Advice result = {.cycles = launch.analysis->cycles, .limit = writer.refusal()};
  if (!result.limit.empty()) return result;
  advice::Bench bench(
      {writer.Finish(), chip_, topology_, launch.analysis->site, launch.peak_vmem_bytes}, effort_);
  // A replay that is wrong about the launch as it is cannot be trusted with a change.
  if (!bench.baseline().has_value() ||
      std::abs(bench.baseline()->cycles - result.cycles) > bench.least_gain()) {
    result.limit = "its time depends on other launches, or on the delays of --seed";
    return result;
  }
  std::vector<Suggestion> found;
  advice::TryMovingCopies(bench, found);
  advice::TryLargerBlocks(bench, found);
  advice::TryChangingCode(bench, found);
  result.suggestions = Best(std::move(found));
  result.experiments = bench.experiments();
  if (bench.is_exhausted()) result.limit = "a plain run stops there; --advise tries the rest";
  return result;
}

}  // namespace pallas_sim::traces
