#include "runtime/plans/plan.h"

#include <gtest/gtest.h>

#include "absl/strings/str_cat.h"
#include "runtime/plans/walk.h"

namespace pallas_sim {
namespace {

constexpr double kHbmBytesPerCycle = 10;

std::string OpStep(int cycles, int bytes = 0, const char* more = "") {
  return absl::StrCat(R"({"name": "op", "bound": "", "file": "", "line": 0, "count": 1, )", more,
                      R"("flops": 0, "cycles": )", cycles, R"(, "hbm_bytes": )", bytes, "}");
}

absl::StatusOr<Plan> PlanOf(const std::string& steps) {
  return Plan::Parse(absl::StrCat(R"({"devices": [0], "calls": [], "notes": [], "steps": [)", steps,
                                  R"(], "peak_hbm": {"bytes": 0, "file": "", "line": 0}})"),
                     1);
}

// Each launch takes 100 cycles.
Cycles LengthOf(const std::string& steps, const std::vector<int>& kernels, double bytes = 0) {
  const Plan plan = PlanOf(steps).value();
  PlanWalk walk(plan, 0, kHbmBytesPerCycle, [](auto&&...) {});
  for (const int kernel : kernels) {
    const PlanWalk::Start start = walk.BeginLaunch(kernel, kernel == 0, true);
    walk.EndLaunch(start, start.time + 100, bytes);
  }
  walk.Finish();
  return walk.now();
}

TEST(PlanWalk, AnUncountedLoopGoesRoundOnceForEachLaunch) {
  const std::string steps =
      absl::StrCat(R"({"loop": [)", OpStep(7), R"(, {"kernel": 1}]},)", OpStep(1));
  EXPECT_EQ(LengthOf(steps, {}), 1);
  EXPECT_EQ(LengthOf(steps, {1, 1, 1}), 3 * 107 + 1);
}

TEST(PlanWalk, WorkSideBySideIsLateByWhatHbmCannotMove) {
  const std::string steps = R"({"kernel": 0, "beside": true},)" + OpStep(100, 800);
  EXPECT_EQ(LengthOf(steps, {0}, 200), 100);
  EXPECT_EQ(LengthOf(steps, {0}, 700), 150);
}

TEST(PlanWalk, AnOpWaitsForTheLaunchThatItNeeds) {
  const std::string steps = R"({"kernel": 0, "beside": true},)" + OpStep(30, 0, R"("after": [0],)");
  EXPECT_EQ(LengthOf(steps, {0}), 130);
}

TEST(Plan, OneThatIsWrongIsRefused) {
  for (const std::string& steps :
       {OpStep(-1), OpStep(1, 0, R"("after": [0],)"), std::string(R"({"loop": [], "trips": 0})")}) {
    EXPECT_FALSE(PlanOf(steps).ok()) << steps;
  }
}

}  // namespace
}  // namespace pallas_sim
