#include "programs/schedule/charges.h"

#include <algorithm>
#include <cmath>

#include "absl/container/flat_hash_map.h"
#include "programs/schedule/list_scheduler.h"
#include "programs/schedule/savings.h"
#include "programs/schedule/spills.h"
#include "programs/schedule/task_builder.h"

namespace pallas_sim::schedule {
namespace {

// More rounds than these, or than so many steps in all, hide next to nothing more.
constexpr int64_t kMostRounds = 32;
constexpr int64_t kMostUnrolledSteps = 2048;
// A subcore's compiler begins a round of a `parallel_loop` while earlier ones still run.
constexpr int64_t kRoundsInFlight = 16;

struct Scheduled {
  BuiltTasks built;
  Schedule schedule;
};

Scheduled ScheduleRounds(const FunctionFacts& function, std::span<const int> steps,
                         const ir::Op* loop, Rounds rounds) {
  BuiltTasks built = BuildTasks(function, steps, loop, rounds);
  if (function.core == CoreKind::kTensorCore) {
    built.tasks = WithSpills(std::move(built.tasks), function.chip.tensor_core);
  }
  Schedule schedule = ListSchedule(built.tasks);
  return {std::move(built), std::move(schedule)};
}

int MostRounds(const StraightCode& code, size_t steps) {
  const bool is_whole_body =
      code.loop != nullptr && code.pieces.front().ops.data() == code.loop->Region(0).ops.data();
  if (!is_whole_body) return 1;
  return static_cast<int>(
      std::clamp<int64_t>(kMostUnrolledSteps / static_cast<int64_t>(steps + 1), 2, kMostRounds));
}

Rounds RoundsOf(const StraightCode& code, size_t steps) {
  const ir::Op* loop = code.loop;
  if (loop == nullptr) return {};
  const bool is_parallel = loop->Find("sc.parallel_access") != nullptr;
  const int64_t asked =
      std::max({loop->IntegerOr("tpu.late_unroll", 1), loop->IntegerOr("sc.loop_unroll_factor", 1),
                is_parallel ? kRoundsInFlight : 1});
  return {static_cast<int>(std::min<int64_t>(asked, MostRounds(code, steps))), is_parallel};
}

// What the tasks of one op add up to.
struct OpShare {
  double end = 0;
  double critical_cycles = 0;
  std::array<double, kUnitCount> busy = {};
  RegisterUse use;
};
using OpShares = absl::flat_hash_map<const ir::Op*, OpShare>;

OpShares SharesOf(const Scheduled& scheduled, const StraightCode& code) {
  OpShares shares;
  const Tasks& tasks = scheduled.built.tasks;
  for (size_t i = 0; i < tasks.size(); ++i) {
    const Task& task = tasks[i];
    OpShare& share = shares[task.op == code.loop ? code.pieces.back().ops.back() : task.op];
    share.end = std::max(share.end, scheduled.schedule.ends[i]);
    share.critical_cycles += scheduled.schedule.critical_cycles[i];
    if (task.unit.has_value()) share.busy[static_cast<size_t>(*task.unit)] += task.cycles;
    share.use.ops += task.use.ops;
    share.use.relayouts += task.use.relayouts;
    share.use.spills += task.use.spills;
  }
  return shares;
}

// Deals `cycles` out to the lines of the pieces, by their shares of the critical path.
void Blame(std::span<const Piece> pieces, Cycles cycles, const OpShares& shares) {
  double total = 0;
  for (const Piece& piece : pieces) {
    for (const ir::Op* op : piece.ops) {
      if (const auto found = shares.find(op); found != shares.end())
        total += found->second.critical_cycles;
    }
  }
  double so_far = 0;
  Cycles dealt = 0;
  for (const Piece& piece : pieces) {
    Work& work = *piece.work;
    absl::flat_hash_map<const Site*, size_t> line_of;
    for (const ir::Op* const& op : piece.ops) {
      const auto found = shares.find(op);
      const OpShare share = found != shares.end() ? found->second : OpShare();
      so_far += share.critical_cycles;
      const bool is_last = &op == &pieces.back().ops.back();
      const Cycles due = is_last     ? cycles
                         : total > 0 ? std::llround(static_cast<double>(cycles) * so_far / total)
                                     : 0;
      for (size_t unit = 0; unit < kUnitCount; ++unit) work.busy[unit] += share.busy[unit];
      if (due == dealt && share.use == RegisterUse()) continue;
      const auto [entry, is_new] = line_of.emplace(op->site, work.lines.size());
      if (is_new) work.lines.push_back({op->site});
      Work::Line& line = work.lines[entry->second];
      line.cycles += due - dealt;
      work.cycles += due - std::exchange(dealt, due);
      line.registers.ops += share.use.ops;
      line.registers.relayouts += share.use.relayouts;
      line.registers.spills += share.use.spills;
    }
  }
}

// The ops of one piece can run in the time of another, which then counts them as its own.
void SpreadBusyCycles(std::span<const Piece> pieces, double useful_matrix_cycles) {
  constexpr auto kMatrix = static_cast<size_t>(Unit::kMatrix);
  std::array<double, kUnitCount> left = {};
  for (int lap = 0; lap < 2; ++lap) {
    for (const Piece& piece : pieces) {
      for (size_t unit = 0; unit < kUnitCount; ++unit) {
        double& busy = piece.work->busy[unit];
        left[unit] += busy;
        busy = std::min(left[unit], static_cast<double>(piece.work->cycles));
        left[unit] -= busy;
      }
    }
  }
  double matrix = 0;
  for (const Piece& piece : pieces) matrix += piece.work->busy[kMatrix];
  for (const Piece& piece : pieces) {
    const double busy = piece.work->busy[kMatrix];
    if (busy > 0)
      piece.work->useful_matrix_cycles = std::min(busy, useful_matrix_cycles * busy / matrix);
  }
}

void ChargeCode(const StraightCode& code, std::span<const int> steps,
                const FunctionFacts& function) {
  const Scheduled once = ScheduleRounds(function, steps, code.loop, {});
  double scale = 1;
  if (const Rounds rounds = RoundsOf(code, steps.size()); rounds.count > 1) {
    const double all = ScheduleRounds(function, steps, code.loop, rounds).schedule.cycles;
    scale = std::min(1.0, all / rounds.count / once.schedule.cycles);
  }
  const OpShares shares = SharesOf(once, code);
  const std::span<const Piece> pieces = code.pieces;
  size_t first = 0;
  Cycles charged = 0;
  for (size_t i = 0; i < pieces.size(); ++i) {
    const ir::Op* last = pieces[i].ops.back();
    const bool ends_code = i + 1 == pieces.size();
    if (!ends_code && last->effect() != Effect::kStep) continue;
    // A loop without a round has no tasks.
    const auto own = shares.find(last);
    const double time = ends_code             ? once.schedule.cycles
                        : own != shares.end() ? own->second.end
                                              : 0;
    const Cycles due = std::max(charged, static_cast<Cycles>(std::ceil(time * scale - 1e-6)));
    Blame(pieces.subspan(first, i + 1 - first), due - std::exchange(charged, due), shares);
    first = i + 1;
  }
  SpreadBusyCycles(pieces, once.built.useful_matrix_cycles);
  NoteSavings(code, steps, function, RoundsOf(code, steps.size()), MostRounds(code, steps.size()),
              [&](const FunctionFacts& facts, Rounds rounds) {
                return ScheduleRounds(facts, steps, code.loop, rounds).schedule.cycles /
                       rounds.count;
              });
}

}  // namespace

void Charge(std::span<const StraightCode> function, const layout::RegisterCode& code,
            std::span<const int> roots, const Chip& chip, CoreKind core) {
  absl::flat_hash_map<const ir::Op*, int> code_of;
  for (int i = 0; i < std::ssize(function); ++i) {
    for (const Piece& piece : function[i].pieces) {
      for (const ir::Op* op : piece.ops) code_of.emplace(op, i);
    }
  }
  std::vector<int> homes;
  std::vector<std::vector<int>> steps(function.size());
  FunctionFacts facts = {code, chip, core, roots, std::vector<bool>(code.steps.size())};
  for (const layout::Step& step : code.steps) {
    const int home = code_of.at(step.op);
    steps[home].push_back(static_cast<int>(homes.size()));
    homes.push_back(home);
    const bool hands_on =
        step.action == layout::Action::kWholeOp && step.op->effect() == Effect::kControl;
    for (const layout::Input& input : step.inputs) {
      if (hands_on || homes[input.step] != home) facts.is_read_elsewhere[input.step] = true;
    }
  }
  for (size_t i = 0; i < function.size(); ++i) ChargeCode(function[i], steps[i], facts);
}

void TimeAccesses(const StraightCode& code, AccessTimes& times) {
  const auto is_ref = [](const ir::Value* value) { return value->type.is_memref(); };
  for (const Piece& piece : code.pieces) {
    auto line = piece.work->lines.begin();
    Cycles offset = 0;
    for (const ir::Op* op : piece.ops) {
      if (offset > 0 && std::ranges::any_of(op->operands, is_ref)) {
        times.offsets.try_emplace(op->site, offset);
      }
      if (line != piece.work->lines.end() && line->site == op->site) offset += line++->cycles;
    }
  }
}

}  // namespace pallas_sim::schedule
