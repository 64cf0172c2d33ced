// A block is one stretch of a VLIW schedule. The compiler cuts each op into registers and
// interleaves them, so the units overlap: the block takes a little longer than its busiest unit,
// plus the longest chain of latencies and stalls through its dependencies.

#include "programs/cost/block_cost.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "programs/cost/demand.h"
#include "programs/cost/layout.h"
#include "programs/cost/repeats.h"

namespace pallas_sim {
namespace {

using cost::Demand;
using UnitTimes = std::array<double, kUnitCount>;

// How many units of each kind a core has, in the order of Unit.
UnitTimes UnitsOf(const Chip& chip, CoreKind core) {
  const Chip::TensorCore& units = chip.tensor_core;
  const auto counts =
      core == CoreKind::kTensorCore
          ? std::array{units.scalar_slots, units.vector_alus,   1,         units.cross_lane_units,
                       units.vector_loads, units.vector_stores, units.mxus}
          : std::array{
                units.scalar_slots, std::max(1, chip.sparse_core.vector_alus), 1, 1, 1, 1, 1};
  UnitTimes result;
  std::ranges::copy(counts, result.begin());
  if (core != CoreKind::kTensorCore) return result;
  for (const Unit unit : {Unit::kVector, Unit::kLoad, Unit::kStore}) {
    result[static_cast<size_t>(unit)] *= units.slot_efficiency;
  }
  return result;
}

// The p-norm: the longest time, and more the nearer the others come to it.
double Overlapped(const UnitTimes& times, double exponent) {
  const double longest = std::ranges::max(times);
  if (longest == 0) return 0;
  double sum = 0;
  for (const double time : times) {
    if (time > 0) sum += std::pow(time / longest, exponent);
  }
  return longest * std::pow(sum, 1 / exponent);
}

class Schedule {
 public:
  Schedule(const Chip& chip, CoreKind core)
      : chip_(chip), core_(core), units_(UnitsOf(chip, core)), layouts_(chip, core) {}

  void Add(const ir::Op& op) {
    layouts_.Define(op);
    Demand demand;
    if (repeats_.Add(op)) {
      demand[Unit::kLoad] = SpilledRegisters(op.Result(), true);
    } else {
      demand = cost::DemandOf(op, {chip_, core_, layouts_});
      AddSpills(op, demand);
    }

    Placed placed = {.site = op.site};
    for (size_t unit = 0; unit < kUnitCount; ++unit) {
      placed.times[unit] = demand.slots[unit] / units_[unit];
      busy_[unit] += placed.times[unit];
    }
    useful_matrix_ += demand.useful_matrix_slots / units_[static_cast<size_t>(Unit::kMatrix)];
    placed.latency = demand.latency;
    for (const ir::Value* operand : op.operands) {
      if (const auto found = makers_.find(operand); found != makers_.end()) {
        inputs_.push_back(found->second);
      }
    }
    placed.inputs_end = inputs_.size();
    for (const ir::Value* result : op.results) makers_.emplace(result, ops_.size());
    ops_.push_back(placed);
  }

  Work Finish() const {
    const double throughput = Overlapped(busy_, chip_.tensor_core.overlap_exponent);
    const double scalar = busy_[static_cast<size_t>(Unit::kScalar)];
    // Scalar ops fill each other's latencies.
    const double chain = std::max(0.0, LongestChain() - scalar);
    Work work = {.cycles = static_cast<Cycles>(std::ceil(throughput + chain)),
                 .busy = busy_,
                 .useful_matrix_cycles = useful_matrix_};
    work.lines = Blame(work.cycles);
    return work;
  }

 private:
  struct Placed {
    const Site* site = nullptr;
    UnitTimes times = {};
    double latency = 0;
    // The op's entries of `inputs_` end here. They begin where the previous op's entries end.
    size_t inputs_end = 0;
  };

  // A value that is used once flows to its user a register at a time. One that is used again, or in
  // another block, has to be kept, and what the registers cannot hold goes through VMEM.
  double SpilledRegisters(const ir::Value& value, bool crosses_blocks) const {
    if (!value.type.is_vector() || (value.uses <= 1 && !crosses_blocks)) return 0;
    const Chip::TensorCore& core = chip_.tensor_core;
    return core.spill_fraction *
           std::max(0.0, layouts_.Registers(value) - core.vector_registers / 2.0);
  }

  void AddSpills(const ir::Op& op, Demand& demand) const {
    // What was loaded can be loaded again, and needs no store.
    const bool loads = demand[Unit::kLoad] > 0;
    for (const ir::Value* operand : op.operands) {
      demand[Unit::kLoad] += SpilledRegisters(*operand, !makers_.contains(operand));
    }
    for (const ir::Value* result : op.results) {
      if (!loads) demand[Unit::kStore] += SpilledRegisters(*result, op.Has(Trait::kMatrixProduct));
    }
  }

  // Time on the busiest unit is already paid for. On any other, an op holds up its users a little.
  double LongestChain() const {
    const auto busiest = std::ranges::max_element(busy_) - busy_.begin();
    std::vector<double> ready_at(ops_.size());
    double longest = 0;
    size_t input = 0;
    for (size_t i = 0; i < ops_.size(); ++i) {
      double begin = 0;
      for (; input < ops_[i].inputs_end; ++input) begin = std::max(begin, ready_at[inputs_[input]]);
      const double exposed = std::ranges::max(ops_[i].times) - ops_[i].times[busiest];
      ready_at[i] = begin + ops_[i].latency + chip_.tensor_core.dependency_stall * exposed;
      longest = std::max(longest, ready_at[i]);
    }
    return longest;
  }

  // An op is to blame for its time on each unit, as far as that unit holds the block up.
  std::vector<Work::Line> Blame(Cycles cycles) const {
    if (cycles == 0) return {};
    const double busiest = std::max(std::ranges::max(busy_), 1e-9);
    UnitTimes weights;
    for (size_t unit = 0; unit < kUnitCount; ++unit) {
      weights[unit] = std::pow(busy_[unit] / busiest, chip_.tensor_core.overlap_exponent - 1);
    }
    absl::flat_hash_map<const Site*, size_t> line_of;
    std::vector<Work::Line> lines;
    std::vector<double> shares;
    for (const Placed& op : ops_) {
      const auto [entry, added] = line_of.emplace(op.site, lines.size());
      if (added) {
        lines.push_back({op.site, 0});
        shares.push_back(0);
      }
      shares[entry->second] +=
          std::inner_product(op.times.begin(), op.times.end(), weights.begin(), op.latency);
    }
    const double total = std::accumulate(shares.begin(), shares.end(), 0.0);
    double so_far = 0;
    Cycles given = 0;
    for (size_t i = 0; i < lines.size(); ++i) {
      so_far += shares[i];
      lines[i].cycles = std::llround(static_cast<double>(cycles) * so_far / total) - given;
      given += lines[i].cycles;
    }
    std::erase_if(lines, [](const Work::Line& line) { return line.cycles == 0; });
    return lines;
  }

  const Chip& chip_;
  CoreKind core_;
  UnitTimes units_;
  cost::Layouts layouts_;
  cost::Repeats repeats_;
  std::vector<Placed> ops_;
  // Indices into `ops_`.
  std::vector<size_t> inputs_;
  absl::flat_hash_map<const ir::Value*, size_t> makers_;
  UnitTimes busy_ = {};
  double useful_matrix_ = 0;
};

}  // namespace

Work CostOfBlock(std::span<const ir::Op* const> ops, const Chip& chip, CoreKind core) {
  Schedule schedule(chip, core);
  for (const ir::Op* op : ops) schedule.Add(*op);
  return schedule.Finish();
}

}  // namespace pallas_sim
