#include <algorithm>
#include <vector>

#include "absl/strings/str_cat.h"
#include "runtime/schedules/slowdown.h"
#include "sim/scheduler.h"

namespace pallas_sim::schedules {
namespace {

// Between two steps a core meets no other, so to stop it after one is to stop it before each access
// up to the next.
class SlowCore final : public RaceSlowdown {
 public:
  explicit SlowCore(const Brake& brake) : RaceSlowdown(brake) {}

  void AfterStep(Core& core) override {
    if (core.id != brake_.late.core) return;
    meanwhile_.clear();
    if (brake_.reach == Brake::Reach::kOnce && core.steps != brake_.late.moment.step) return;
    const Cycles since = core.now;
    held_ = &core;
    Scheduler::Sleep(core);
    held_ = nullptr;
    delay_ = core.now - since;
  }

  bool Release(std::span<const Stall> /*stalls*/, Cycles now) override {
    if (held_ != nullptr) Scheduler::WakeAt(*held_, now + 1);
    return held_ != nullptr;
  }

  bool keeps_anything() const override { return held_ != nullptr; }

  void OnAccess(const Core& core, const Access& access) override {
    RaceSlowdown::OnAccess(core, access);
    if (has_raced || core.id != brake_.late.core || !IsLike(brake_.late, access)) return;
    has_raced = std::ranges::any_of(meanwhile_, [&](const auto& other) {
      return other.first == access.buffer && Touches(access, other.second);
    });
  }

  std::string Describe(double clock_hz) const override {
    const std::string core = ToString(brake_.late.core);
    if (brake_.reach != Brake::Reach::kOnce) {
      return absl::StrCat(core, " falls as far behind as the other cores let it");
    }
    return absl::StrCat(core, " gets to ", LineOf(brake_.late.site), " ",
                        TimeInWords(delay_, clock_hz), " late");
  }

 private:
  static constexpr size_t kMostBoxes = 1 << 14;

  void OnOther(const Core& core, const Access& access, Cycles end) override {
    if (held_ == nullptr || has_raced || meanwhile_.size() >= kMostBoxes) return;
    const bool is_once = brake_.reach == Brake::Reach::kOnce;
    if (is_once && (core.id != brake_.other.core || !Touches(access, brake_.other.box))) return;
    ForEachBox(access, [&](const Box& box) { meanwhile_.emplace_back(access.buffer, box); });
    if (is_once) Scheduler::WakeAt(*held_, end + 1);
  }

  Core* held_ = nullptr;
  Cycles delay_ = 0;
  // The other accesses since the core was last stopped.
  std::vector<std::pair<const Buffer*, Box>> meanwhile_;
};

}  // namespace

std::unique_ptr<Slowdown> MakeSlowCore(const Brake& brake) {
  return std::make_unique<SlowCore>(brake);
}

}  // namespace pallas_sim::schedules
