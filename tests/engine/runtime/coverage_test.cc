#include <gmock/gmock.h>

#include <map>

#include "memory/executed_op.h"
#include "runtime/random_kernel.h"
#include "runtime/report/coverage_text.h"
#include "runtime/report/report.h"

namespace pallas_sim {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::Pair;
using Kind = CoveragePoint::Kind;

std::map<int, int64_t> CountsByLine(const Coverage& coverage) {
  std::map<int, int64_t> counts;
  for (const auto& [point, count] : coverage) {
    if (point.kind == Kind::kLine) counts[point.line] = count;
  }
  return counts;
}

class OpCounter : public Observer {
 public:
  bool WantsOps() const override { return true; }
  void OnOp(const Core& /*core*/, const ExecutedOp& op) override { ++counts[op.site->line]; }

  std::map<int, int64_t> counts;
};

// Each of their ops has a line of its own.
TEST(Coverage, CountsWhatTheHookSeesOfRandomKernelsAndChangesNothing) {
  int unrun_lines = 0;
  for (int seed = 0; seed < 30; ++seed) {
    SCOPED_TRACE(seed);
    const TextKernel kernel = RandomKernel(seed);
    OpCounter hook;
    const TextKernel::Outcome plain = kernel.Run({.observers = {&hook}});
    const TextKernel::Outcome counted = kernel.Run({.counts_coverage = true});
    ASSERT_TRUE(plain.coverage.empty());
    ASSERT_EQ(counted.findings_json, plain.findings_json);
    ASSERT_EQ(counted.kernels_json, plain.kernels_json);
    ASSERT_TRUE(counted.results == plain.results);
    const std::map<int, int64_t> counts = CountsByLine(counted.coverage);
    hook.counts.erase(0);
    for (const auto& [line, count] : hook.counts) ASSERT_EQ(counts.at(line), count) << line;
    for (const auto& [line, count] : counts) unrun_lines += count == 0 ? 1 : 0;
  }
  EXPECT_GT(unrun_lines, 0);
}

TEST(Coverage, AnOpThatTheEngineDropsOrMergesCountsLikeItsNeighbours) {
  const TextKernel kernel = {.ir = R"("builtin.module"() ({ "func.func"() ({
      %no = "arith.constant"() {value = 0 : i1} : () -> i1 loc("k.py":1:1)
      %same = "arith.constant"() {value = 0 : i1} : () -> i1 loc("k.py":2:1)
      %unused = "tpu.iota"() {dimensions = [0]} : () -> vector<4xi32> loc("k.py":3:1)
      "scf.if"(%same) ({
        %again = "arith.constant"() {value = 0 : i1} : () -> i1 loc("k.py":5:1)
        "scf.yield"() : () -> () }, {}) : () -> () loc("k.py":4:1)
      "func.return"() : () -> () }) : () -> () }) : () -> ())"};
  EXPECT_THAT(CountsByLine(kernel.Run({.counts_coverage = true}).coverage),
              ElementsAre(Pair(1, 1), Pair(2, 1), Pair(3, 1), Pair(4, 1), Pair(5, 0)));
}

TEST(Coverage, GoesThroughASerializedReportAndAddsUp) {
  const CoveragePoint wait = {.file = "k.py",
                              .line = 3,
                              .kind = Kind::kWait,
                              .callers = {{"m.py", 9}},
                              .core = CoreKind::kVectorSubcore};
  const CoveragePoint arm = {.file = "k.py", .line = 2, .kind = Kind::kFor, .column = 4, .arm = 1};
  Report report;
  report.coverage = {{wait, 0}, {arm, 5}};
  report.Merge(Report::Deserialize(report.Serialize()).value());
  EXPECT_TRUE(report.coverage == (Coverage{{wait, 0}, {arm, 10}}));
  EXPECT_THAT(CoverageSummary(report.coverage).at(1),
              HasSubstr("the wait at k.py:3, called from m.py:9 (vector subcore)"));
}

}  // namespace
}  // namespace pallas_sim
