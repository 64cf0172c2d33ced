#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "dma/core_dma.h"
#include "memory/hazard.h"
#include "programs/launch/machine.h"
#include "programs/program.h"
#include "sim/violation.h"

namespace pallas_sim {

class DeviceLaunch;

// Where a remote DMA or signal goes. What the op leaves out is the issuer's own.
struct RemoteAddress {
  // A logical id.
  std::optional<int32_t> device;
  std::optional<int32_t> core;
  std::optional<int32_t> subcore;
};

// One core's part in one launch. It is all that the core's instructions can ask of the machine.
class CoreExecution final : public DmaIssuer {
 public:
  CoreExecution(DeviceLaunch& launch, Core& core);
  CoreExecution(const CoreExecution&) = delete;
  CoreExecution& operator=(const CoreExecution&) = delete;

  Core& core() const { return core_; }
  MemoryGate& memory() { return memory_; }
  const MemoryGate& memory() const { return memory_; }
  CoreDma& dma() { return dma_; }
  // What `tpu.device_id` gives.
  int logical_device() const;
  // False under `disable_bounds_checks`.
  bool checks_bounds() const;

  // The core's own instance of one of the program's allocations.
  Allocation& Instance(int index, int copy = 0) const;
  // Waits until the peer's device is in this kernel.
  Allocation& CounterpartOn(const CoreId& peer, const Buffer& own, const Site* site) override;
  // The core of `kind` at an address. It fails if there is none.
  CoreId Resolve(const RemoteAddress& address, CoreKind kind, const Site* site) const;
  // The core leaves the `run_scoped` of an allocation.
  void LeaveScope(int index) const;
  // A pipeline that holds its blocks in `block.buffer` visits the one that `key` names. Returns
  // whether it has done so before.
  bool VisitOutputBlock(const Shape& key, const OutputBlock& block) const;

  void Spend(const Work& work) const {
    if (work.cycles > 0) events_.Spend(core_, work);
  }
  // See DeferredHostJobs::Run.
  template <typename Job>
  void Compute(std::span<const HostBytes> bytes, int64_t nanoseconds, const Job& job) const {
    memory_.Defer(bytes, nanoseconds, job);
  }
  void Idle(Cycles cycles, const Site* site);
  // Called wherever a program can go round, so that it can be stopped.
  void Poll(const Site* site) {
    position_ = site;
    machine_.NoteProgress(core_.now);
    if (machine_.interrupted()) throw Halted{};
  }
  // Every signal, transfer and wait starts with this.
  void CatchUp(const Site* site) override {
    Poll(site);
    if (director_ != nullptr) director_->BeforeTurn(core_);
    Scheduler::CatchUp(core_);
  }
  // And each ends with this.
  void EndStep() override {
    ++core_.steps;
    if (director_ != nullptr) director_->AfterStep(core_);
  }

  // Tells the observers of an event on this core.
  template <typename... Parameters, typename... Arguments>
  void Emit(void (Observer::*event)(const Core&, Parameters...),
            const Arguments&... arguments) const {
    events_.Emit(event, core_, arguments...);
  }
  // Tells of a violation after which the kernel goes on.
  void Report(const Site* site, const Violation::Facts& facts) const {
    Emit(&Observer::OnViolation, Violation{site, facts});
  }
  // Ends the launch.
  [[noreturn]] void Fail(const Site* site, const Violation::Facts& facts) const {
    events_.Fail(core_, {site, facts});
  }
  [[noreturn]] void StopSpinning(int64_t rounds, const Site* site) const;
  // One `debug_print`, which says its device where the program has several.
  void Print(std::string_view text, const Site* site) const;
  // A scalar that must be defined. `decision` is such as "a branch".
  int32_t RequireDefined(const Register& value, std::string_view decision, const Site* site) const {
    if (value.origin != kDefined) memory_.ReportDecision(value.origin, decision, site);
    return static_cast<int32_t>(value.bits);
  }

  Semaphore& SemaphoreAt(const View& ref, const CoreId& owner, const Site* site) override;
  Semaphore& BuiltinSemaphoreOf(BuiltinSemaphore builtin, const Site* site) override;
  Semaphore& BuiltinSemaphoreOn(const CoreId& owner, BuiltinSemaphore builtin, const Site* site,
                                uint64_t key = 0);
  void Signal(Semaphore& semaphore, int64_t amount, const Site* site);
  // For a core that has caught up already, and must not let another run first.
  void SignalAtOnce(Semaphore& semaphore, int64_t amount, const Site* site) {
    machine_.dma().Signal(core_, semaphore, amount, site);
    EndStep();
  }
  // `semaphore_read`.
  int64_t ReadSemaphore(const View& ref, const Site* site);
  // Catches up before a use of a semaphore whose order with other cores' can matter.
  void CatchUpForOpenOrder(Semaphore& semaphore, SemaphoreUse use, const Site* site);
  // `feeders` are the lines that can signal it, for the report of a deadlock.
  void Wait(Semaphore& semaphore, int64_t amount, const Site* site,
            std::span<const Site* const> feeders = {});
  void WaitAt(const View& ref, int64_t amount, const Site* site) override;
  void Drain(BuiltinSemaphore stream, const Site* site) override;
  // Meets `members` there, of which it is one.
  void Barrier(std::span<const CoreId> members, BuiltinSemaphore builtin, uint64_t key,
               const Site* site);

  void BeginNamedScope(std::string_view name, const Site* site);
  void EndNamedScope();
  void EndNamedScopes();

  // The wait that it is blocked in, if any.
  std::optional<Stall> stall() const;
  // The line of its latest signal, transfer, wait or loop.
  const Site* position() const { return position_; }
  // False where the launch is run again under another schedule.
  bool is_first_run() const { return director_ == nullptr; }
  // Core::steps before it began.
  int64_t steps_before() const { return steps_before_; }
  // What a failed `debug_check` would say of each comparison of vectors, by its result's id.
  std::map<int, std::string> blames;
  // The bounds of its grid, dynamic ones included.
  Shape grid_bounds;
  // That of the kernel's body, while the core runs its grid. Otherwise null.
  Frame* frame = nullptr;
  Stepper* stepper() const { return machine_.stepper; }
  // The hazards that its probes have met, whether or not a result depends on them.
  Hazards suspected;
  // Only a probed program may ask for these two. The second is the origin of what it marks.
  Inquiry& inquiry() const { return *machine_.inquiry; }
  Origin MarkOfInquiry() const { return machine_.device(core_.id.device).origins().Intern({}); }

 private:
  Machine& machine_;
  const Events& events_;
  DeviceLaunch& launch_;
  Core& core_;
  Director* const director_;
  const int64_t steps_before_;
  MemoryGate memory_;
  CoreDma dma_;
  const Site* position_;
  // The first copy of each allocation, once it has been asked for.
  mutable std::vector<Allocation*> instances_;
  const Semaphore* awaited_ = nullptr;
  int64_t awaited_amount_ = 0;
  std::span<const Site* const> feeders_;
  std::array<Semaphore*, static_cast<size_t>(BuiltinSemaphore::kAtomic) + 1> builtins_ = {};
  // Observers may keep a Work's address until the launch ends.
  std::map<std::pair<const Site*, Cycles>, Work> idle_work_;
  // Stands for a device that is not in this kernel, in the report of a deadlock.
  Semaphores peer_entry_;
  int open_scopes_ = 0;
};

}  // namespace pallas_sim
