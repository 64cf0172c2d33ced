#include "runtime/scripted_launch.h"

#include <numeric>

#include "runtime/schedules/other_schedules.h"

namespace pallas_sim {
namespace {

constexpr int kSemaphores = 4;

const Chip& TheChip() {
  static const Chip chip = *LoadChip("v6e");
  return chip;
}

const Topology& OneDevice() {
  static const Topology topology = *Topology::Create(TheChip(), 1, "");
  return topology;
}

FindingPolicy AllowingAllButRaces() {
  using enum FindingKind;
  return {.allow = {{kDeadlock}, {kDmaInFlight}, {kSemaphoreNotDrained}, {kScheduleDependent}}};
}

std::shared_ptr<const KernelCall> CallOf(int subcores, ScriptedLaunch::Script script) {
  auto program = std::make_shared<Program>();
  program->site = ScriptedLaunch::Line(1000);
  program->operand_count = program->result_count = 2;
  for (const int array : {0, 1}) {
    program->allocations.push_back({.name = array == 0 ? "memory" : "seen",
                                    .shape = {ScriptedLaunch::kWords},
                                    .sharing = Sharing::kDevice,
                                    .operand = array,
                                    .result = array,
                                    .written = true});
  }
  program->allocations.push_back({.name = "sems",
                                  .space = MemorySpace::kSemaphore,
                                  .type = ElementType::kDmaSemaphore,
                                  .shape = {kSemaphores},
                                  .sharing = Sharing::kDevice,
                                  .semaphore_array = std::make_shared<const Semaphore::Array>(
                                      Semaphore::Array{"sems", {kSemaphores}})});
  CoreProgram& part = program->core_programs.emplace_back();
  part.kind = CoreKind::kVectorSubcore;
  part.subcores = subcores;
  part.body.code.Append([script = std::move(script)](Frame& frame) {
    CoreExecution& execution = frame.execution();
    const auto all_of = [&](int index) { return View::Of(execution.Instance(index)); };
    script(execution.core().id.subcore, {execution, all_of(0), all_of(1), all_of(2)});
  });
  return std::make_shared<const KernelCall>(
      KernelCall{.spec = {.name = "kernel"}, .site = program->site, .program = program});
}

}  // namespace

View ScriptedLaunch::Scene::Semaphore(int number) const {
  View one = semaphores;
  one.Slice(0, number, 1, 1);
  return one;
}

const Site* ScriptedLaunch::Line(int line) {
  static SiteTable sites;
  return sites.Intern({.file = "k.py", .line = line});
}

ScriptedLaunch::ScriptedLaunch(int subcores, EngineOptions options, Script script)
    : log_(AllowingAllButRaces(), options.seed),
      checks_(events_),
      machine_(TheChip(), OneDevice(), events_, options, [](std::string_view /*line*/) {}),
      inputs_(size_t{2} * kWords),
      results_(size_t{2} * kWords) {
  events_.Subscribe(log_);
  events_.Subscribe(*this);
  std::iota(inputs_.begin(), inputs_.begin() + kWords, 1000);
  const auto arrays = [](std::vector<int32_t>& words) -> std::vector<HostArray> {
    return {{words.data(), ElementType::kI32, {kWords}},
            {words.data() + kWords, ElementType::kI32, {kWords}}};
  };
  group_.emplace(machine_);
  group_->Add({CallOf(subcores, std::move(script)), 0, 0, arrays(inputs_), arrays(results_)});
  group_->Run();
}

void ScriptedLaunch::TryOtherSchedules() {
  OtherSchedules(machine_, events_, log_, {}).Try(*group_);
}

}  // namespace pallas_sim
