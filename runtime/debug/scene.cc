#include "runtime/debug/scene.h"

#include <algorithm>
#include <set>
#include <stdexcept>

#include "absl/strings/str_cat.h"
#include "runtime/debug/op_trail.h"

namespace pallas_sim::debug {
namespace {

SemaphoreState StateAt(const Semaphore& semaphore, Cycles now) {
  const int64_t holds = CountOf(semaphore, now);
  const SemaphoreKind kind = semaphore.kind;
  return {.name = semaphore.Name(),
          .owner = semaphore.owner,
          .counts_bytes = kind == SemaphoreKind::kDma || kind == SemaphoreKind::kPipeline ||
                          kind == SemaphoreKind::kStream,
          .holds = holds,
          .under_way = semaphore.issued - semaphore.consumed - holds};
}

}  // namespace

std::pair<DeviceLaunch*, const CoreExecution*> Scene::Find(const CoreId& core) const {
  DeviceLaunch* launch = cursor_.LaunchOn(core.device);
  if (launch == nullptr) return {};
  for (const CoreExecution& execution : launch->executions()) {
    if (execution.core().id == core) return {launch, &execution};
  }
  return {launch, nullptr};
}

// Memory can belong to a kind of core that takes no part.
Cycles Scene::TimeOf(const CoreId& core) const {
  const auto [launch, execution] = Find(core);
  return (execution != nullptr ? *execution : launch->executions().front()).core().now;
}

CoreState Scene::StateOf(DeviceLaunch& launch, const CoreExecution& execution) const {
  const Core& core = execution.core();
  const Progress::OfCore& state = progress_.cores[core.index];
  const bool is_in_statement = execution.frame != nullptr && state.statement != nullptr;
  CoreState seen{.id = core.id,
                 .call = progress_.devices.at(core.id.device).call,
                 .statement = is_in_statement ? state.statement->index : -1,
                 .grid_step = core.grid_step,
                 .cycle = core.now,
                 .moment_of_step = state.moment_of_step,
                 .has_ended = state.has_ended,
                 .only_launches = launch.program().ProgramFor(core.id.kind) == nullptr};
  if (const std::optional<Stall> stall = execution.stall()) {
    seen.awaited = StateAt(*stall->semaphore, core.now);
    seen.wanted = stall->amount;
    seen.waits_at = stall->site;
  }
  return seen;
}

std::optional<CoreState> Scene::StateOf(const CoreId& core) const {
  const auto [launch, execution] = Find(core);
  return execution != nullptr ? std::optional(StateOf(*launch, *execution)) : std::nullopt;
}

std::vector<CoreState> Scene::Cores() const {
  std::vector<CoreState> cores;
  for (DeviceLaunch* launch : progress_.group->Launches()) {
    for (const CoreExecution& execution : launch->executions()) {
      cores.push_back(StateOf(*launch, execution));
    }
  }
  std::ranges::sort(cores, {}, &CoreState::id);
  return cores;
}

std::vector<SemaphoreState> Scene::Semaphores() const {
  std::vector<SemaphoreState> states;
  std::set<const Allocation*> seen;
  for (const DeviceLaunch* launch : progress_.group->Launches()) {
    const std::vector<AllocationSpec>& allocations = launch->program().allocations;
    for (int index = 0; index < std::ssize(allocations); ++index) {
      if (!allocations[index].is_semaphore()) continue;
      for (const CoreExecution& execution : launch->executions()) {
        if (execution.core().id.kind != allocations[index].owner) continue;
        const Allocation* array = launch->memory().Find(index, 0, execution.core().id);
        if (array == nullptr || !seen.insert(array).second) continue;
        for (const Semaphore& semaphore : *array->semaphores) {
          states.push_back(StateAt(semaphore, TimeOf(semaphore.owner)));
        }
      }
    }
  }
  return states;
}

std::vector<CopyState> Scene::Copies() const {
  std::vector<CopyState> copies;
  for (const Progress::Flight& flight : progress_.flights) {
    if (flight.is_over()) continue;
    copies.push_back({flight.kind, flight.site, flight.issuer, cursor_.FactsOf(*flight.source),
                      cursor_.FactsOf(*flight.target), flight.source_extent, flight.target_extent,
                      flight.started_at, flight.written_at, flight.semaphore->Name()});
  }
  return copies;
}

std::vector<NamedRef> Scene::Refs(const CoreId& core) const {
  std::vector<NamedRef> refs;
  const auto [launch, execution] = Find(core);
  if (execution == nullptr) return refs;
  const Program& program = launch->program();
  const CoreProgram* own = program.ProgramFor(core.kind);
  const CoreProgram& part = own != nullptr ? *own : program.core_programs.front();
  const auto whole = [&, launch = launch](int index) -> std::optional<DetachedRef> {
    Buffer* buffer = launch->memory().Find(index, 0, core);
    return buffer != nullptr ? std::optional(Detach(View::Of(*buffer), cursor_)) : std::nullopt;
  };
  std::set<int> listed;
  for (int ref = 0; ref < std::ssize(part.refs); ++ref) {
    const auto window = std::ranges::find(part.windows, ref, &Window::ref);
    std::optional<DetachedRef> array;
    if (window != part.windows.end()) array = whole(*listed.insert(window->array).first);
    const std::optional<DetachedRef> now =
        execution->frame != nullptr ? Detach(execution->frame->view(part.body.refs[ref]), cursor_)
                                    : whole(part.refs[ref]);
    listed.insert(part.refs[ref]);
    if (now.has_value()) refs.push_back({*now, array});
  }
  for (int index = 0; index < std::ssize(program.allocations); ++index) {
    if (listed.contains(index)) continue;
    if (const std::optional<DetachedRef> ref = whole(index)) refs.push_back({*ref});
  }
  return refs;
}

// Only these statements' values are sure to be alive.
const Statement* Scene::FindStatement(const CoreExecution* execution, int statement) const {
  if (execution == nullptr || execution->frame == nullptr) return nullptr;
  const Statement* found = progress_.cores[execution->core().index].statement;
  while (found != nullptr && found->index != statement) found = found->caller;
  return found;
}

std::pair<const ValueReader*, Frame*> Scene::Locate(const CoreId& core, int statement,
                                                    int64_t label) const {
  const CoreExecution* execution = Find(core).second;
  const Statement* found = FindStatement(execution, statement);
  if (found == nullptr || !found->values.contains(label)) return {};
  return {&found->values.at(label), execution->frame};
}

Scene::Variable Scene::Read(const CoreId& core, int statement, int64_t label) const {
  if (const auto [reader, frame] = Locate(core, statement, label); reader != nullptr) {
    const OpValue value = reader->Read(*frame);
    if (value.kind == OpValue::Kind::kRef) return Detach(*value.view, cursor_);
    return ValueCopy::Of(value);
  }
  const Statement* found = FindStatement(Find(core).second, statement);
  if (found != nullptr && found->constants.contains(label)) return found->constants.at(label);
  return {};
}

View Scene::Attach(const DetachedRef& ref, bool fits) const {
  Buffer* buffer = cursor_.Find(ref.buffer.key);
  if (buffer == nullptr)
    throw std::invalid_argument(absl::StrCat("the launch of `", ref.buffer.name, "` is over"));
  if (ref.view.overrun.has_value() || !fits)
    throw std::invalid_argument(absl::StrCat("this part of `", buffer->name, "` is out of bounds"));
  return ref.On(*buffer);
}

ValueCopy Scene::Read(const DetachedRef& ref) const {
  const View view = Attach(ref);
  return ValuesOf(view, TimeOf(view.buffer->owner), cursor_.machine().options().fill_nan);
}

DetachedRef Scene::Slice(const DetachedRef& ref, int dim, int32_t start, int32_t size,
                         int32_t step) const {
  View view = Attach(ref, dim >= 0 && dim < ref.view.rank() && step > 0);
  view.Slice(dim, start, size, step);
  return Detach(view, cursor_);
}

DetachedRef Scene::Reshape(const DetachedRef& ref, std::span<const int64_t> shape) const {
  // Doubles cannot overflow here.
  double elements = 1;
  for (const int64_t size : shape) elements *= static_cast<double>(std::max<int64_t>(size, 0));
  const bool fits = elements == static_cast<double>(ref.view.elements());
  return Detach(Attach(ref, fits).Reshaped(shape), cursor_);
}

DetachedRef Scene::Bitcast(const DetachedRef& ref, ElementType type) const {
  const View& view = ref.view;
  const int dim = std::max(view.rank() - 2, 0);
  const bool fits = view.rank() > 0 && !IsSemaphore(view.type) && !IsSemaphore(type) &&
                    view.dims[dim].size * BitsOf(view.type) % BitsOf(type) == 0;
  return Detach(Attach(ref, fits).Bitcast(type, dim), cursor_);
}

int64_t Scene::LastBegun(const CoreId& core, std::span<const int> statements,
                         int64_t moment) const {
  const CoreExecution* execution = Find(core).second;
  if (execution == nullptr) return 0;
  int64_t latest = 0;
  for (const int statement : statements) {
    const auto [last, before] = progress_.cores[execution->core().index].begun_at.at(statement);
    latest = std::max(latest, last < moment ? last : before);
  }
  return latest;
}

}  // namespace pallas_sim::debug
