#include <gmock/gmock.h>

#include <cmath>
#include <set>
#include <string>
#include <type_traits>

#include "absl/strings/str_cat.h"
#include "programs/cost/rules.h"
#include "programs/ir/reader.h"
#include "programs/ops/table.h"

namespace pallas_sim {
namespace {

using Names = std::set<std::string_view>;

static_assert(std::is_constructible_v<OpDefinition, std::string_view, Effect,
                                      OpDefinition::Compile&, OpDefinition::Cost&>);
static_assert(
    !std::is_constructible_v<OpDefinition, std::string_view, Effect, OpDefinition::Compile&>);
static_assert(!std::is_constructible_v<OpDefinition, std::string_view, Effect,
                                       OpDefinition::Compile&, std::nullptr_t>);

// The demand on a v6e's TensorCore, for 26 registers, of an op whose operands are %x, %y and %z.
cost::Demand DemandOf(const std::string& arguments, const std::string& op) {
  SiteTable sites;
  const auto module =
      ir::ReadModule(absl::StrCat(R"("builtin.module"() ({ "func.func"() ({ ^bb0()", arguments,
                                  "): ", op, " }) : () -> () }) : () -> ()"),
                     kMosaic, sites, sites.Intern({}));
  static const Chip chip = LoadChip("v6e").value();
  const ir::Op& first = *module->functions[0]->Region(0).ops[0];
  return first.row->cost(first, {chip, CoreKind::kTensorCore, 26, 26});
}

cost::Demand ConvolutionDemand(int groups) {
  return DemandOf(absl::StrCat("%x: vector<2x66x256xbf16>, %y: vector<3x", 256 / groups,
                               "x512xbf16>, %z: vector<2x64x512xf32>"),
                  absl::StrCat(R"(%r = "tpu.conv"(%x, %y, %z) {feature_group_count = )", groups,
                               ", dimension_numbers = #tpu.conv_dimension_numbers<0, 2, [1], 1, 2, "
                               "[0], 0, 2, [1]>} : () -> vector<2x64x512xf32>"));
}

// Its vectors fit no tile and its attributes name the lanes, so that no op can be free by luck.
cost::Demand DemandOf(const OpDefinition& row) {
  if (row.name == "tpu.conv") return ConvolutionDemand(1);
  const bool gives_vector = row.effect == Effect::kPure || row.effect == Effect::kUnitState ||
                            row.effect == Effect::kLoad;
  const char* result = row.name == "vector.extract" ? "f32"
                       : gives_vector               ? "vector<50x400xf32>"
                                                    : "()";
  return DemandOf("%x: vector<100x200xf32>, %y: vector<200x100xf32>, %z: vector<100x100xf32>",
                  absl::StrCat("\"", std::string(row.name),
                               "\"(%x, %y, %z) {dimension = 1, reduction_dims = [1], axis = 1, "
                               "offsets = [1, 1], permutation = [1, 0]} : () -> ",
                               result));
}

template <typename Predicate>
Names OpsWhere(Predicate predicate) {
  Names names;
  for (const std::string_view name : SimulatedOpNames()) {
    const OpDefinition* row = FindOp(name);
    if (row != nullptr && predicate(*row)) names.insert(name);
  }
  return names;
}

Names OpsOn(Unit unit) {
  return OpsWhere([&](const OpDefinition& row) { return DemandOf(row)[unit] > 0; });
}

TEST(OpCosts, AreFiniteAndNotNegative) {
  EXPECT_THAT(OpsWhere([](const OpDefinition& row) {
                const cost::Demand demand = DemandOf(row);
                const auto is_sane = [](double x) { return std::isfinite(x) && x >= 0; };
                return !is_sane(demand.latency) || !std::ranges::all_of(demand.slots, is_sane);
              }),
              testing::IsEmpty());
}

TEST(OpCosts, ProductsAndNoOtherOpsUseTheMxu) {
  EXPECT_EQ(OpsOn(Unit::kMatrix), (Names{"tpu.conv", "tpu.matmul", "tpu.matmul_acc_lhs",
                                         "tpu.matmul_lhs_fifo", "tpu.matmul_push_rhs"}));
}

TEST(OpCosts, LoadsAndStoresUseTheirOwnUnitsAndNoAlu) {
  for (const auto& [effect, unit] :
       {std::pair{Effect::kLoad, Unit::kLoad}, {Effect::kStore, Unit::kStore}}) {
    const Names accesses =
        OpsWhere([wanted = effect](const OpDefinition& row) { return row.effect == wanted; });
    EXPECT_EQ(OpsOn(unit), accesses);
    for (const std::string_view name : accesses)
      EXPECT_EQ(DemandOf(*FindOp(name))[Unit::kVector], 0) << name;
  }
}

TEST(OpCosts, StepsAndControlUseOnlyTheScalarUnit) {
  EXPECT_THAT(OpsWhere([](const OpDefinition& row) {
                cost::Demand demand = DemandOf(row);
                demand[Unit::kScalar] = 0;
                return (row.effect == Effect::kStep || row.effect == Effect::kControl) &&
                       std::ranges::max(demand.slots) > 0;
              }),
              testing::IsEmpty());
}

TEST(OpCosts, TheseFunctionsUseTheTranscendentalUnit) {
  EXPECT_EQ(OpsOn(Unit::kTranscendental),
            (Names{"arith.divf", "arith.remf", "math.erf", "math.exp", "math.exp2", "math.expm1",
                   "math.log", "math.log1p", "math.log2", "math.powf", "math.rsqrt", "math.sqrt",
                   "math.tanh", "tpu.logistic", "tpu.reciprocal"}));
}

TEST(OpCosts, OnlyOpsThatLeaveNoInstructionAreFree) {
  EXPECT_EQ(OpsWhere([](const OpDefinition& row) {
              const cost::Demand demand = DemandOf(row);
              return demand.latency == 0 && std::ranges::max(demand.slots) == 0;
            }),
            (Names{"arith.bitcast",      "arith.constant",          "arith.index_cast",
                   "func.return",        "memref.alloca",           "memref.memory_space_cast",
                   "scf.yield",          "tpu.alloca_union",        "tpu.assume_multiple",
                   "tpu.bitcast",        "tpu.erase_memref_layout", "tpu.memref_bitcast",
                   "tpu.memref_reshape", "tpu.memref_squeeze",      "tpu.region",
                   "tpu.sem_alloc",      "tpu.trace_start",         "tpu.trace_stop",
                   "tpu.yield",          "vector.bitcast",          "vector.shape_cast",
                   "tpu.reshape"}));
}

TEST(OpCosts, AConvolutionCostsWhatTheProductOfItsPatchesDoes) {
  cost::Demand product =
      DemandOf("%x: vector<128x768xbf16>, %y: vector<768x512xbf16>, %z: vector<128x512xf32>",
               R"(%r = "tpu.matmul"(%x, %y, %z) : () -> vector<128x512xf32>)");
  EXPECT_GT(product[Unit::kMatrix], 0);
  EXPECT_EQ(ConvolutionDemand(1).slots, product.slots);
  EXPECT_DOUBLE_EQ(ConvolutionDemand(4).useful_matrix_slots, product.useful_matrix_slots / 4);
}

}  // namespace
}  // namespace pallas_sim
