// The ops that drive a matrix unit by hand: stage a right operand, multiply, pop the result.

#include <algorithm>
#include <array>
#include <map>
#include <optional>
#include <vector>

#include "absl/strings/str_cat.h"
#include "programs/launch/core_execution.h"
#include "programs/ops/compute/families.h"
#include "programs/ops/compute/product.h"
#include "programs/ops/compute/verify.h"
#include "sim/finding.h"

namespace pallas_sim::compute {
namespace {

// Earlier chips queue their results instead of accumulating them.
constexpr int kFirstGenerationWithAccumulators = 7;
constexpr int64_t kMaxAccumulatorAddress = 1 << 12;
// The queue's depth is not public. JAX's tests show that it cannot hold this many rows.
constexpr int64_t kRowsThatOverflow = 512;

struct Weights {
  ElementType type;
  int64_t depth;
  int64_t columns;
  bool transposed;
  const Site* pushed_at;
  std::vector<std::byte> data;
  std::vector<std::byte> shadow;
  Origin origin = kDefined;
};

// Rows of results, as lanes.
struct Sums {
  // Every matrix has whole rows of this many lanes.
  static constexpr int64_t kLanesInGroup = 128;

  void Reach(int64_t end) {
    lanes.resize(std::max<size_t>(lanes.size(), end));
    undefined.resize(lanes.size());
    added_at.resize(CeilDiv(std::ssize(lanes), kLanesInGroup));
  }
  void NoteProduct(int64_t first, int64_t count, const Site* site) {
    std::fill(added_at.begin() + first / kLanesInGroup,
              added_at.begin() + CeilDiv(first + count, kLanesInGroup), site);
  }

  std::vector<uint32_t> lanes;
  std::vector<uint32_t> undefined;
  // For each group of lanes, the latest product in it that has not been popped, or null.
  std::vector<const Site*> added_at;
  Origin origin = kDefined;
};

struct Mxu {
  std::map<int64_t, Weights> staged;
  std::optional<Weights> loaded;
  Sums sums;
};

struct MatrixUnits : UnitState {
  static constexpr UnitStateSlot kSlot = UnitStateSlot::kMatrix;

  void End(const CoreExecution& execution) const override {
    for (const auto& [index, mxu] : units) {
      for (const auto& [staging, weights] : mxu.staged) {
        execution.Report(weights.pushed_at, Violation::LeftInMxu{index, "a staging register"});
      }
      const auto& sites = mxu.sums.added_at;
      const auto left =
          std::ranges::find_if(sites, [](const Site* site) { return site != nullptr; });
      if (left != sites.end()) execution.Report(*left, Violation::LeftInMxu{index, "the results"});
    }
  }

  std::map<int64_t, Mxu> units;
};

// The unit that an op names.
class UnitOf {
 public:
  UnitOf(const ir::Op& op, const OpBuilder& builder)
      : index_(op.Integer("mxu_index")), site_(op.site) {
    op.Require(index_ >= 0 && index_ < builder.chip().tensor_core.mxus, "one of the chip's MXUs");
  }

  Mxu& In(Frame& frame) const { return frame.State<MatrixUnits>().units[index_]; }
  const Site* site() const { return site_; }

  void Require(bool condition, const char* otherwise) const {
    if (condition) return;
    throw Fault(FindingKind::kInvalidKernel, absl::StrCat(otherwise, " (MXU ", index_, ")"), site_);
  }

 private:
  int64_t index_;
  const Site* site_;
};

const Shape& MatrixShapeOf(const ir::Op& op, const ir::Value& value) {
  op.Require(value.type.rank() == 2, "a matrix");
  return value.type.shape;
}

// The words are those of the TPU's compiler.
void RequireAccumulators(const ir::Op& op, const OpBuilder& builder, const char* name,
                         bool needed) {
  if ((builder.chip().generation >= kFirstGenerationWithAccumulators) == needed) return;
  op.Invalid(absl::StrCat(name, " not supported on TPU generations ",
                          needed ? "< " : ">= ", kFirstGenerationWithAccumulators));
}

// An address counts vector registers.
int64_t FirstAccumulatorLane(const ir::Op& op, const OpBuilder& builder) {
  const int64_t address = op.Integer("acc");
  op.Require(address >= 0 && address < kMaxAccumulatorAddress, "an accumulator's address");
  return address * builder.chip().tensor_core.sublanes * builder.chip().tensor_core.lanes;
}

void PushRhs(const ir::Op& op, OpBuilder& builder) {
  RequireValues(op, 1, 0);
  const Shape& shape = MatrixShapeOf(op, op.Operand(0));
  const bool transposed = op.Flag("transpose");
  const Weights empty = {op.Operand(0).type.element, shape[transposed ? 1 : 0],
                         shape[transposed ? 0 : 1], transposed, op.site};
  builder.Emit([empty, unit = UnitOf(op, builder), rhs = Port(builder, op.Operand(0)),
                staging = op.IntegerOr("staging_register", 0)](Frame& frame) {
    const auto [entry, was_free] = unit.In(frame).staged.emplace(staging, empty);
    unit.Require(was_free, "a staging register is pushed to again before it has been loaded");
    Weights& weights = entry->second;
    const Register& value = frame[rhs.slot];
    const HeldBytes shadow = ShadowOf(frame, rhs);
    weights.data.assign(value.data, value.data + value.bytes);
    weights.shadow.assign(shadow.data, shadow.data + value.bytes);
    weights.origin = value.origin;
  });
}

// Multiplies by a unit's loaded weights.
class Multiplication {
 public:
  Multiplication(const ir::Op& op, OpBuilder& builder)
      : unit_(op, builder), lhs_(builder, op.Operand(0)) {
    RequireValues(op, 1, 0);
    const Shape& shape = MatrixShapeOf(op, op.Operand(0));
    spec_ = TypedProduct(op, builder, lhs_.type, lhs_.type,
                         IsFloat(lhs_.type) ? ElementType::kF32 : ElementType::kI32);
    spec_.rows = shape[0];
    spec_.depth = shape[1];
    if (op.Find("load_staged_rhs") != nullptr) staging_ = op.Integer("load_staged_rhs");
  }

  const UnitOf& unit() const { return unit_; }

  // Adds the product to the unit's sums, from lane `first` on.
  void AddAt(Frame& frame, int64_t first) const {
    Mxu& mxu = unit_.In(frame);
    const Weights& weights = Load(mxu);
    simd::GemmSpec spec = spec_;
    spec.rhs = weights.type;
    spec.columns = weights.columns;
    spec.rhs_transposed = weights.transposed;
    mxu.sums.Reach(first + spec.rows * spec.columns);
    mxu.sums.NoteProduct(first, spec.rows * spec.columns, unit_.site());
    std::byte* sums = simd::BytesOf(&mxu.sums.lanes[first]);
    Multiply(frame, simd::Gemm(spec), {frame[lhs_.slot].data, weights.data.data(), sums, sums},
             lhs_.reference);

    const Origin origin = std::max(frame[lhs_.slot].origin, weights.origin);
    if (origin == kDefined) return;
    mxu.sums.origin = std::max(mxu.sums.origin, origin);
    FlagUndefinedProducts(spec, ShadowOf(frame, lhs_).data, weights.shadow.data(),
                          simd::BytesOf(&mxu.sums.undefined[first]));
  }

 private:
  const Weights& Load(Mxu& mxu) const {
    if (staging_.has_value()) {
      auto staged = mxu.staged.extract(*staging_);
      unit_.Require(!staged.empty(), "nothing has been pushed to the staging register");
      mxu.loaded = std::move(staged.mapped());
    }
    unit_.Require(mxu.loaded.has_value(), "no right operand has been loaded");
    const Weights& weights = *mxu.loaded;  // NOLINT(bugprone-unchecked-optional-access)
    unit_.Require(weights.depth == spec_.depth && IsInteger(weights.type) == spec_.integer,
                  "the left operand does not match the loaded right one");
    return weights;
  }

  UnitOf unit_;
  Port lhs_;
  simd::GemmSpec spec_;
  std::optional<int64_t> staging_;
};

Port PoppedResultOf(const ir::Op& op, OpBuilder& builder) {
  RequireValues(op, 0);
  op.Require(op.Result().type.rank() == 2 && BitsOf(op.Result().type.element) == 32,
             "a matrix of 32-bit elements");
  return {builder, op.Result()};
}

void Read(Frame& frame, const Sums& sums, int64_t first, const Port& result) {
  simd::Convert({}, simd::BytesOf(&sums.lanes[first]), frame.Allocate(result.slot),
                result.elements);
  if (sums.origin == kDefined) return;
  SetUndefinedWhere(frame, result, sums.origin, simd::BytesOf(&sums.undefined[first]));
}

void Accumulate(const ir::Op& op, OpBuilder& builder) {
  RequireAccumulators(op, builder, "MatmulAccLhsOp", true);
  builder.Emit([product = Multiplication(op, builder), first = FirstAccumulatorLane(op, builder)](
                   Frame& frame) { product.AddAt(frame, first); });
}

// Reads an accumulator and zeroes it.
void PopAccumulator(const ir::Op& op, OpBuilder& builder) {
  RequireAccumulators(op, builder, "MatmulPopOp", true);
  builder.Emit([unit = UnitOf(op, builder), result = PoppedResultOf(op, builder),
                first = FirstAccumulatorLane(op, builder)](Frame& frame) {
    Sums& sums = unit.In(frame).sums;
    sums.Reach(first + result.elements);
    Read(frame, sums, first, result);
    std::fill_n(&sums.lanes[first], result.elements, 0);
    std::fill_n(&sums.undefined[first], result.elements, 0);
    sums.NoteProduct(first, result.elements, nullptr);
  });
}

void Enqueue(const ir::Op& op, OpBuilder& builder) {
  RequireAccumulators(op, builder, "MatmulLhsFifoOp", false);
  builder.Emit([product = Multiplication(op, builder),
                limit = kRowsThatOverflow * builder.chip().tensor_core.mxu_side](Frame& frame) {
    const std::vector<uint32_t>& queue = product.unit().In(frame).sums.lanes;
    product.AddAt(frame, std::ssize(queue));
    product.unit().Require(std::ssize(queue) < limit,
                           "Cannot schedule FIFO push instruction when the FIFO is full");
  });
}

void Dequeue(const ir::Op& op, OpBuilder& builder) {
  RequireAccumulators(op, builder, "MatmulPopFifoOp", false);
  builder.Emit([unit = UnitOf(op, builder), result = PoppedResultOf(op, builder)](Frame& frame) {
    Sums& queue = unit.In(frame).sums;
    unit.Require(std::ssize(queue.lanes) >= result.elements,
                 "Cannot schedule FIFO pop instruction when the FIFO is empty");
    Read(frame, queue, 0, result);
    for (auto* part : {&queue.lanes, &queue.undefined}) {
      part->erase(part->begin(), part->begin() + result.elements);
    }
    const int64_t groups_left = CeilDiv(std::ssize(queue.lanes), Sums::kLanesInGroup);
    queue.added_at.erase(queue.added_at.begin(), queue.added_at.end() - groups_left);
  });
}

using enum Effect;
constexpr auto kMxuOps = std::to_array<OpDefinition>({
    {"tpu.matmul_push_rhs", kUnitState, PushRhs, cost::PushWeights},
    {"tpu.matmul_acc_lhs", kUnitState, Accumulate, cost::StreamRows},
    {"tpu.matmul_pop", kUnitState, PopAccumulator, cost::PopSums},
    {"tpu.matmul_lhs_fifo", kUnitState, Enqueue, cost::StreamRows},
    {"tpu.matmul_pop_fifo", kUnitState, Dequeue, cost::PopSums},
});

}  // namespace

std::span<const OpDefinition> MxuOps() { return kMxuOps; }

}  // namespace pallas_sim::compute
