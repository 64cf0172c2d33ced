#include "runtime/schedules/other_schedules.h"

#include <algorithm>
#include <new>
#include <optional>

#include "runtime/schedules/explorer.h"
#include "runtime/schedules/witness_search.h"

namespace pallas_sim {
namespace {

using schedules::Repeater;

// Makes the repeater when it is first needed, which for most launches is never.
class LazyRepeater {
 public:
  explicit LazyRepeater(const LaunchGroup& group) : group_(group) {}

  // Returns what `use` does, or else what `fail` makes of the reason why it cannot be called.
  template <typename Use, typename Fail>
  auto With(Use use, Fail fail) try {
    if (!repeater_.has_value()) repeater_ = Repeater::Create(group_);
    return repeater_->ok() ? use(***repeater_) : fail(std::string(repeater_->status().message()));
  } catch (const std::bad_alloc&) {
    return fail("the host has no memory left to run it again");
  }

 private:
  const LaunchGroup& group_;
  std::optional<absl::StatusOr<std::unique_ptr<Repeater>>> repeater_;
};

}  // namespace

void OtherSchedules::Try(const LaunchGroup& group) const {
  const EngineOptions& options = group.machine().options();
  LazyRepeater repeater(group);
  const std::vector<DeviceLaunch*> launches = group.Launches();
  const auto open = std::ranges::find(launches, true, &DeviceLaunch::leaves_order_open);
  // A launch that fails anyway gets no other orders: its first error may well cause more.
  const auto fails = [&] { return !log_.NewErrorKinds().empty(); };
  if (options.orders != 0 && open != launches.end() && !fails()) {
    const auto report = [&](const Finding& finding) {
      events_.Report(finding);
      return fails();
    };
    log_.AddExploration(
        (*open)->spec().name,
        repeater.With(
            [&](const Repeater& made) { return schedules::Explore(made, report); },
            [](std::string reason) {
              return Exploration{
                  .launches = 1, .orders = 1, .is_complete = false, .limit = std::move(reason)};
            }));
  }
  if (!options.witness) return;
  const RecorderOptions* const page = recorder_.html_path.empty() ? nullptr : &recorder_;
  log_.FindWitnesses([&](const RacePair& race) {
    return repeater.With(
        [&](const Repeater& made) { return schedules::FindWitness(made, race, page, &carried_); },
        [](const std::string& reason) {
          return Witness{.effect = "the launch cannot be run again, since " + reason};
        });
  });
}

}  // namespace pallas_sim
