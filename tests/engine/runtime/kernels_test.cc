#include <gmock/gmock.h>

#include <nlohmann/json.hpp>

#include "absl/strings/str_cat.h"
#include "programs/limits.h"
#include "runtime/kernel_text.h"

namespace pallas_sim {
namespace {

using testing::AllOf;
using testing::HasSubstr;
using testing::StartsWith;

// One line for each finding: "kind: message". Whatever the kernel prints interrupts it.
std::string FindingsOf(const Capture& capture) {
  std::unique_ptr<Session> session;
  SessionOptions options = capture.options;
  options.print = [&](std::string_view /*line*/) { session->Interrupt(); };
  session = Session::Create(options).value();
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

TEST(SampleKernels, RunClean) {
  for (const auto& [name, text] : SampleKernels()) {
    EXPECT_EQ(FindingsOf(text), "") << name;
  }
}

// It takes the sanitizers to see an address that is computed from the missing data.
TEST(TimingOnly, APackedVectorWithoutDataCanBeStored) {
  const std::string body = R"(
    %ref = "memref.alloca"() : () -> memref<8x128xi4, #tpu.memory_space<vmem>>
    %at = "arith.constant"() <{value = 0 : index}> : () -> index
    %wide = "tpu.iota"() <{dimensions = array<i32: 1>}> : () -> vector<8x128xi32>
    %packed = "arith.trunci"(%wide) : () -> vector<8x128xi4>
    "tpu.vector_store"(%packed, %ref, %at, %at)
        <{operandSegmentSizes = array<i32: 1, 1, 2, 0>, strides = array<i32>}> : () -> ()
    "memref.store"(%zero, %out, %zero) : () -> ())";
  EXPECT_EQ(FindingsOf("// {\"timing_only\": true}\n" + KernelWith(body)), "");
}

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

TEST(Interrupt, EndsAStraightRunOfLargeOps) {
  const std::string body = R"(
    "tpu.log"() <{formatted = false, tag = "now"}> : () -> ()
    %large = "tpu.iota"() <{dimensions = array<i32: 1>}> : () -> vector<256x256xi32>
    %turned = "tpu.transpose"(%large) <{permutation = array<i64: 1, 0>}> : () -> vector<256x256xi32>
    %index = "vector.extract"(%turned) <{static_position = array<i64: 5, 0>}> : () -> i32
    "memref.store"(%zero, %out, %index) : () -> ())";
  EXPECT_EQ(FindingsOf(KernelWith(body)), "interrupted: the run was interrupted\n");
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

TEST(Limits, IrPastTheLimitIsRefusedBeforeItIsRead) {
  Capture capture = LaunchOf(KernelWith("")).value();
  std::get<KernelSpec>(capture.steps.front()).ir.resize(limits::kIrBytes + 1, '?');
  EXPECT_THAT(FindingsOf(capture),
              AllOf(StartsWith("not-simulated"), HasSubstr("larger than 512 MiB")));
}

TEST(HostileInput, TheLargestLineAndColumnAreShown) {
  const std::string store = R"("memref.store"(%zero, %out, %one) : () -> ())";
  EXPECT_THAT(FindingsOf(KernelWith(store + R"( loc("k.py":2147483647:2147483647))")),
              StartsWith("out-of-bounds"));
}

TEST(HostileInput, ANegativeCountOfResultsIsInvalid) {
  Capture capture = LaunchOf(KernelWith("")).value();
  std::get<KernelSpec>(capture.steps.front()).result_count = INT32_MIN;
  EXPECT_THAT(FindingsOf(capture), StartsWith("invalid-kernel"));
}

TEST(Limits, AnArrayThatTheHostCannotHoldIsRefused) {
  Capture capture = LaunchOf(KernelWith("")).value();
  std::get<Capture::Launch>(capture.steps.back()).results[0].shape = {limits::kArrayElements};
  const std::unique_ptr<Session> session = Session::Create(capture.options).value();
  EXPECT_THAT(std::string(capture.Replay(*session).message()), HasSubstr("too little memory"));
}

}  // namespace
}  // namespace pallas_sim
