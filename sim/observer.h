#pragma once

#include <bit>
#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

#include "sim/core.h"
#include "sim/finding.h"
#include "sim/work.h"

namespace pallas_sim {

struct Absence;       // sim/meeting.h
struct Flow;          // sim/flow.h
struct Meeting;       // sim/meeting.h
struct Violation;     // sim/violation.h
struct UndefinedUse;  // memory/origins.h
struct OutputBlock;   // dma/output_block.h
struct ExecutedOp;    // memory/executed_op.h
struct Access;        // memory/access.h
class Buffer;         // memory/buffer.h
struct Semaphore;     // semaphores/semaphore.h
struct Signal;        // semaphores/semaphore.h
struct Wait;          // semaphores/semaphore.h
struct Stall;         // semaphores/semaphore.h
struct Transfer;      // dma/transfer.h

// Watches a run and never changes it. Calls never overlap, and each core's come in program order,
// at `core.now`. Signals, transfers and waits, a core's *steps*, also come in the order of time
// among the devices that run together; the other events may run ahead.
//
// Steps are all the ordering there is. A device's TensorCore 0 begins and ends each launch, and
// starts and joins the other cores through hidden semaphores, as it does for the barriers.
//
// An event's arguments are gone after the call, except for cores and sites. A buffer or a semaphore
// lasts until after OnLaunchEnd, or longer where it is carried into another launch.
class Observer {
 public:
  virtual ~Observer() = default;

  // The three frequent events go only to observers that ask for them. An observer that has no use
  // for one buffer's accesses takes itself out of that buffer's `watchers`.
  virtual bool WantsAccesses() const { return false; }
  virtual bool WantsWork() const { return false; }
  // Asking for ops turns fusion off, which makes a run slower and changes nothing else.
  virtual bool WantsOps() const { return false; }

  virtual void OnLaunchBegin(const Core& /*launcher*/, const Launch& /*launch*/) {}
  // Also called for a launch that halted, whose objects then get no OnFree.
  virtual void OnLaunchEnd(const Core& /*launcher*/, const Launch& /*launch*/) {}
  // Every core has finished or is blocked, and the finished launches are about to return to the
  // program. A finding that should fail those launches must be reported now.
  virtual void OnQuiet() {}
  // Launches halted. Every semaphore of these devices is dropped, barriers and hidden ones too, and
  // so is every transfer of theirs: the next launch starts clean.
  virtual void OnReset(std::span<const int> /*devices*/) {}
  // Between launches of its devices.
  virtual void OnMeeting(const Meeting& /*meeting*/) {}

  // The launcher makes all buffers and semaphores of a launch before any core starts, scoped ones
  // too, since they have fixed addresses on the chip. It frees them after all cores have ended.
  // Barrier, hidden and carried semaphores get neither event, and a carried buffer gets OnAllocate
  // in its first launch and OnFree in its last. Another device may still touch a freed object.
  virtual void OnAllocate(const Core& /*launcher*/, const Buffer& /*buffer*/) {}
  virtual void OnFree(const Core& /*launcher*/, const Buffer& /*buffer*/) {}
  virtual void OnAllocateSemaphore(const Core& /*launcher*/, const Semaphore& /*semaphore*/) {}
  virtual void OnFreeSemaphore(const Core& /*launcher*/, const Semaphore& /*semaphore*/) {}
  // The run ends, and a carried semaphore that was never waited down to zero is dropped.
  virtual void OnAbandonSemaphore(const Semaphore& /*semaphore*/) {}
  // A core enters or leaves the `run_scoped` of one of its buffers, whose memory is then reused.
  virtual void OnEnterScope(const Core& /*core*/, const Buffer& /*buffer*/) {}
  virtual void OnLeaveScope(const Core& /*core*/, const Buffer& /*buffer*/) {}

  // A load or a store, before its bytes move.
  virtual void OnAccess(const Core& /*core*/, const Access& /*access*/) {}
  // A signal is issued. The semaphore's `issued` already includes it.
  virtual void OnSignal(const Core& /*core*/, const Signal& /*signal*/) {}
  // A transfer starts. Its bytes have yet to move, but its times are already known. Its semaphores'
  // `issued` already include it.
  virtual void OnTransfer(const Core& /*core*/, const Transfer& /*transfer*/) {}
  // A wait returns. The semaphore's `consumed` already includes it.
  virtual void OnWait(const Core& /*core*/, const Wait& /*wait*/) {}
  // `semaphore_read`, which sees whatever has arrived in this schedule.
  virtual void OnSemaphoreRead(const Core& /*core*/, const Semaphore& /*semaphore*/) {}
  // No core can move again. `stalls` has every blocked core, sorted. `absent` has the devices that
  // should take part and are in no kernel. The launches then halt.
  virtual void OnDeadlock(std::span<const Stall> /*stalls*/, std::span<const Absence> /*absent*/) {}

  // The kernel has done what the chip does not allow.
  virtual void OnViolation(const Core& /*core*/, const Violation& /*violation*/) {}
  // Undefined data decides what a core does, or has reached an output of the launch.
  virtual void OnUndefinedUse(const Core& /*core*/, const UndefinedUse& /*use*/) {}
  // A pipeline of either kind visits a block of an output.
  virtual void OnOutputBlock(const Core& /*core*/, const OutputBlock& /*block*/) {}

  // A core runs a `parallel_loop`, whose body can write these buffers of the core's own.
  virtual void OnParallelLoopBegin(const Core& /*core*/, const Site* /*loop*/,
                                   std::span<const Buffer* const> /*written*/) {}
  virtual void OnParallelIteration(const Core& /*core*/, int64_t /*index*/) {}
  virtual void OnParallelLoopEnd(const Core& /*core*/) {}

  // An op has run, and has set its results. An op with regions comes after the ops inside them.
  virtual void OnOp(const Core& /*core*/, const ExecutedOp& /*op*/) {}

  // The core is busy from `core.now` for `work.cycles`. Within a launch, a core's clock moves only
  // by work and by waits, except that it jumps to the launch's begin when the core starts.
  // `work` stays at its address until OnLaunchEnd.
  virtual void OnWork(const Core& /*core*/, const Work& /*work*/) {}
  // The core's part in a launch. A halted core gets no OnCoreEnd, nor the ends of its open spans.
  virtual void OnCoreBegin(const Core& /*core*/) {}
  virtual void OnCoreEnd(const Core& /*core*/) {}
  // The grid step is `core.grid_step`. Grid steps and named scopes nest properly.
  virtual void OnGridStepBegin(const Core& /*core*/) {}
  virtual void OnGridStepEnd(const Core& /*core*/) {}
  virtual void OnNamedScopeBegin(const Core& /*core*/, std::string_view /*name*/,
                                 const Site* /*site*/) {}
  virtual void OnNamedScopeEnd(const Core& /*core*/) {}
  // These two come only under EngineOptions::tells_flow. The first says which buffer is an operand
  // or a result of the launch that begins; each number is -1 where it is none.
  virtual void OnArray(const Core& /*launcher*/, const Buffer& /*buffer*/, int /*operand*/,
                       int /*result*/) {}
  virtual void OnFlow(const Core& /*core*/, const Flow& /*flow*/) {}
  // `pltpu.trace_value`.
  virtual void OnTraceValue(const Core& /*core*/, std::string_view /*label*/, double /*value*/) {}

  // From the engine or from a check, once for each occurrence.
  virtual void OnFinding(const Finding& /*finding*/) {}

 protected:
  // The key to this observer's notes and to its place among watchers. Subscribing fills it in.
  const ObserverSlot& slot() const { return slot_; }

 private:
  friend class Events;
  ObserverSlot slot_;
};

// Ends a launch after a violation, which the observers have already been told of.
struct Faulted {};

// Hands each event to the observers, in the order in which they subscribed.
class Events {
 public:
  void Subscribe(Observer& observer) {
    DCHECK(all_.size() < ObserverSlot::kMost && observer.slot_.bit_ == 0);
    observer.slot_.bit_ = uint32_t{1} << all_.size();
    all_.push_back(&observer);
    if (observer.WantsAccesses()) access_bits_ |= observer.slot_.bit();
    if (observer.WantsWork()) of_work_.push_back(&observer);
    if (observer.WantsOps()) of_ops_.push_back(&observer);
  }

  template <typename... Parameters, typename... Arguments>
  void Emit(void (Observer::*event)(Parameters...), const Arguments&... arguments) const {
    for (Observer* observer : all_) (observer->*event)(arguments...);
  }

  // Whether any of a buffer's watchers wants its loads and stores.
  bool WantsAccesses(Watchers watchers) const { return (watchers.bits() & access_bits_) != 0; }

  void EmitAccess(const Core& core, Watchers watchers, const Access& access) const {
    for (uint32_t left = watchers.bits() & access_bits_; left != 0; left &= left - 1) {
      all_[std::countr_zero(left)]->OnAccess(core, access);
    }
  }

  // A kernel is compiled to call EmitOp only if WantsOps is true by then.
  bool WantsOps() const { return !of_ops_.empty(); }

  void EmitOp(const Core& core, const ExecutedOp& op) const {
    for (Observer* observer : of_ops_) observer->OnOp(core, op);
  }

  // Reports a violation after which the kernel cannot go on.
  [[noreturn]] void Fail(const Core& core, const Violation& violation) const {
    for (Observer* observer : all_) observer->OnViolation(core, violation);
    throw Faulted{};
  }

  // Reports the work, and moves the core's clock past it.
  void Spend(Core& core, const Work& work) const {
    for (Observer* observer : of_work_) observer->OnWork(core, work);
    core.now += work.cycles;
  }

  void Report(const Finding& finding) const { Emit(&Observer::OnFinding, finding); }

 private:
  std::vector<Observer*> all_;
  uint32_t access_bits_ = 0;
  std::vector<Observer*> of_work_;
  std::vector<Observer*> of_ops_;
};

}  // namespace pallas_sim
