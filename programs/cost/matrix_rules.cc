#include <algorithm>
#include <cmath>

#include "programs/cost/layout.h"
#include "programs/cost/rules.h"

namespace pallas_sim::cost {
namespace {

// A higher precision splits each operand into bf16 terms, and keeps some of their products.
double PassesFor(std::string_view precision) {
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

double WeightLoadCycles(ElementType type, const Chip& chip) {
  return chip.matrix.weight_load_cycles * BitsOf(type) / 16;
}

}  // namespace

// The right operand is cut into tiles of the MXU's size. Each is loaded into an MXU, and then all
// rows of the left operand stream through it while the next one loads.
Demand MatrixProduct(const ir::Op& op, const Context& context, const ProductShape& product) {
  const Chip& chip = context.chip;
  const ir::Type& lhs = op.Operand(0).type;
  const ir::Type& rhs = op.Operand(1).type;
  const int64_t side = chip.tensor_core.mxu_side;
  const double passes = lhs.element == ElementType::kF32 ? PassesFor(op.Word("precision")) : 1;
  const double rate = PeakRate(lhs.element, rhs.element, chip);

  const int64_t k_tiles = CeilDiv(product.k, side);
  const auto tiles =
      static_cast<double>(product.batch * k_tiles * CeilDiv(product.n, side)) * passes;
  // With fewer tiles than MXUs, several MXUs load the same tile and share out the rows.
  const double copies = std::max(1.0, std::floor(chip.tensor_core.mxus / tiles));
  const int64_t rows = RoundUp(product.m, chip.tensor_core.sublanes);
  const double streaming =
      static_cast<double>(rows * side * side) / (rate * chip.matrix.efficiency) / copies;
  // Rows of a tile that lie beyond the operand are not loaded.
  const double loading = WeightLoadCycles(rhs.element, chip) * static_cast<double>(product.k) /
                         static_cast<double>(k_tiles * side);

  Demand demand;
  demand[Unit::kMatrix] =
      tiles * copies * (std::max(streaming, loading) + chip.matrix.tile_switch_cycles);
  demand.useful_matrix_slots = static_cast<double>(product.batch * product.m * product.k) *
                               static_cast<double>(product.n) * passes / rate;
  demand.latency = static_cast<double>(chip.matrix.latency) + loading;

  const double partial_sums = chip.matrix.accumulates ? 1 : static_cast<double>(k_tiles) * passes;
  demand[Unit::kVector] = context.layouts.Registers(op.Result().type) *
                          (partial_sums - (op.Operand(2).IsFrom(Trait::kConstant) ? 1 : 0));
  if (passes > 1) {
    demand[Unit::kVector] += 4 * (context.layouts.Registers(lhs) + context.layouts.Registers(rhs));
  }
  // The MXU can load its weights transposed, but not take its rows that way.
  if (product.transposed_lhs) AddTranspose(lhs, context, demand);
  return demand;
}

Demand PushWeights(const ir::Op& op, const Context& context) {
  Demand demand = {.latency = WeightLoadCycles(op.Operand(0).type.element, context.chip)};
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
