// A SparseCore's ops across the lanes of a vector: scans and sorting.

#include <algorithm>
#include <array>
#include <numeric>
#include <optional>

#include "absl/container/inlined_vector.h"
#include "programs/launch/core_execution.h"
#include "programs/ops/compute/families.h"
#include "programs/ops/compute/reduction.h"
#include "programs/ops/compute/verify.h"
#include "programs/simd/float_format.h"

namespace pallas_sim::compute {
namespace {

using simd::Reading;
using Lanes = absl::InlinedVector<uint32_t, 32>;

// These vectors are short, so each op works on a copy of their lanes.
struct Vector {
  explicit Vector(int64_t count, uint32_t value = 0) : lanes(count, value), undefined(count, 0) {}

  Vector(Frame& frame, const Port& port, Reading reading) : Vector(port.elements) {
    simd::Convert({}, LanesOf(frame, port, reading).data, simd::BytesOf(lanes.data()),
                  port.elements);
    if (frame[port.slot].origin == kDefined) return;
    simd::Convert({}, UndefinedFlagsOf(frame, port).data, simd::BytesOf(undefined.data()),
                  port.elements);
  }

  void Write(Frame& frame, const Port& result, Reading reading, Origin origin) const {
    SetLanes(frame, result, reading, [&](std::byte* output) {
      simd::Convert({}, simd::BytesOf(lanes.data()), output, result.elements);
    });
    if (origin == kDefined) return;
    SetUndefinedWhere(frame, result, origin, simd::BytesOf(undefined.data()));
  }

  Lanes lanes;
  Lanes undefined;
};

// Operand `index`, or all ones if the op has none.
Vector MaskOf(Frame& frame, std::span<const Port> operands, size_t index) {
  if (index >= operands.size()) return Vector(operands[0].elements, 1);
  return {frame, operands[index], Reading::kUnsigned};
}

// All operands and results are vectors of one shape. Operand `mask`, if it is there, is of i1.
const Shape& CommonShapeOf(const ir::Op& op, size_t mask) {
  const Shape& shape = op.Operand(0).type.shape;
  for (const auto* values : {&op.operands, &op.results}) {
    for (const ir::Value* value : *values) {
      op.Require(!shape.empty() && value->type.shape == shape, "vectors of one shape");
    }
  }
  op.Require(mask >= op.operands.size() || op.Operand(mask).type.element == ElementType::kI1,
             "a mask of i1");
  return shape;
}

// A masked element repeats the result before it. Those before the first unmasked one pass through
// an extreme, as `plsc.cummax` promises; in a sum they are 0, but count as undefined.
struct Scan {
  void operator()(Frame& frame) const {
    const Vector input(frame, operands[0], kind.reading);
    const Vector mask = MaskOf(frame, operands, 1);
    const bool is_sum =
        kind.combiner == simd::Combiner::kAddF || kind.combiner == simd::Combiner::kAddI;
    Vector output = is_sum ? Vector(result.elements) : input;
    bool begins_late = false;
    bool has_undefined_term = false;
    for (int64_t line = 0; line < around.lines(); ++line) {
      std::optional<uint32_t> total;
      uint32_t undefined = 0;
      for (int64_t position = 0; position < around.length; ++position) {
        const int64_t i = around.IndexOf(line, position);
        undefined |= mask.undefined[i];
        if (mask.lanes[i] != 0) {
          total = total ? simd::Combine(kind.combiner, *total, input.lanes[i]) : input.lanes[i];
          undefined |= input.undefined[i];
        }
        has_undefined_term = has_undefined_term || undefined != 0;
        output.lanes[i] = total.value_or(output.lanes[i]);
        output.undefined[i] = undefined | (total ? 0 : output.undefined[i]);
        if (is_sum && !total) {
          output.undefined[i] = 1;
          begins_late = true;
        }
      }
    }
    Origin origin = OriginOf(frame, operands);
    if (begins_late) {
      // An undefined operand, which the mask may well leave out, must not get the blame for these.
      const Origin unspecified =
          frame.execution().memory().OriginOf({UndefinedCause::kBeforeScan, site});
      origin = has_undefined_term ? origin : unspecified;
    }
    output.Write(frame, result, kind.reading, origin);
  }

  std::vector<Port> operands;
  Port result;
  ReductionKind kind;
  AroundDimension around;
  const Site* site;
};

void CompileScan(const ir::Op& op, OpBuilder& builder) {
  RequireValues(op, std::clamp<size_t>(op.operands.size(), 1, 2));
  const Shape& shape = CommonShapeOf(op, 1);
  const ir::Type& input = op.Operand(0).type;
  op.Require(IsFloat(input.element) == IsFloat(op.Result().type.element), "one kind of number");
  const int dimension =
      op.Find("dimension") == nullptr ? input.rank() - 1 : DimensionOf(op, "dimension", input);
  builder.Emit(Scan{PortsOf(builder, op.operands), Port(builder, op.Result()),
                    ReductionKindOf(op, input.element), AroundDimension(shape, dimension),
                    op.site});
}

// An op that treats each run of the last dimension on its own.
struct Rows {
  Rows(const ir::Op& op, OpBuilder& builder, size_t mask)
      : length(CommonShapeOf(op, mask).back()),
        operands(PortsOf(builder, op.operands)),
        results(PortsOf(builder, op.results)) {
    op.Require(results[0].type == ElementType::kI1, "a first result of i1");
  }

  int64_t length;
  std::vector<Port> operands;
  std::vector<Port> results;
};

// Whether anything that decides the outcome of a row is undefined.
uint32_t IsRowUndecided(const Vector& keys, const Vector& mask, int64_t first, int64_t end) {
  uint32_t undefined = 0;
  for (int64_t i = first; i < end; ++i) {
    undefined |= mask.undefined[i] | (mask.lanes[i] != 0 ? keys.undefined[i] : 0);
  }
  return undefined;
}

// Counts each unmasked value's occurrences so far, and marks the last of them.
void CountDuplicates(Frame& frame, const Rows& rows) {
  const Vector mask = MaskOf(frame, rows.operands, 0);
  const Vector values(frame, rows.operands[1], Reading::kUnsigned);
  const int64_t count = std::ssize(mask.lanes);
  Vector is_last = mask;
  Vector counts(count, 1);
  for (int64_t first = 0; first < count; first += rows.length) {
    const uint32_t undecided = IsRowUndecided(values, mask, first, first + rows.length);
    for (int64_t i = first; i < first + rows.length; ++i) {
      counts.undefined[i] = mask.undefined[i];
      if (mask.lanes[i] == 0) continue;
      counts.undefined[i] = IsRowUndecided(values, mask, first, i + 1);
      is_last.undefined[i] = undecided;
      for (int64_t before = first; before < i; ++before) {
        if (mask.lanes[before] == 0 || values.lanes[before] != values.lanes[i]) continue;
        is_last.lanes[before] = 0;
        ++counts.lanes[i];
      }
    }
  }
  const Origin origin = OriginOf(frame, rows.operands);
  is_last.Write(frame, rows.results[0], Reading::kUnsigned, origin);
  counts.Write(frame, rows.results[1], Reading::kUnsigned, origin);
}

void ScanCount(const ir::Op& op, OpBuilder& builder) {
  RequireValues(op, 2, 2);
  builder.Emit([rows = Rows(op, builder, 0)](Frame& frame) { CountDuplicates(frame, rows); });
}

// Integers are unsigned, and floats take IEEE 754's total order.
uint32_t RankOfKey(ElementType type, uint32_t lane) {
  if (IsInteger(type)) return lane;
  return (lane & simd::kF32Sign) != 0 ? ~lane : lane | simd::kF32Sign;
}

// A stable sort that leaves the masked elements at the end.
void SortRows(Frame& frame, const Rows& rows, bool descending) {
  const Vector keys(frame, rows.operands[0], Reading::kUnsigned);
  const Vector values(frame, rows.operands[1], Reading::kUnsigned);
  const Vector mask = MaskOf(frame, rows.operands, 2);
  const auto rank = [&](uint32_t i) -> std::pair<uint64_t, uint32_t> {
    if (mask.lanes[i] == 0) return {UINT64_MAX, i};
    const uint32_t key = RankOfKey(rows.operands[0].type, keys.lanes[i]);
    return {descending ? ~key : key, i};
  };
  const int64_t count = std::ssize(keys.lanes);
  Lanes order(count);
  std::iota(order.begin(), order.end(), 0);
  Lanes undecided(count);
  for (int64_t first = 0; first < count; first += rows.length) {
    std::ranges::sort(std::span(order).subspan(first, rows.length), {}, rank);
    std::fill_n(&undecided[first], rows.length,
                IsRowUndecided(keys, mask, first, first + rows.length));
  }
  const std::array inputs = {&mask, &keys, &values};
  for (size_t r = 0; r < inputs.size(); ++r) {
    Vector sorted(count);
    for (int64_t i = 0; i < count; ++i) {
      sorted.lanes[i] = inputs[r]->lanes[order[i]];
      sorted.undefined[i] = inputs[r]->undefined[order[i]] | undecided[i];
    }
    sorted.Write(frame, rows.results[r], Reading::kUnsigned, OriginOf(frame, rows.operands));
  }
}

void Sort(const ir::Op& op, OpBuilder& builder) {
  RequireValues(op, std::clamp<size_t>(op.operands.size(), 2, 3), 3);
  op.Require(op.Result(1).type == op.Operand(0).type && op.Result(2).type == op.Operand(1).type &&
                 BitsOf(op.Operand(0).type.element) == 32,
             "32-bit keys, and results of the keys' and the values' types");
  builder.Emit([rows = Rows(op, builder, 2), descending = op.Flag("descending")](Frame& frame) {
    SortRows(frame, rows, descending);
  });
}

using enum Effect;
constexpr auto kScanOps = std::to_array<OpDefinition>({
    {"tpu.scan", kPure, CompileScan, cost::CrossLane},
    {"tpu.scan_count", kPure, ScanCount, cost::CrossLane},
    {"tpu.sort", kPure, Sort, cost::CrossLane},
});

}  // namespace

std::span<const OpDefinition> ScanOps() { return kScanOps; }

}  // namespace pallas_sim::compute
