#include "programs/ops/checked_comparisons.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "host/text.h"
#include "programs/launch/core_execution.h"
#include "programs/ops/compute/host_values.h"
#include "programs/simd/elements.h"

namespace pallas_sim {
namespace {

using compute::IsConstantZero;

// Both are in the order of MLIR's predicates.
constexpr auto kIntegerSymbols =
    std::to_array<std::string_view>({"==", "!=", "<", "<=", ">", ">=", "<", "<=", ">", ">="});
constexpr int64_t kFirstUnsigned = 6;
constexpr auto kFloatSymbols =
    std::to_array<std::string_view>({"", "==", ">", ">=", "<", "<=", "!=", "is ordered with",
                                     "==", ">", ">=", "<", "<=", "!=", "is unordered with", ""});

// These keep a mask's sense, and only move it or give it another type.
constexpr auto kPassesMask = std::to_array<std::string_view>(
    {"arith.extui", "arith.extsi", "arith.trunci", "vector.broadcast", "vector.extract",
     "vector.shape_cast", "tpu.reshape"});
// JAX lowers `all` and `any` as the least and the greatest of ones and zeros.
constexpr auto kExtremes = std::to_array<std::string_view>(
    {"min", "max", "minimumf", "maximumf", "minsi", "maxsi", "minf", "maxf"});

// The test for NaN and infinity has one operand, and no symbol.
std::string_view SymbolOf(const ir::Op& op) {
  const auto predicate = static_cast<size_t>(op.IntegerOr("predicate", 0));
  if (op.name == "arith.cmpi" && predicate < kIntegerSymbols.size())
    return kIntegerSymbols[predicate];
  return op.name == "arith.cmpf" && predicate < kFloatSymbols.size() ? kFloatSymbols[predicate]
                                                                     : "";
}

bool IsConstant(const ir::Value& value) {
  return value.IsFrom(Trait::kConstant) ||
         (value.IsFrom(Trait::kBroadcast) && value.definition->Operand(0).IsFrom(Trait::kConstant));
}

// Goes back from a condition through the ops that only combine truths. It sees ops that have not
// been verified yet.
class Search {
 public:
  explicit Search(const ir::Op& check) { Follow(check.Operand(0), true); }

  std::vector<std::pair<const ir::Op*, bool>> found;

 private:
  static constexpr size_t kMostValues = 256;

  // Returns whether the value is made of comparisons.
  bool Follow(const ir::Value& value, bool wanted) {
    if (value.definition == nullptr || known_.size() >= kMostValues) return false;
    if (const auto [entry, is_new] = known_.try_emplace(&value); !is_new) return entry->second;
    const bool has_comparisons = FollowOp(*value.definition, wanted);
    return known_[&value] = has_comparisons;
  }

  bool FollowOp(const ir::Op& op, bool wanted) {
    if (op.name == "arith.andi" || op.name == "arith.ori") {
      const bool in_first = Follow(op.Operand(0), wanted);
      return Follow(op.Operand(1), wanted) || in_first;
    }
    if (op.name == "arith.xori" && op.Result().type.element == ElementType::kI1) {
      return IsConstant(op.Operand(1)) &&
             Follow(op.Operand(0), wanted == IsConstantZero(op.Operand(1)));
    }
    const bool makes_ones =
        op.name == "arith.select" && IsConstant(op.Operand(1)) && IsConstantZero(op.Operand(2));
    const bool is_extreme = (op.Has(Trait::kReduction) || op.name == "tpu.reduce") &&
                            std::ranges::count(kExtremes, op.Word("kind")) > 0;
    if (makes_ones || is_extreme || std::ranges::count(kPassesMask, op.name) > 0) {
      return Follow(op.Operand(0), wanted);
    }
    const std::string_view symbol = SymbolOf(op);
    if (symbol.empty() && op.name != "tpu.weird") return false;
    const bool asks_if_set = (symbol == ">" || symbol == "!=") && IsConstantZero(op.Operand(1));
    if (!asks_if_set || !Follow(op.Operand(0), wanted)) found.emplace_back(&op, wanted);
    return true;
  }

  absl::flat_hash_map<const ir::Value*, bool> known_;
};

}  // namespace

CheckedComparison::CheckedComparison(const ir::Op& op, bool wanted, OpBuilder& builder)
    : site_(op.site),
      id_(op.Result().id),
      wanted_(wanted),
      symbol_(SymbolOf(op)),
      is_unsigned_(op.name == "arith.cmpi" && op.Integer("predicate") >= kFirstUnsigned),
      shape_(op.Result().type.shape),
      operands_(compute::PortsOf(builder, op.operands)),
      result_(builder, op.Result()) {}

std::string CheckedComparison::Written(const Frame& frame, int64_t element) const {
  const auto number = [&](const compute::Port& port) {
    const std::byte* data = frame[port.slot].data;
    return is_unsigned_ ? absl::StrCat(simd::BitsAt(data, port.element_bytes(), element))
                        : ElementAsText(port.type, data + element * port.element_bytes());
  };
  if (symbol_.empty()) return absl::StrCat(number(operands_[0]), " is not finite");
  return absl::StrCat(number(operands_[0]), " ", ToAbsl(symbol_), " ", number(operands_[1]),
                      wanted_ ? " is false" : " is true");
}

std::string CheckedComparison::BlameFromValues(Frame& frame) const {
  const auto* outcomes = frame[result_.slot].As<uint8_t>();
  const uint8_t unwanted = wanted_ ? 0 : 1;
  const auto* first =
      static_cast<const uint8_t*>(std::memchr(outcomes, unwanted, result_.elements));
  if (first == nullptr || (symbol_.empty() && wanted_)) return "";
  if (shape_.empty()) return Written(frame, 0);
  return absl::StrCat("at element [", absl::StrJoin(IndexOfElement(shape_, first - outcomes), ", "),
                      "], ", Written(frame, first - outcomes), " (",
                      std::count(outcomes, outcomes + result_.elements, unwanted), " of ",
                      result_.elements, " elements)");
}

void CheckedComparison::KeepBlame(Frame& frame) const {
  for (const compute::Port& port : operands_) frame.Await(port.slot);
  frame.Await(result_.slot);
  frame.execution().blames[id_] = BlameFromValues(frame);
}

std::string CheckedComparison::Blame(Frame& frame) const {
  return shape_.empty() ? BlameFromValues(frame) : frame.execution().blames[id_];
}

std::vector<CheckedComparison> ComparisonsOfCheck(const ir::Op& check, OpBuilder& builder) {
  std::vector<CheckedComparison> comparisons;
  for (const auto& [op, wanted] : Search(check).found)
    comparisons.emplace_back(*op, wanted, builder);
  return comparisons;
}

CheckedVectors FindCheckedVectors(const ir::Module& module) {
  CheckedVectors checked;
  const auto visit = [&](const ir::Op& op) {
    if (op.name != "cf.assert") return;
    for (const auto& entry : Search(op).found) {
      if (!entry.first->Result().type.shape.empty()) checked.insert(entry);
    }
  };
  for (const ir::Op* function : module.functions) {
    for (const ir::Block& body : function->regions) ForEachOp(body, visit);
  }
  return checked;
}

bool EmitKeepingOfBlame(const ir::Op& op, const CheckedVectors& checked, OpBuilder& builder) {
  const auto found = checked.find(&op);
  if (found == checked.end()) return false;
  builder.Emit([comparison = CheckedComparison(op, found->second, builder)](Frame& frame) {
    comparison.KeepBlame(frame);
  });
  return true;
}

}  // namespace pallas_sim
