#include <gmock/gmock.h>

#include <filesystem>
#include <nlohmann/json.hpp>

#include "absl/strings/str_cat.h"
#include "programs/limits.h"
#include "runtime/kernel_text.h"

namespace pallas_sim {
namespace {

using testing::AllOf;
using testing::HasSubstr;
using testing::StartsWith;

// One line for each finding: "kind: message".
std::string FindingsOf(const Capture& capture) {
  const std::unique_ptr<Session> session = Session::Create(capture.options).value();
  EXPECT_EQ(capture.Replay(*session), absl::OkStatus());
  std::string text;
  session->Inspect([&](FindingLog& log, const Recorder& /*recorder*/) {
    for (const auto& finding : nlohmann::json::parse(log.ToJson())) {
      text +=
          finding["kind"].get<std::string>() + ": " + finding["message"].get<std::string>() + "\n";
    }
  });
  return text;
}

std::string FindingsOf(const std::string& ir) { return FindingsOf(LaunchOf(ir).value()); }

std::string Repeated(const std::string& text, int times) {
  std::string all;
  for (int i = 0; i < times; ++i) all += text;
  return all;
}

// A kernel with one word of SMEM, %out, as its result.
std::string KernelWith(const std::string& body) {
  return R"("builtin.module"() ({ "func.func"() <{sym_name = "main"}> ({
    ^bb0(%out: memref<1xi32, #tpu.memory_space<smem>>):
    %zero = "arith.constant"() <{value = 0 : i32}> : () -> i32
    %one = "arith.constant"() <{value = 1 : i32}> : () -> i32
    )" + body +
         R"(
    "func.return"() : () -> ()
    }) {dimension_semantics = [], scalar_prefetch = 0 : i64, scratch_operands = 0 : i64,
        tpu.core_type = #tpu.core_type<tc>} : () -> () }) : () -> ())";
}

std::string NestedLoops(int depth, const std::string& innermost) {
  std::string text;
  for (int level = 0; level < depth; ++level) {
    absl::StrAppend(&text, "\"scf.for\"(%zero, %one, %one) ({ ^bb0(%i", level, ": i32):\n");
  }
  return KernelWith(text + innermost +
                    Repeated("\"scf.yield\"() : () -> () }) : () -> ()\n", depth));
}

const std::filesystem::path kFolder = std::filesystem::path(__FILE__).parent_path() / "kernels";

std::vector<std::string> KernelNames() {
  std::vector<std::string> names;
  for (const auto& file : std::filesystem::directory_iterator(kFolder)) {
    names.push_back(file.path().stem());
  }
  std::ranges::sort(names);
  return names;
}

// Three are real kernels, and the fuzzers found the others. Each line "// expect kind: words" is
// the start of a finding.
class KernelFile : public testing::TestWithParam<std::string> {};

TEST_P(KernelFile, GivesTheFindingsThatItExpects) {
  const std::string text = SourceFiles().Text(kFolder / (GetParam() + ".mlir")).value();
  std::istringstream lines(text);
  std::istringstream findings(FindingsOf(text));
  const std::string mark = "// expect ";
  std::string finding;
  for (std::string line; std::getline(lines, line);) {
    if (!line.starts_with(mark)) continue;
    ASSERT_TRUE(std::getline(findings, finding)) << line;
    EXPECT_THAT(finding, StartsWith(line.substr(mark.size())));
  }
  EXPECT_FALSE(std::getline(findings, finding)) << finding;
}

INSTANTIATE_TEST_SUITE_P(All, KernelFile, testing::ValuesIn(KernelNames()),
                         [](const auto& info) { return info.param; });

TEST(Limits, AFaultInTheDeepestLoopThatIsAllowedFitsAFibersStack) {
  const std::string store = R"("memref.store"(%zero, %out, %one) : () -> ())";
  EXPECT_THAT(FindingsOf(NestedLoops(limits::kNesting - 5, store)), StartsWith("out-of-bounds"));
}

TEST(Limits, DeeperNestingOfAnyKindIsRefused) {
  const auto refused = AllOf(StartsWith("not-simulated"), HasSubstr("more than 200 levels"));
  constexpr int kDeep = 100'000;
  EXPECT_THAT(FindingsOf(NestedLoops(limits::kNesting, "")), refused);
  EXPECT_THAT(FindingsOf(KernelWith("\"a\"() {b = " + Repeated("[", kDeep))), refused);
  EXPECT_THAT(FindingsOf(KernelWith("\"a\"() {b = dense<" + Repeated("[", kDeep))), refused);
  EXPECT_THAT(FindingsOf(KernelWith("\"a\"() : " + Repeated("(", kDeep))), refused);
  EXPECT_THAT(FindingsOf(KernelWith("\"a\"() : () -> () loc(" + Repeated("callsite(", kDeep))),
              refused);
}

TEST(Limits, ALongChainOfOpsNeedsNoRecursion) {
  constexpr int kOps = 20'000;
  std::string body = "%v0 = \"memref.load\"(%out, %zero) : () -> i32\n";
  for (int i = 0; i < kOps; ++i) {
    absl::StrAppend(&body, "%v", i + 1, " = \"arith.muli\"(%v", i, ", %one) : () -> i32\n");
  }
  absl::StrAppend(&body, "\"memref.store\"(%zero, %out, %v", kOps, ") : () -> ()");
  EXPECT_THAT(FindingsOf("// {\"timing_only\": true}\n" + KernelWith(body)),
              StartsWith("uninitialized-read"));
}

std::string Allocating(const std::string& type) {
  return KernelWith("%a = \"memref.alloca\"() : () -> " + type +
                    R"( "memref.store"(%zero, %out, %zero) : () -> ())");
}

TEST(Limits, ARefOfTooManyDimensionsOrElementsIsRefusedWithTheLimit) {
  EXPECT_EQ(FindingsOf(Allocating("memref<" + Repeated("1x", limits::kRank) + "f32>")), "");
  EXPECT_THAT(FindingsOf(Allocating("memref<" + Repeated("1x", limits::kRank + 1) + "f32>")),
              AllOf(StartsWith("not-simulated"), HasSubstr("more than 16 dimensions")));
  EXPECT_THAT(FindingsOf(Allocating("memref<4294967296x4294967296xf32>")),
              AllOf(StartsWith("not-simulated"), HasSubstr("more than 2^40 elements")));
}

TEST(Limits, AnArrayThatTheHostCannotHoldIsRefused) {
  Capture capture = LaunchOf(KernelWith("")).value();
  std::get<Capture::Launch>(capture.steps.back()).results[0].shape = {limits::kArrayElements};
  const std::unique_ptr<Session> session = Session::Create(capture.options).value();
  EXPECT_THAT(std::string(capture.Replay(*session).message()), HasSubstr("too little memory"));
}

}  // namespace
}  // namespace pallas_sim
