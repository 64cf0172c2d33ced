#include <algorithm>
#include <cmath>

#include "programs/cost/rules.h"

namespace pallas_sim::cost {
namespace {

// A higher precision splits each operand into bf16 terms, and keeps some of their products.
double ProductsFor(std::string_view precision) {
  if (precision == "bf16x3") return 3;
  if (precision == "fp32") return 6;
  return precision == "bf16x9" ? 9 : 1;
}

// How many multiply-adds one MXU does in a cycle. The wider operand decides.
double PeakRate(ElementType lhs, ElementType rhs, const Chip& chip) {
  const int bits = std::max(BitsOf(lhs), BitsOf(rhs));
  const Chip::Matrix& matrix = chip.matrix;
  double ops = 0;
  if (IsInteger(lhs) && IsInteger(rhs)) {
    if (bits <= 4) ops = matrix.int4_ops_per_second;
    if (bits <= 8 && ops == 0) ops = matrix.int8_ops_per_second;
  } else if (bits <= 8) {
    ops = matrix.fp8_ops_per_second;
  }
  if (ops == 0) ops = matrix.bf16_ops_per_second;
  return ops / 2 / chip.clock_hz / (chip.tensor_core.per_chip * chip.tensor_core.mxus);
}

// Weights go in a row at a time, in the type that the MXU multiplies in.
double WeightLoadCycles(ElementType lhs, ElementType rhs, const Chip& chip) {
  return chip.matrix.weight_load_cycles * std::min(16, std::max(BitsOf(lhs), BitsOf(rhs))) / 16;
}

}  // namespace

// The right operand is cut into tiles of the MXU's size. Each is loaded into an MXU, and then all
// rows of the left operand stream through it while the next one loads.
Demand MatrixProduct(const ir::Op& op, const Context& context, const ProductShape& product) {
  const Chip& chip = context.chip;
  const Chip::TensorCore& core = chip.tensor_core;
  const ElementType lhs = op.Operand(0).type.element;
  const ElementType rhs = op.Operand(1).type.element;
  const int64_t side = core.mxu_side;
  const double products = lhs == ElementType::kF32 ? ProductsFor(op.Word("precision")) : 1;
  const double rate = PeakRate(lhs, rhs, chip);

  const int64_t k_tiles = CeilDiv(product.k, side);
  const int64_t n_tiles = CeilDiv(product.n, side);
  const double tiles = static_cast<double>(product.batch * k_tiles * n_tiles) * products;
  const int64_t rows = RoundUp(product.m, core.sublanes);
  // With fewer tiles than MXUs, several MXUs load the same tile and share out the rows.
  const double copies = std::clamp(std::floor(core.mxus / tiles), 1.0,
                                   static_cast<double>(CeilDiv(rows + 1, 2 * core.sublanes)));
  const double row_cycles = static_cast<double>(side * side) / (rate * chip.matrix.efficiency);
  const double streaming = static_cast<double>(rows) * row_cycles / copies;
  // Rows of a tile that lie beyond the operand are not loaded. Transposed ones take twice as long.
  const double loaded =
      product.has_transposed_weights
          ? 2.0 * static_cast<double>(product.n) / static_cast<double>(n_tiles * side)
          : static_cast<double>(product.k) / static_cast<double>(k_tiles * side);
  const double loading = WeightLoadCycles(lhs, rhs, chip) * loaded;
  const double pass = std::max(streaming, loading) + chip.matrix.tile_switch_cycles;
  const double passes = tiles * copies / core.mxus;

  Demand demand = OnUnit(Unit::kMatrix, tiles * copies * pass,
                         static_cast<double>(chip.matrix.latency) - core.sublanes * row_cycles);
  // A product that leaves MXUs idle is no quicker for it.
  demand.latency += pass * std::max(0.0, 1 - passes);
  demand.useful_matrix_slots = static_cast<double>(product.batch * product.m * product.k) *
                               static_cast<double>(product.n) * products / rate;
  const double each_batch = std::max(1.0, passes / static_cast<double>(product.batch));
  demand.passes = {.count = each_batch,
                   .column_groups = std::min(each_batch, static_cast<double>(n_tiles)),
                   .lead = std::min(streaming, loading)};

  const auto registers = [&](int64_t height, int64_t width) {
    return static_cast<double>(product.batch * CeilDiv(height, core.sublanes) *
                               CeilDiv(width, core.lanes));
  };
  const double partial_sums = chip.matrix.accumulates ? 1 : static_cast<double>(k_tiles) * products;
  demand[Unit::kVector] = registers(product.m, product.n) *
                          (partial_sums - (op.Operand(2).IsFrom(Trait::kConstant) ? 1 : 0));
  // An MXU that takes two rows in a cycle takes them packed.
  if (lhs == ElementType::kF32 && row_cycles < 1)
    demand[Unit::kVector] += registers(product.m, product.k) / 2;
  if (products > 1) {
    demand[Unit::kVector] +=
        4 * (registers(product.m, product.k) + registers(product.k, product.n));
  }
  return demand;
}

Demand PushWeights(const ir::Op& op, const Context& context) {
  const ElementType type = op.Operand(0).type.element;
  Demand demand = {.latency = WeightLoadCycles(type, type, context.chip)};
  demand[Unit::kMatrix] = context.chip.matrix.tile_switch_cycles;
  return demand;
}

Demand StreamRows(const ir::Op& op, const Context& context) {
  const Chip& chip = context.chip;
  const ir::Type& type = op.Operand(0).type;
  Demand demand;
  demand.useful_matrix_slots = static_cast<double>(type.elements() * chip.tensor_core.mxu_side) /
                               PeakRate(type.element, type.element, chip);
  demand[Unit::kMatrix] = demand.useful_matrix_slots / chip.matrix.efficiency;
  return demand;
}

Demand PopSums(const ir::Op& /*op*/, const Context& context) {
  return {.latency = static_cast<double>(context.chip.matrix.latency)};
}

}  // namespace pallas_sim::cost
