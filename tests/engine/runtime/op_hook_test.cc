#include <gmock/gmock.h>

#include <cstring>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "memory/executed_op.h"
#include "runtime/random_kernel.h"

namespace pallas_sim {
namespace {

using testing::Contains;
using testing::ElementsAre;
using testing::IsEmpty;

// Writes each op as "line name(operands) -> results". An undefined element is a question mark.
class OpLog : public Observer {
 public:
  explicit OpLog(bool wants_ops = true) : wants_ops_(wants_ops) {}

  bool WantsOps() const override { return wants_ops_; }
  void OnOp(const Core& /*core*/, const ExecutedOp& op) override {
    lines.push_back(absl::StrCat(op.site->line, " ", std::string(op.name), "(",
                                 absl::StrJoin(op.operands, ", ", Append), ") -> ",
                                 absl::StrJoin(op.results, ", ", Append)));
  }

  std::vector<std::string> lines;

 private:
  static void Append(std::string* text, const OpValue& value) {
    absl::StrAppend(text, std::string(NameOf(value.type)));
    if (value.kind == OpValue::Kind::kRef)
      return absl::StrAppend(text, " ref[", absl::StrJoin(value.view->shape(), ","), "]");
    if (value.kind == OpValue::Kind::kVector)
      absl::StrAppend(text, "[", absl::StrJoin(value.shape, ","), "]");
    const int bytes = ValueBytesOf(value.type);
    // The last elements are enough to tell values apart.
    const int64_t count = value.data == nullptr ? 0 : ElementCount(value.shape);
    for (int64_t i = std::max<int64_t>(count - 4, 0); i < count; ++i) {
      uint32_t bits = 0;
      uint32_t undefined = 0;
      std::memcpy(&bits, value.data + i * bytes, bytes);
      if (value.undefined != nullptr) std::memcpy(&undefined, value.undefined + i * bytes, bytes);
      absl::StrAppend(text, " ", undefined != 0 ? "?" : absl::StrCat(bits));
    }
  }

  bool wants_ops_;
};

// A kernel with a result %out and a scratch %scratch, each of four words.
TextKernel TextKernelWith(const std::string& body) {
  return {.ir = R"("builtin.module"() ({ "func.func"() ({
      ^bb0(%out: memref<4xi32, #tpu.memory_space<vmem>>, %scratch: memref<4xi32, #tpu.memory_space<vmem>>):
      %zero = "arith.constant"() {value = 0 : i32} : () -> i32 loc("k.py":1:1)
      )" + body +
                R"(
      "func.return"() : () -> () loc("k.py":99:1) }) {scratch_operands = 1} : () -> () }) : () -> ())",
          .results = {{ElementType::kI32, {4}, std::string(16, '\0')}}};
}

// Without the hook, all four ops would be one instruction.
TextKernel Chain() {
  return TextKernelWith(R"(
    %a = "tpu.iota"() {dimensions = [0]} : () -> vector<4xi32> loc("k.py":2:1)
    %b = "arith.addi"(%a, %a) : () -> vector<4xi32> loc("k.py":3:1)
    %c = "arith.muli"(%b, %a) : () -> vector<4xi32> loc("k.py":4:1)
    "vector.store"(%c, %out, %zero) : () -> () loc("k.py":5:1))");
}

std::vector<std::string> OpsOf(const TextKernel& kernel, const EngineOptions& engine = {}) {
  OpLog log;
  kernel.Run({.engine = engine, .observers = {&log}});
  return log.lines;
}

TEST(OpHook, ShowsEachOpOfAChainWithItsLineAndValues) {
  EXPECT_THAT(OpsOf(Chain()),
              ElementsAre("1 arith.constant() -> i32 0", "2 tpu.iota() -> i32[4] 0 1 2 3",
                          "3 arith.addi(i32[4] 0 1 2 3, i32[4] 0 1 2 3) -> i32[4] 0 2 4 6",
                          "4 arith.muli(i32[4] 0 2 4 6, i32[4] 0 1 2 3) -> i32[4] 0 2 8 18",
                          "5 vector.store(i32[4] 0 2 8 18, i32 ref[4], i32 0) -> ",
                          "99 func.return() -> "));
}

TEST(OpHook, ShowsUndefinedPartsAndEachRefAsItWas) {
  const std::vector<std::string> ops = OpsOf(TextKernelWith(R"(
    %a = "tpu.iota"() {dimensions = [0]} : () -> vector<2xi32>
    %three = "tpu.memref_slice"(%scratch, %zero) {operandSegmentSizes = [1, 1, 0]} : () -> memref<3xi32, #tpu.memory_space<vmem>>
    %two = "tpu.memref_slice"(%three, %zero) {operandSegmentSizes = [1, 1, 0]} : () -> memref<2xi32, #tpu.memory_space<vmem>> loc("k.py":2:1)
    "vector.store"(%a, %two, %zero) : () -> ()
    %b = "vector.load"(%scratch, %zero) : () -> vector<4xi32> loc("k.py":3:1)
    %c = "vector.extract"(%b) {static_position = [3]} : () -> i32 loc("k.py":4:1)
    "memref.store"(%c, %scratch, %zero) : () -> ())"));
  EXPECT_THAT(ops, testing::IsSupersetOf({"2 tpu.memref_slice(i32 ref[3], i32 0) -> i32 ref[2]",
                                          "3 vector.load(i32 ref[4], i32 0) -> i32[4] 0 1 ? ?",
                                          "4 vector.extract(i32[4] 0 1 ? ?) -> i32 ?"}));
}

TEST(OpHook, ShowsEachIterationAndThenTheLoop) {
  const std::vector<std::string> ops = OpsOf(TextKernelWith(R"(
    %one = "arith.constant"() {value = 1 : i32} : () -> i32
    %two = "arith.constant"() {value = 2 : i32} : () -> i32
    %last = "scf.for"(%zero, %two, %one, %two) ({ ^bb0(%i: i32, %x: i32):
      %square = "arith.muli"(%x, %x) : () -> i32 loc("k.py":3:1)
      "scf.yield"(%square) : () -> ()
    }) : () -> i32 loc("k.py":2:1))"));
  EXPECT_THAT(std::vector(ops.begin() + 3, ops.end() - 1),
              ElementsAre("3 arith.muli(i32 2, i32 2) -> i32 4", "2 scf.yield(i32 4) -> ",
                          "3 arith.muli(i32 4, i32 4) -> i32 16", "2 scf.yield(i32 16) -> ",
                          "2 scf.for(i32 0, i32 2, i32 1, i32 2) -> i32 16"));
}

TEST(OpHook, ShowsNoValueThatATimingOnlyRunSkips) {
  EXPECT_THAT(OpsOf(Chain(), {.timing_only = true}),
              Contains("5 vector.store(i32[4], i32 ref[4], i32 0) -> "));
}

TEST(OpHook, CallsOnlyTheObserversThatAsk) {
  OpLog asking;
  OpLog silent(false);
  Chain().Run({.observers = {&asking, &silent}});
  EXPECT_THAT(asking.lines, testing::SizeIs(6));
  EXPECT_THAT(silent.lines, IsEmpty());
}

TEST(OpHook, ASessionRefusesMoreObserversThanItHasRoomFor) {
  std::vector<OpLog> logs(9);
  SessionOptions options;
  for (OpLog& log : logs) options.observers.push_back(&log);
  EXPECT_EQ(Session::Create(options).status().message(), "a session takes at most 8 observers");
}

TEST(OpHook, ChangesNoRunAndShowsTheSameValuesOnAnyNumberOfThreads) {
  for (int seed = 0; seed < 12; ++seed) {
    const TextKernel kernel = RandomKernel(seed);
    OpLog log;
    const TextKernel::Outcome watched = kernel.Run({.observers = {&log}});
    const TextKernel::Outcome alone = kernel.Run({});
    EXPECT_TRUE(watched.results == alone.results) << seed;
    EXPECT_EQ(watched.findings_json, alone.findings_json);
    EXPECT_EQ(watched.kernels_json, alone.kernels_json);
    EXPECT_TRUE(OpsOf(kernel, {.threads = 2}) == log.lines) << seed;
  }
}

}  // namespace
}  // namespace pallas_sim
