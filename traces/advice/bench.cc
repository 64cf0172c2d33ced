#include "traces/advice/bench.h"

#include <algorithm>
#include <cmath>
#include <tuple>

#include "absl/strings/str_cat.h"
#include "traces/words.h"

namespace pallas_sim::traces::advice {

Bench::Bench(const Subject& subject, const Effort& effort)
    : subject_(subject),
      unchanged_(subject.tape),
      baseline_(Replay(subject.tape, unchanged_, subject.chip, subject.topology)),
      actions_left_(effort.replayed_actions) {}

Cycles Bench::least_gain() const {
  return std::max<Cycles>(1, std::llround(kLeastGain * static_cast<double>(baseline_->cycles)));
}

Bench::Result Bench::Try(const Plan& plan) {
  if (plan == unchanged_) return {};
  is_exhausted_ = actions_left_ < tape().actions;
  if (is_exhausted_) return {};
  actions_left_ -= tape().actions;
  ++experiments_;
  std::optional<Outcome> outcome = Replay(tape(), plan, subject_.chip, subject_.topology);
  if (!outcome.has_value()) return {};
  Result result = {baseline_->cycles - outcome->cycles};
  // The line breaks a tie, since the table's order differs from run to run.
  std::tuple<Cycles, std::string> most = {0, ""};
  for (const auto& [site, cycles] : baseline_->stalls) {
    const std::tuple relief(cycles - outcome->stalls[site], Place(site));
    if (std::get<0>(relief) <= 0 || relief <= most) continue;
    most = relief;
    result.relieved = site;
  }
  return result;
}

bool Bench::Fits(CoreKind core, int64_t extra_bytes) const {
  const Chip& chip = subject_.chip;
  const int64_t capacity =
      core == CoreKind::kTensorCore ? chip.tensor_core.vmem_bytes : chip.sparse_core.vmem_bytes;
  return extra_bytes == 0 || subject_.peak_vmem_bytes + extra_bytes <= capacity;
}

std::string Bench::CostInWords(CoreKind core, int64_t extra_bytes) const {
  if (extra_bytes == 0) return "";
  const int64_t limit = subject_.chip.tensor_core.default_vmem_limit_bytes;
  const int64_t total = subject_.peak_vmem_bytes + extra_bytes;
  const bool passes_limit = core == CoreKind::kTensorCore && limit > 0 && total > limit;
  return absl::StrCat(" (", ByteSize(extra_bytes), " more VMEM",
                      passes_limit ? ", so vmem_limit_bytes must allow " + ByteSize(total) : "",
                      ")");
}

std::string ListOfBuffers(const std::vector<std::string>& names) {
  std::string text;
  for (size_t i = 0; i < names.size(); ++i) {
    if (i > 0) text += i + 1 == names.size() ? " and " : ", ";
    absl::StrAppend(&text, "`", Printable(names[i]), "`");
  }
  return text;
}

}  // namespace pallas_sim::traces::advice
