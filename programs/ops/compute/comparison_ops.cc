// Comparisons, and the choice that a mask makes.

#include <array>
#include <cmath>

#include "programs/ops/compute/elementwise.h"
#include "programs/ops/compute/families.h"
#include "programs/ops/compute/movement.h"
#include "programs/ops/compute/verify.h"
#include "programs/ops/fusible.h"

namespace pallas_sim::compute {
namespace {

using I32 = int32_t;
using U32 = uint32_t;
using Compile = void (*)(const ir::Op&, OpBuilder&);

// Both tables are in the order of MLIR's predicates.
constexpr auto kIntegerPredicates = std::to_array<Compile>({
    CheapLanewise<[](U32 x, U32 y) { return x == y; }>,
    CheapLanewise<[](U32 x, U32 y) { return x != y; }>,
    CheapLanewise<[](I32 x, I32 y) { return x < y; }>,
    CheapLanewise<[](I32 x, I32 y) { return x <= y; }>,
    CheapLanewise<[](I32 x, I32 y) { return y < x; }>,
    CheapLanewise<[](I32 x, I32 y) { return x >= y; }>,
    CheapLanewise<[](U32 x, U32 y) { return x < y; }>,
    CheapLanewise<[](U32 x, U32 y) { return x <= y; }>,
    CheapLanewise<[](U32 x, U32 y) { return y < x; }>,
    CheapLanewise<[](U32 x, U32 y) { return x >= y; }>,
});

// Which outcomes of comparing two floats make each predicate true.
constexpr U32 kLess = 1;
constexpr U32 kEqual = 2;
constexpr U32 kGreater = 4;
constexpr U32 kUnordered = 8;
constexpr auto kFloatPredicates = std::to_array<U32>(
    {0, kEqual, kGreater, kGreater | kEqual, kLess, kLess | kEqual, kLess | kGreater,
     kLess | kEqual | kGreater, kUnordered | kEqual, kUnordered | kGreater,
     kUnordered | kGreater | kEqual, kUnordered | kLess, kUnordered | kLess | kEqual,
     kUnordered | kLess | kGreater, kUnordered, kUnordered | kLess | kEqual | kGreater});

size_t PredicateOf(const ir::Op& op, size_t predicates) {
  const auto predicate = static_cast<size_t>(op.Integer("predicate"));
  op.Require(predicate < predicates, "a known predicate");
  return predicate;
}

void CompareIntegers(const ir::Op& op, OpBuilder& builder) {
  kIntegerPredicates[PredicateOf(op, kIntegerPredicates.size())](op, builder);
}

void CompareFloats(const ir::Op& op, OpBuilder& builder) {
  U32 wanted = kFloatPredicates[PredicateOf(op, kFloatPredicates.size())];
  // A TensorCore's one test for inequality is true of NaN, and JAX 0.11 relies on that.
  if (wanted == (kLess | kGreater) && builder.core_kind() == CoreKind::kTensorCore) {
    wanted |= kUnordered;
  }
  EmitElementwise(op, builder, [wanted](float x, float y) {
    U32 outcome = x < y ? kLess : kUnordered;
    outcome = x == y ? kEqual : outcome;
    outcome = x > y ? kGreater : outcome;
    return (outcome & wanted) != 0;
  });
}

void SelectScalar(const ir::Op& op, OpBuilder& builder) {
  builder.Emit([mask = builder.SlotOf(op.Operand(0)),
                choices = std::array{builder.SlotOf(op.Operand(2)), builder.SlotOf(op.Operand(1))},
                result = builder.SlotOf(op.Result())](Frame& frame) {
    const Register& chosen = frame[choices[frame[mask].bits & 1]];
    frame.SetScalar(result, chosen.bits, std::max(chosen.origin, frame[mask].origin));
  });
}

// What is not chosen leaves no trace, even if it is undefined.
void Select(const ir::Op& op, OpBuilder& builder) {
  RequireValues(op, 3);
  const ir::Type& condition = op.Operand(0).type;
  const ir::Type& type = op.Result().type;
  op.Require(op.Operand(1).type == type && op.Operand(2).type == type, "choices of one type");
  op.Require(condition.element == ElementType::kI1 &&
                 (condition.is_scalar() || (type.is_vector() && condition.shape == type.shape)),
             "a condition of i1, scalar or of the result's shape");
  if (type.is_scalar()) {
    SelectScalar(op, builder);
    return;
  }
  const simd::Kernel select = simd::WithWord(ValueBytesOf(type.element), [&]<typename T>(T) {
    if (builder.options().reference) {
      return simd::Kernel::Plain([](const simd::Inputs& in, std::byte* out, int64_t i) {
        simd::StoreAt(out, i, simd::LoadAt<T>(in[in[0][i] != std::byte{0} ? 1 : 2], i));
      });
    }
    return simd::Kernel::Map([](uint8_t mask, T x, T y) { return mask != 0 ? x : y; });
  });
  if (condition.is_vector()) {
    const simd::TiledMap::Port choice = {.bytes = ValueBytesOf(type.element)};
    const std::array<simd::TiledMap::Port, 3> inputs = {{{.bytes = 1}, choice, choice}};
    builder.OfferFusion({.kind = Fusible::Kind::kMap, .map = {{inputs, select, choice}}});
  }
  const std::span operands(op.operands);
  EmitMovement(builder, op.Result(), operands.subspan(1), operands.first(1),
               [select, slot = builder.SlotOf(op.Operand(0)), count = type.elements(),
                bytes = type.value_bytes()](Frame& frame, Sources choices, std::byte* target) {
                 const Register& mask = frame[slot];
                 if (mask.is_scalar) {
                   std::memcpy(target, choices[mask.bits != 0 ? 0 : 1], bytes);
                 } else {
                   select({mask.data, choices[0], choices[1]}, target, count);
                 }
               });
}

using enum Effect;
using enum Trait;
constexpr auto kComparisonOps = std::to_array<OpDefinition>({
    {"arith.cmpi", kPure, CompareIntegers, cost::Alu<1>, kArith},
    {"arith.cmpf", kPure, CompareFloats, cost::Alu<1>, kArith},
    {"arith.select", kPure, Select, cost::Bitwise, kArith | kSelect},
});

}  // namespace

std::span<const OpDefinition> ComparisonOps() { return kComparisonOps; }

}  // namespace pallas_sim::compute
