#include "programs/schedule/task_builder.h"

#include <cmath>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "programs/cost/rules.h"
#include "programs/schedule/memory_order.h"
#include "programs/schedule/spills.h"
#include "programs/schedule/step_demand.h"

namespace pallas_sim::schedule {
namespace {

using layout::Action;
using layout::Step;

// The order in which an op's data passes the units.
constexpr std::array kUnitsInOrder = {Unit::kScalar,         Unit::kLoad,      Unit::kMatrix,
                                      Unit::kTranscendental, Unit::kCrossLane, Unit::kVector,
                                      Unit::kStore};

// With all of them, long unrolled code would take quadratic time. The latest ones end last anyway.
constexpr size_t kTranscendentalsRemembered = 16;

// A step's result, as its readers see it.
struct Result {
  // What a reader of all of it needs.
  Need need;
  // It is made in so many groups of columns, each from its first row to its last. With none, the
  // compiler can make it in whatever order its readers like.
  double column_groups = 0;
  // The slices of it that are read so far end here.
  double sliced = 0;
};

class TaskBuilder {
 public:
  explicit TaskBuilder(const FunctionFacts& function)
      : function_(function),
        steps_(function.code.steps),
        memory_(function.roots, function.core == CoreKind::kTensorCore
                                    ? static_cast<double>(function.chip.tensor_core.store_latency)
                                    : 1) {}

  void AddRound(std::span<const int> steps, bool is_last, bool is_independent) {
    memory_.BeginRound(is_independent);
    std::vector<std::pair<int, Result>> carried;
    for (const auto& [argument, yielded] : carried_) {
      if (const auto found = results_.find(yielded); found != results_.end()) {
        carried.emplace_back(argument, found->second);
      }
    }
    for (const auto& [argument, result] : carried) results_[argument] = result;
    for (const int index : steps) {
      const Step& step = steps_[index];
      if (step.op->Has(Trait::kTerminator) && step.action == Action::kWholeOp && !is_last) continue;
      if (step.count == 0 && step.inputs.empty()) continue;
      const Result result = Add(step);
      results_[index] = result;
      if (result.need.task >= 0 && is_last && function_.is_read_elsewhere[index]) {
        built_.tasks[result.need.task].is_bequeathed = true;
      }
    }
  }

  // It counts, compares and branches.
  void AddEndOfLoop(const ir::Op& loop) {
    const cost::Context context = {function_.chip, function_.core};
    const Need compared = Place(loop, cost::Alu<2>(loop, context), {}, 0, 2);
    Place(loop, cost::Branch(loop, context), {compared}, 0, 1);
  }

  BuiltTasks Finish() && { return std::move(built_); }

 private:
  using Needs = decltype(Task::needs);

  // A value from other code gets its task when it is first read.
  Result& ResultOf(int index, const ir::Op& reader) {
    const auto [entry, is_new] = results_.try_emplace(index);
    const Step& step = steps_[index];
    if (!is_new) return entry->second;
    if (step.carried_from >= 0) carried_.emplace_back(index, step.carried_from);
    if (step.registers > 0 && step.action != Action::kSplat) {
      entry->second.need.task = static_cast<int>(built_.tasks.size());
      built_.tasks.push_back({.parts = step.registers,
                              .registers = step.registers,
                              .source = Task::Source::kInMemory,
                              .is_inherited = true,
                              .op = &reader});
    }
    return entry->second;
  }

  Result Add(const Step& step) {
    Needs needs;
    double groups = 0;
    const bool folds = step.action == Action::kAlu &&
                       step.op->Has(Trait::kReduction | Trait::kIndexReduction) &&
                       !step.is_relayout && step.count > 0;
    bool ends_at_once = false;
    for (const layout::Input& input : step.inputs) {
      Result& source = ResultOf(input.step, *step.op);
      Need need = source.need;
      if (need.task < 0) continue;
      if (input.share < 1) {
        // Slices are taken to be read in order.
        const double begin = source.sliced + input.share > 1.001 ? 0 : source.sliced;
        source.sliced = begin + input.share;
        need.from = source.need.At(begin);
        need.to = source.need.At(source.sliced);
        need.share *= input.share;
      }
      if (input.is_needed_at_once && folds) {
        ends_at_once = true;
      } else if (input.is_needed_at_once && step.action != Action::kMatmul) {
        need.from = need.to = need.At(1);
      } else if (folds && source.column_groups > 1) {
        // A row is complete only with the last group.
        need.from = need.At(1 - 1 / source.column_groups);
      }
      if (source.column_groups > 0 && need.from < need.to) {
        groups = groups == 0 ? source.column_groups : std::min(groups, source.column_groups);
      }
      needs.push_back(need);
    }
    const bool is_free = step.is_relayout && function_.are_relayouts_free;
    const cost::Demand demand =
        is_free ? cost::Demand() : DemandOf(step, function_.code, function_.chip, function_.core);
    if (demand[Unit::kMatrix] > 0 || step.op->effect() == Effect::kUnitState) {
      return {AddProduct(step, demand, needs), demand.passes.column_groups};
    }
    Result result = {Place(*step.op, demand, needs, step.registers, step.count),
                     folds ? 1 : groups};
    if (ends_at_once) result.need.from = 1;
    Count(step, demand, result.need);
    return result;
  }

  // The MXUs take their work in the program's order, unless the registers can hold what one
  // matmul makes ahead of its turn.
  Need AddProduct(const Step& step, const cost::Demand& demand, Needs needs) {
    const double passes = demand.passes.count;
    if (step.action == Action::kMatmul) {
      const Result rows = ResultOf(step.inputs[0].step, *step.op);
      const Need weights = ResultOf(step.inputs[1].step, *step.op).need;
      for (Need& need : needs) {
        if (need.task == weights.task) {
          // Each pass needs its own tiles, and the first pass all the rows.
          need.from = need.At(1 / passes);
          need.delay += demand.passes.lead;
        } else if (need.task == rows.need.task) {
          // A pass over some of their columns needs only those, unless each row is made whole.
          const double lead = rows.column_groups == 1 ? passes : demand.passes.column_groups;
          need.to = need.from + (need.to - need.from) * lead;
        }
      }
    }
    if (last_product_ >= 0) {
      const double widest = std::max(step.registers, built_.tasks[last_product_].registers);
      if (step.action != Action::kMatmul || widest >= function_.chip.tensor_core.vector_registers) {
        needs.push_back({.task = last_product_, .from = 1, .reads_result = false});
      }
    }
    last_product_ = static_cast<int>(built_.tasks.size());
    const Need result = Place(*step.op, demand, needs, step.registers, step.count);
    if (last_product_ == std::ssize(built_.tasks)) last_product_ = result.task;
    built_.useful_matrix_cycles += demand.useful_matrix_slots / function_.chip.tensor_core.mxus;
    Count(step, demand, result);
    return result;
  }

  // Adds one task for each unit that the demand has, and returns what a reader of its result needs.
  Need Place(const ir::Op& op, const cost::Demand& demand, Needs needs, double registers,
             double ops) {
    Need result;
    double latency = demand.latency;
    for (const Unit unit : kUnitsInOrder) {
      if (demand[unit] == 0) continue;
      Task& task = built_.tasks.emplace_back();
      task = {.unit = unit,
              .cycles = demand[unit] / UnitsOf(unit, function_.chip, function_.core),
              .ops = std::max(1.0, unit == Unit::kScalar ? 1 : ops),
              .needs = std::move(needs),
              .parts = registers,
              .registers = unit == Unit::kStore ? 0 : registers,
              .source = unit == Unit::kLoad ? Task::Source::kInMemory : Task::Source::kComputed,
              .op = &op};
      if (unit == Unit::kTranscendental) QueueTranscendental(task);
      // A latency counts from the issue of an op, and a task's progress from the end of it.
      const double issue =
          unit == Unit::kMatrix ? 0 : task.cycles / std::max(task.ops, demand[unit]);
      task.latency = std::max(0.0, std::exchange(latency, 0) - issue);
      result = {.task = static_cast<int>(built_.tasks.size()) - 1, .delay = task.latency};
      needs = {result};
      memory_.Add(built_.tasks);
    }
    if (result.task >= 0) return result;
    if (latency == 0 && needs.size() <= 1 && op.effect() != Effect::kStep) {
      return needs.empty() ? result : needs[0];
    }
    built_.tasks.push_back(
        {.latency = latency, .needs = std::move(needs), .parts = registers, .op = &op});
    if (op.effect() == Effect::kStep) memory_.Add(built_.tasks);
    return {.task = static_cast<int>(built_.tasks.size()) - 1, .delay = latency};
  }

  // The task is the last so far. The compiler does not look far ahead, so it follows those that
  // come before the latest matmul, unless the results of both can wait in registers.
  void QueueTranscendental(Task& task) {
    const Chip& chip = function_.chip;
    task.stall_beside_matrix =
        task.cycles / chip.tensor_core.transcendental_cycles * chip.matrix.transcendental_stall;
    if (!transcendentals_.empty() && transcendentals_.back() < last_product_) {
      transcendentals_before_product_ = std::exchange(transcendentals_, {});
    }
    if (transcendentals_.size() == kTranscendentalsRemembered) {
      transcendentals_.erase(transcendentals_.begin());
    }
    transcendentals_.push_back(static_cast<int>(built_.tasks.size()) - 1);
    for (const int earlier : transcendentals_before_product_) {
      const double widest = std::max(task.registers, built_.tasks[earlier].registers);
      if (widest >= RegistersForWaits(chip.tensor_core)) {
        task.needs.push_back({.task = earlier, .from = 1, .reads_result = false});
      }
    }
  }

  void Count(const Step& step, const cost::Demand& demand, const Need& result) {
    const bool is_on_vectors = std::ranges::any_of(
        kUnitsInOrder, [&](Unit unit) { return unit != Unit::kScalar && demand[unit] > 0; });
    if (!is_on_vectors) return;
    const int64_t ops = std::llround(step.count);
    built_.tasks[result.task].use = {.ops = ops, .relayouts = step.is_relayout ? ops : 0};
  }

  const FunctionFacts& function_;
  const std::vector<Step>& steps_;
  MemoryOrder memory_;
  BuiltTasks built_;
  absl::flat_hash_map<int, Result> results_;
  // The steps that name a loop's carried values, and those that make them for the next round.
  std::vector<std::pair<int, int>> carried_;
  int last_product_ = -1;
  std::vector<int> transcendentals_;
  std::vector<int> transcendentals_before_product_;
};

}  // namespace

BuiltTasks BuildTasks(const FunctionFacts& function, std::span<const int> steps, const ir::Op* loop,
                      Rounds rounds) {
  TaskBuilder builder(function);
  for (int round = 1; round <= rounds.count; ++round) {
    builder.AddRound(steps, round == rounds.count, rounds.are_independent);
  }
  if (loop != nullptr) builder.AddEndOfLoop(*loop);
  return std::move(builder).Finish();
}

}  // namespace pallas_sim::schedule
