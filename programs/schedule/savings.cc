#include "programs/schedule/savings.h"

#include <algorithm>
#include <array>
#include <optional>
#include <vector>

#include "programs/ops/typed_ops.h"

namespace pallas_sim::schedule {
namespace {

// Scheduling longer code again would make a kernel's compilation noticeably slower.
constexpr size_t kMostSteps = 4096;
constexpr size_t kMostLinesWithRelayouts = 2;
// Code that keeps one unit this busy has no latency left to hide.
constexpr double kFull = 0.95;

// Those with the most come first.
std::vector<const Site*> LinesWithRelayouts(std::span<const int> steps,
                                            const layout::RegisterCode& code) {
  std::vector<std::pair<const Site*, double>> counts;
  for (const int index : steps) {
    const layout::Step& step = code.steps[index];
    if (!step.is_relayout || step.count == 0 || step.op->site == nullptr) continue;
    const auto line = std::ranges::find_if(
        counts, [&](const auto& count) { return IsSameLine(count.first, step.op->site); });
    (line != counts.end() ? *line : counts.emplace_back(step.op->site, 0)).second += step.count;
  }
  std::ranges::stable_sort(counts, std::greater(), [](const auto& count) { return count.second; });
  std::vector<const Site*> lines;
  for (const auto& [site, count] : counts) {
    if (lines.size() < kMostLinesWithRelayouts) lines.push_back(site);
  }
  return lines;
}

bool MayGoRound(const ir::Op& op, int64_t times) {
  const ForOp loop(op);
  const std::optional<int64_t> lower = ir::ConstantInteger(loop.lower);
  const std::optional<int64_t> upper = ir::ConstantInteger(loop.upper);
  const std::optional<int64_t> step = ir::ConstantInteger(loop.step);
  return !lower || !upper || !step || *upper - *lower >= times * *step;
}

}  // namespace

void NoteSavings(const StraightCode& code, std::span<const int> steps,
                 const FunctionFacts& function, Rounds rounds, int most_rounds,
                 CyclesPerRound schedule) {
  double cycles = 0;
  std::array<double, kUnitCount> busy = {};
  for (const Piece& piece : code.pieces) {
    cycles += static_cast<double>(piece.work->cycles);
    std::ranges::transform(busy, piece.work->busy, busy.begin(), std::plus());
  }
  if (cycles == 0 || steps.size() > kMostSteps) return;
  // Each piece saves its share, since the pieces can run at different times.
  const auto note = [&](const Site* site, const FunctionFacts& facts, Rounds changed, auto field) {
    const double share = 1 - std::max(schedule(facts, changed), 1.0) / cycles;
    for (const Piece& piece : code.pieces) {
      std::vector<Work::Line>& lines = piece.work->lines;
      if (share <= 0 || piece.work->cycles == 0) continue;
      auto line = std::ranges::find(lines, site, &Work::Line::site);
      field((line != lines.end() ? *line : lines.emplace_back(site)).savings) =
          static_cast<float>(share * static_cast<double>(piece.work->cycles));
    }
  };

  for (const Site* site : LinesWithRelayouts(steps, function.code)) {
    FunctionFacts facts = function;
    facts.line_without_relayouts = site;
    note(site, facts, rounds, [](Savings& savings) -> float& { return savings.no_relayouts; });
  }
  if (std::ranges::max(busy) >= kFull * cycles) return;
  if (code.loop == nullptr) {
    const Work& longest =
        *std::ranges::max(code.pieces, {}, [](const Piece& one) { return one.work->cycles; }).work;
    return note(longest.lines.front().site, function, {2, /*are_independent=*/true},
                [](Savings& savings) -> float& { return savings.doubled; });
  }
  for (size_t i = 0; i < kUnrollFactors.size(); ++i) {
    const int factor = kUnrollFactors[i];
    if (factor <= rounds.count || factor > most_rounds || !MayGoRound(*code.loop, factor)) continue;
    note(code.loop->site, function, {factor, rounds.are_independent},
         [i](Savings& savings) -> float& { return savings.unrolled[i]; });
  }
}

}  // namespace pallas_sim::schedule
