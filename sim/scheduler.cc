#include "sim/scheduler.h"

#include <algorithm>
#include <boost/context/protected_fixedsize_stack.hpp>
#include <boost/fiber/context.hpp>
#include <boost/fiber/fiber.hpp>

#include "host/check.h"
#include "host/float_mode.h"
#include "host/sanitized_stack.h"
#include "sim/random.h"

namespace pallas_sim {
namespace {

// Only the pages that are touched take memory. The reader's limit on nesting keeps well below it.
#if defined(PALLAS_SIM_SANITIZED)
constexpr size_t kStackBytes = size_t{4} << 20;
#else
constexpr size_t kStackBytes = size_t{1} << 20;
#endif
constexpr size_t kIdleStacks = 256;

boost::context::stack_context StackAt(void* top) {
  boost::context::stack_context stack;
  stack.sp = top;
  stack.size = kStackBytes + boost::context::stack_traits::page_size();
  return stack;
}

void Unmap(void* top) {
  boost::context::stack_context stack = StackAt(top);
  boost::context::protected_fixedsize_stack(kStackBytes).deallocate(stack);
}

// The stack belongs to the scheduler, which knows when Boost has finished with it.
struct LentStack {
  boost::context::stack_context allocate() const { return StackAt(top); }
  void deallocate(boost::context::stack_context& /*stack*/) const noexcept { *in_use = false; }

  void* top;
  bool* in_use;
};

}  // namespace

struct Fiber {
  // On this fiber. Returns when another switches back to it.
  void SwitchTo(Fiber& next) {
    sanitized.Leave(next.sanitized);
    next.context->resume();
    sanitized.Arrive();
  }

  Scheduler* scheduler = nullptr;
  Core* core = nullptr;
  boost::fibers::fiber fiber;
  boost::fibers::context* context = nullptr;
  void* stack = nullptr;
  SanitizedStack sanitized;
  bool stack_in_use = false;
  bool ended = false;
  // The number of the event that will wake it, or 0.
  uint64_t event = 0;
  Cycles wakes_at = 0;
};

StackPool::~StackPool() { std::for_each(idle_.begin(), idle_.end(), Unmap); }

void* StackPool::Take() {
  if (idle_.empty()) return boost::context::protected_fixedsize_stack(kStackBytes).allocate().sp;
  void* top = idle_.back();
  idle_.pop_back();
  return top;
}

void StackPool::GiveBack(void* top) {
  if (idle_.size() == kIdleStacks) return Unmap(top);
  idle_.push_back(top);
}

Scheduler::Scheduler(StackPool& stacks, uint64_t seed)
    : stacks_(stacks), seed_(seed), main_(std::make_unique<Fiber>()) {
  main_->context = boost::fibers::context::active();
}

Scheduler::~Scheduler() {
  HaltAll();
  for (const auto& fiber : fibers_) fiber->fiber.join();
  for (const auto& fiber : fibers_) {
    // Boost's dispatcher lets go of a fiber that has ended on its next turn.
    while (fiber->stack_in_use) main_->context->yield();
    fiber->sanitized.End();
    stacks_.GiveBack(fiber->stack);
  }
}

void Scheduler::Spawn(Core& core, std::function<void()> body) {
  DCHECK(core.fiber == nullptr && boost::fibers::context::active() == main_->context);
  fibers_.reserve(std::bit_ceil(fibers_.size() + 1));
  auto owned = std::make_unique<Fiber>();
  Fiber* fiber = owned.get();
  fiber->scheduler = this;
  fiber->core = &core;
  fiber->stack = stacks_.Take();
  fiber->stack_in_use = true;
  fiber->sanitized.Begin(fiber->stack, kStackBytes);
  const auto live = [this, fiber, body = std::move(body)] {
    fiber->context = boost::fibers::context::active();
    fiber->context->suspend();
    fiber->sanitized.Arrive();
    try {
      const ScopedFlushToZero flush;
      if (!halting_) body();
    } catch (const Halted&) {  // NOLINT(bugprone-empty-catch)
      // Unwinding was all that it was for.
    }
    fiber->ended = true;
    fiber->core->fiber = nullptr;
    fiber->context->schedule(main_->context);
    fiber->sanitized.Leave(main_->sanitized, /*for_good=*/true);
  };
  fiber->fiber = boost::fibers::fiber(boost::fibers::launch::dispatch, std::allocator_arg,
                                      LentStack{fiber->stack, &fiber->stack_in_use}, live);
  fibers_.push_back(std::move(owned));
  core.fiber = fiber;
  WakeAt(core, core.now);
}

Fiber* Scheduler::PopNext() {
  while (!queue_.empty()) {
    const Event event = queue_.top();
    queue_.pop();
    if (event.fiber->event != event.number) continue;
    DCHECK(!event.fiber->ended && event.time == event.fiber->wakes_at);
    event.fiber->event = 0;
    event.fiber->core->now = std::max(event.fiber->core->now, event.time);
    return event.fiber;
  }
  return nullptr;
}

void Scheduler::Run() {
  DCHECK(boost::fibers::context::active() == main_->context);
  while (Fiber* next = PopNext()) main_->SwitchTo(*next);
}

void Scheduler::HaltAll() {
  halting_ = true;
  for (const auto& fiber : fibers_) {
    if (!fiber->ended) main_->SwitchTo(*fiber);
  }
  queue_ = {};
  halting_ = false;
}

void Scheduler::CatchUp(Core& core) {
  DCHECK(core.fiber->context == boost::fibers::context::active() && core.fiber->event == 0);
  const auto& queue = core.fiber->scheduler->queue_;
  if (queue.empty() || queue.top().time > core.now) return;
  WakeAt(core, core.now);
  Sleep(core);
}

void Scheduler::Sleep(Core& core) {
  DCHECK(core.fiber->context == boost::fibers::context::active());
  Scheduler& self = *core.fiber->scheduler;
  Fiber* next = self.PopNext();
  if (next == core.fiber) return;
  core.fiber->SwitchTo(next != nullptr ? *next : *self.main_);
  if (self.halting_) throw Halted{};
}

void Scheduler::WakeAt(Core& core, Cycles time) {
  DCHECK(core.fiber != nullptr && !core.fiber->ended);
  if (time == kNever) return;
  Fiber& fiber = *core.fiber;
  // A core that has run ahead may be past the time already.
  time = std::max(time, core.now);
  if (fiber.event != 0 && fiber.wakes_at <= time) return;
  Scheduler& self = *fiber.scheduler;
  fiber.event = ++self.events_made_;
  fiber.wakes_at = time;
  const uint64_t tie = self.seed_ == 0 ? 0 : Mix(self.seed_, fiber.event);
  self.queue_.push({time, tie, fiber.event, &fiber});
}

}  // namespace pallas_sim
