// Ops that see the narrow elements within a word.

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>
#include <vector>

#include "programs/ops/compute/families.h"
#include "programs/ops/compute/movement.h"
#include "programs/ops/compute/values.h"
#include "programs/ops/compute/verify.h"

namespace pallas_sim::compute {
namespace {

using simd::LoadAt;
using simd::Reading;
using simd::StoreAt;

// Narrow element [o, i, c] is field i, from the lowest bits, of wide element [o, c].
struct Fields {
  int64_t outer;
  int count;
  int64_t inner;
  int bits;
};

template <typename Narrow, typename Wide>
void JoinFields(Fields fields, const std::byte* narrow, std::byte* __restrict wide) {
  std::memset(wide, 0, fields.outer * fields.inner * sizeof(Wide));
  for (int64_t o = 0; o < fields.outer; ++o, wide += fields.inner * sizeof(Wide)) {
    for (int i = 0; i < fields.count; ++i, narrow += fields.inner * sizeof(Narrow)) {
      for (int64_t c = 0; c < fields.inner; ++c) {
        const uint32_t field = LoadAt<Narrow>(narrow, c);
        StoreAt<Wide>(wide, c, LoadAt<Wide>(wide, c) | field << (i * fields.bits));
      }
    }
  }
}

template <typename Narrow, typename Wide>
void SplitFields(Fields fields, const std::byte* wide, std::byte* __restrict narrow) {
  const uint32_t mask = simd::LowBits(fields.bits);
  for (int64_t o = 0; o < fields.outer; ++o, wide += fields.inner * sizeof(Wide)) {
    for (int i = 0; i < fields.count; ++i, narrow += fields.inner * sizeof(Narrow)) {
      for (int64_t c = 0; c < fields.inner; ++c) {
        StoreAt<Narrow>(narrow, c, LoadAt<Wide>(wide, c) >> (i * fields.bits) & mask);
      }
    }
  }
}

// Neighbours along the dimension `from_last` places before the last share a wide element.
void BitcastAlong(const ir::Op& op, OpBuilder& builder, int from_last) {
  RequireValues(op, 1);
  const ir::Type& source = op.Operand(0).type;
  const ir::Type& result = op.Result().type;
  if (BitsOf(source.element) == BitsOf(result.element)) {
    RequireResultShape(op, source.shape);
    EmitAlias(op, builder);
    return;
  }
  const bool joins = BitsOf(source.element) < BitsOf(result.element);
  const ir::Type& narrow = joins ? source : result;
  const ir::Type& wide = joins ? result : source;
  op.Require(wide.rank() > 0, "vectors, to change the width");
  const int dimension = std::max(wide.rank() - 1 - from_last, 0);
  const AroundDimension around(wide.shape, dimension);
  const Fields fields = {around.outer * around.length,
                         BitsOf(wide.element) / BitsOf(narrow.element), around.inner,
                         BitsOf(narrow.element)};
  Shape narrow_shape = wide.shape;
  narrow_shape[dimension] *= fields.count;
  op.Require(narrow.shape == narrow_shape, "shapes that differ by the ratio of the widths");
  if (fields.inner == 1 && fields.bits >= 8) {
    EmitAlias(op, builder);
    return;
  }
  const auto repack = simd::WithWord(ValueBytesOf(narrow.element), [&]<typename Narrow>(Narrow) {
    return simd::WithWord(ValueBytesOf(wide.element), [&]<typename Wide>(Wide) {
      return joins ? &JoinFields<Narrow, Wide> : &SplitFields<Narrow, Wide>;
    });
  });
  EmitMovement(builder, op.Result(), op.operands, {},
               [=](Frame&, Sources from, std::byte* target) { repack(fields, from[0], target); });
}

void BitcastRows(const ir::Op& op, OpBuilder& builder) { BitcastAlong(op, builder, 1); }
void BitcastColumns(const ir::Op& op, OpBuilder& builder) { BitcastAlong(op, builder, 0); }

// Element c of source i is converted to `type`, and becomes narrow element
// `i * source_step + c * element_step`.
struct Packing {
  void operator()(Frame& frame) const {
    SetValue(frame, result, [&](std::byte* target) { Pack(frame, /*shadows=*/false, target); });
    const Origin origin = OriginOf(frame, sources);
    if (origin == kDefined) return;
    SetShadow(frame, result, origin, [&](std::byte* to) { Pack(frame, /*shadows=*/true, to); });
  }

  void Pack(Frame& frame, bool shadows, std::byte* target) const {
    const int64_t count = sources[0].elements;
    const Reading reading = IsFloat(type) && !shadows ? Reading::kFloat : Reading::kUnsigned;
    const PooledBytes narrow = frame.Scratch(count * simd::kLaneBytes);
    const int fields = BitsOf(result.type) / BitsOf(type);
    std::memset(target, 0, result.elements * result.element_bytes());
    for (int64_t i = 0; i < std::ssize(sources); ++i) {
      const HeldBytes lanes =
          shadows ? UndefinedFlagsOf(frame, sources[i]) : LanesOf(frame, sources[i], reading);
      simd::Narrowing(type, reading)({lanes.data}, narrow.data(), count);
      for (int64_t c = 0; c < count; ++c) {
        uint32_t bits = simd::BitsAt(narrow.data(), ValueBytesOf(type), c);
        if (shadows && IsFloat(type) && LoadAt<uint32_t>(lanes.data, c) != 0) {
          bits = simd::AllBitsOf(type);
        }
        const int64_t at = i * source_step + c * element_step;
        const int64_t word = at >> std::countr_zero<uint32_t>(fields);
        bits <<= (at & (fields - 1)) * BitsOf(type);
        simd::SetBitsAt(target, result.element_bytes(), word,
                        simd::BitsAt(target, result.element_bytes(), word) | bits);
      }
    }
  }

  std::vector<Port> sources;
  Port result;
  ElementType type;
  int64_t source_step;
  int64_t element_step;
};

// How many of `narrow` fit one of `wide`.
int PackingFactor(const ir::Op& op, ElementType wide, ElementType narrow) {
  op.Require(IsFloat(wide) == IsFloat(narrow) && BitsOf(narrow) < BitsOf(wide),
             "a narrower type of the same kind");
  return BitsOf(wide) / BitsOf(narrow);
}

void EmitPacking(const ir::Op& op, OpBuilder& builder, ElementType type, bool interleaved) {
  RequireValues(op, op.operands.size());
  const ir::Type& source = op.Operand(0).type;
  const ir::Type& result = op.Result().type;
  const int factor = PackingFactor(op, source.element, type);
  op.Require(std::ssize(op.operands) == factor, "as many sources as fit a word");
  for (const ir::Value* operand : op.operands) op.Require(operand->type == source, "equal sources");
  op.Require(
      BitsOf(result.element) >= BitsOf(type) &&
          result.elements() * BitsOf(result.element) == source.elements() * BitsOf(source.element),
      "a result with as many bits as a source");
  builder.Emit(Packing{.sources = PortsOf(builder, op.operands),
                       .result = Port(builder, op.Result()),
                       .type = type,
                       .source_step = interleaved ? 1 : source.elements(),
                       .element_step = interleaved ? factor : 1});
}

void PackElementwise(const ir::Op& op, OpBuilder& builder) {
  RequireResultShape(op, op.Operand(0).type.shape);
  EmitPacking(op, builder, ElementTypeOf(op, "target_type"), /*interleaved=*/true);
}

bool IsInterleaved(const ir::Op& op) {
  const std::string_view format = op.Word("pack_format");
  op.Require(format == "interleaved" || format == "compressed", "a known pack format");
  return format == "interleaved";
}

void PackSubelements(const ir::Op& op, OpBuilder& builder) {
  const Shape positions = op.Integers("positions");
  for (int64_t i = 0; i < std::ssize(positions); ++i) {
    if (positions[i] != i) op.NotSimulated("sources that are out of order");
  }
  EmitPacking(op, builder, op.Result().type.element, IsInterleaved(op));
}

int IndexOfPart(const ir::Op& op, ElementType narrow) {
  const int64_t index = op.Integer("index");
  op.Require(index >= 0 && index < PackingFactor(op, op.Result().type.element, narrow),
             "an index within the word");
  return static_cast<int>(index);
}

// Takes field `index` of each word, as `narrow`, and extends it.
struct Unpacking {
  void operator()(Frame& frame) const {
    const PooledBytes part = frame.Scratch(result.elements * simd::kLaneBytes);
    Take(LanesOf(frame, source, Reading::kUnsigned).data, part.data());
    SetLanes(frame, result, reading, [&](std::byte* lanes) { Extend(part.data(), lanes); });

    const Origin origin = frame[source.slot].origin;
    if (origin == kDefined) return;
    Take(UndefinedFlagsOf(frame, source).data, part.data());
    const PooledBytes flags = frame.Scratch(result.elements * simd::kLaneBytes);
    simd::Widening(narrow, Reading::kUnsigned)({part.data()}, flags.data(), result.elements);
    SetUndefinedWhere(frame, result, origin, flags.data());
  }

  void Take(const std::byte* lanes, std::byte* part) const {
    const uint32_t mask = simd::AllBitsOf(narrow);
    simd::WithWord(ValueBytesOf(narrow), [&]<typename T>(T) {
      for (int64_t i = 0; i < result.elements; ++i) {
        StoreAt<T>(part, i, LoadAt<uint32_t>(lanes, first + i * step) >> shift & mask);
      }
    });
  }

  void Extend(const std::byte* part, std::byte* lanes) const {
    simd::Widening(narrow, reading)({part}, lanes, result.elements);
  }

  Port source;
  Port result;
  ElementType narrow;
  Reading reading;
  int64_t first = 0;
  int64_t step = 1;
  int shift = 0;
};

void UnpackElementwise(const ir::Op& op, OpBuilder& builder) {
  RequireValues(op, 1);
  RequireResultShape(op, op.Operand(0).type.shape);
  op.Require(BitsOf(op.Operand(0).type.element) == BitsOf(op.Result().type.element),
             "a result as wide as the source");
  const ElementType narrow = ElementTypeOf(op, "source_type");
  builder.Emit(Unpacking{.source = Port(builder, op.Operand(0)),
                         .result = Port(builder, op.Result()),
                         .narrow = narrow,
                         .reading = simd::NaturalReadingOf(narrow),
                         .shift = IndexOfPart(op, narrow) * BitsOf(narrow)});
}

void UnpackSubelements(const ir::Op& op, OpBuilder& builder) {
  RequireValues(op, 1);
  const Port source(builder, op.Operand(0));
  const Port result(builder, op.Result());
  const int index = IndexOfPart(op, source.type);
  const int factor = PackingFactor(op, result.type, source.type);
  op.Require(source.elements == factor * result.elements, "a result of the source's size");
  const bool zero_extends = IsInteger(source.type) && op.Flag("unsigned_integers");
  const bool interleaved = IsInterleaved(op);
  if (op.Word("subelement_pairing") == "contiguous") op.NotSimulated("contiguous pairing");
  builder.Emit(
      Unpacking{.source = source,
                .result = result,
                .narrow = source.type,
                .reading = zero_extends ? Reading::kUnsigned : simd::NaturalReadingOf(source.type),
                .first = interleaved ? index : index * result.elements,
                .step = interleaved ? factor : 1});
}

using enum Effect;
using enum Trait;
constexpr auto kPackingOps = std::to_array<OpDefinition>({
    {"arith.bitcast", kPure, BitcastColumns, cost::Free, kArith | kBitcast},
    {"vector.bitcast", kPure, BitcastColumns, cost::Free},
    {"tpu.bitcast", kPure, BitcastRows, cost::Free, kBitcastRows},
    {"tpu.pack_elementwise", kPure, PackElementwise, cost::Alu<1>, kKeepsLayout},
    {"tpu.unpack_elementwise", kPure, UnpackElementwise, cost::Alu<1>, kKeepsLayout},
    {"tpu.pack_subelements", kPure, PackSubelements, cost::Alu<1>},
    {"tpu.unpack_subelements", kPure, UnpackSubelements, cost::Alu<1>},
});

}  // namespace

std::span<const OpDefinition> PackingOps() { return kPackingOps; }

}  // namespace pallas_sim::compute
