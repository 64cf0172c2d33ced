#include "runtime/schedules/explorer.h"

#include <algorithm>
#include <set>

#include "absl/strings/str_cat.h"
#include "checks/finding_log.h"
#include "checks/text/wording.h"
#include "runtime/schedules/order_search.h"

namespace pallas_sim::schedules {
namespace {

using absl::StrCat;

// A kernel's first launch gets runs for about a second, and each later one half as many as the one
// before, down to a 32nd.
int64_t QuickOrders(int64_t cost, int64_t repeat) {
  constexpr int64_t kNanoseconds = 1'000'000'000;
  constexpr int64_t kLeast = 2;
  constexpr int64_t kMost = 2000;
  return std::clamp((kNanoseconds >> std::min<int64_t>(repeat, 5)) / std::max<int64_t>(cost, 1),
                    kLeast, kMost);
}

class Explorer {
 public:
  Explorer(const Repeater& repeater, absl::FunctionRef<bool(const Finding&)> report)
      : repeater_(repeater),
        options_(repeater.machine().options()),
        first_(*repeater.launches().front()),
        report_(report),
        most_(options_.orders.value_or(QuickOrders(repeater.plain().cost, first_.info().repeat))) {
    for (const Finding& finding : repeater.plain().findings) known_.insert(KeyOf(finding));
  }

  Exploration Run() && {
    // Adds whose results nothing uses cannot change what any core does. Their order can only hide a
    // race, which then shows in the run that has one of its two cores slow.
    const bool is_complete =
        repeater_.open()->HaveOnlyUnusedAdds() ? TryEachCoreSlow(most_) : TryAllOrders();
    result_.is_complete = is_complete && !has_stopped_ && result_.limit.empty();
    if (has_stopped_) {
      result_.limit.clear();
    } else if (!is_complete && result_.limit.empty()) {
      result_.limit = "it has more; `--orders N` tries more";
    }
    return std::move(result_);
  }

 private:
  bool MayGoOn() const { return !has_stopped_ && !repeater_.machine().interrupted(); }

  bool TryAllOrders() {
    OrderSearch search({repeater_.open()}, {most_, options_.share, options_.shares});
    const auto go_on_until = [&](int64_t runs) {
      while (MayGoOn() && result_.orders < runs) {
        const std::optional<OrderPlan> plan = search.Next();
        if (!plan.has_value()) return;
        Steering steering(*plan);
        Try(steering, plan->departure);
        search.Learn(steering.chooser());
        if (steering.has_stopped_a_spinner()) result_.limit = "a loop in it polls memory";
      }
    };
    // The search's first orders are all close to the plain one. If it is going to be cut short,
    // some of its runs are better spent on the extremes.
    go_on_until(most_ - most_ / 4);
    if (!search.is_complete()) TryEachCoreSlow(most_);
    go_on_until(most_);
    return search.is_complete();
  }

  // Returns whether each core has had its run.
  bool TryEachCoreSlow(int64_t most) {
    int number = 0;
    for (const DeviceLaunch* launch : repeater_.launches()) {
      for (const CoreExecution& execution : launch->executions()) {
        if (number++ % options_.shares != options_.share) continue;
        if (!MayGoOn() || result_.orders >= most) return false;
        const CoreId& core = execution.core().id;
        Steering steering({}, MakeSlowCore({Brake::Reach::kAlways, "", {.core = core}}));
        Try(steering, ToString(core) + " is slow");
        // That run took a path with orders of its own.
        if (!steering.chooser().found().HaveOnlyUnusedAdds() &&
            repeater_.open()->HaveOnlyUnusedAdds()) {
          result_.limit = "some of its polls show only in other orders";
        }
      }
    }
    return true;
  }

  void Try(Steering& steering, const std::string& departure) {
    ++result_.orders;
    const Ending ending = repeater_.Run(steering, {.all_checks = true});
    if (ending.kind == Ending::Kind::kUnknown) {
      result_.limit = repeater_.machine().interrupted()
                          ? "the run was interrupted"
                          : "one of them cannot be followed to its end";
      return;
    }
    const std::string order = departure.empty() ? "" : StrCat(":\n", departure);
    for (Finding finding : ending.findings) {
      const bool matters =
          finding.severity == Severity::kError || finding.kind == FindingKind::kRace;
      if (!matters || !known_.insert(KeyOf(finding)).second) continue;
      finding.notes.push_back("this shows only in another order than the plain run's" + order);
      if (finding.race != nullptr) finding.race = AsOfFirstRun(*finding.race, steering.chooser());
      has_stopped_ = report_(finding) || has_stopped_;
    }
    if (has_stopped_ || result_.results_differ) return;
    const std::vector<Witness::Change> changes = Changes(repeater_.plain().outputs, ending.outputs);
    result_.results_differ = !changes.empty();
    // Kernels that deal out work by `fetch_and_add` do this by design, so it takes asking.
    if (changes.empty() || !options_.orders.has_value()) return;
    const DeviceLaunch& launch =
        **std::ranges::find(repeater_.launches(), changes.front().device, &DeviceLaunch::device);
    has_stopped_ = report_(ScheduleDependent(
        launch.spec().name, launch.site(), launch.device(),
        StrCat("in another order", order, ";\n", Describe(changes, /*names_devices=*/false))));
  }

  std::shared_ptr<const RacePair> AsOfFirstRun(RacePair race, const OrderChooser& chooser) const {
    for (RacePair::Side* side : {&race.earlier, &race.later}) {
      side->moment.step += repeater_.StepsBefore(side->core).value();
    }
    const std::vector<Move> moves = chooser.moves();
    for (const OrderChooser::Choice& choice : chooser.choices()) {
      race.choices.push_back(moves[choice.move].actor);
    }
    return std::make_shared<const RacePair>(std::move(race));
  }

  const Repeater& repeater_;
  const EngineOptions& options_;
  const DeviceLaunch& first_;
  const absl::FunctionRef<bool(const Finding&)> report_;
  const int64_t most_;
  std::set<std::string> known_;
  // The first share speaks for the launch.
  Exploration result_{.launches = options_.share == 0 ? 1 : 0};
  bool has_stopped_ = false;
};

}  // namespace

Exploration Explore(const Repeater& repeater, absl::FunctionRef<bool(const Finding&)> report) {
  return Explorer(repeater, report).Run();
}

Finding ScheduleDependent(const std::string& kernel, const Site* site, int device,
                          std::string note) {
  return {.kind = FindingKind::kScheduleDependent,
          .severity = Severity::kWarning,
          .message = StrCat("the results of ", Quoted(kernel), " depend on the schedule"),
          .labels = {{site, CoreId{.device = device}}},
          .notes = {std::move(note)},
          .help = "look for a value read from a semaphore, or sums taken in order of arrival",
          .kernel = kernel,
          .device = device};
}

}  // namespace pallas_sim::schedules
