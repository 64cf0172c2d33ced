// Semaphores, the subcore barrier and atomics.

#include <array>
#include <cstring>

#include "programs/ops/families.h"
#include "programs/ops/operands.h"
#include "programs/ops/value_access.h"

namespace pallas_sim {
namespace {

void SemaphoreSignal(const ir::Op& op, OpBuilder& builder) {
  const SemaphoreSignalOp signal(op);
  const AddressOperands address(signal.address, op, builder);
  const SemaphoreOperand semaphore =
      SemaphoreOperand(&signal.semaphore, op, builder).Feed(builder, address.is_remote());
  const Slot amount = IntegerSlot(signal.amount, op, builder);
  builder.Emit([=, site = op.site](Frame& frame) {
    CoreExecution& execution = frame.execution();
    const CoreId owner = execution.Resolve(address.Read(frame), semaphore.owner(), site);
    Semaphore& target = execution.SemaphoreAt(*semaphore.Ref(frame), owner, site);
    execution.Signal(target, execution.RequireDefined(frame[amount], "a signal's amount", site),
                     site);
  });
}

// Blocks until the semaphore holds `amount`, then subtracts it.
void SemaphoreWait(const ir::Op& op, OpBuilder& builder) {
  const SemaphoreOperand semaphore(&op.Operand(0), op, builder);
  const Slot amount = IntegerSlot(op.Operand(1), op, builder);
  builder.Emit([=, site = op.site](Frame& frame) {
    CoreExecution& execution = frame.execution();
    execution.WaitAt(*semaphore.Ref(frame),
                     execution.RequireDefined(frame[amount], "a wait's amount", site), site);
  });
}

void SemaphoreRead(const ir::Op& op, OpBuilder& builder) {
  const SemaphoreOperand operand(&op.Operand(0), op, builder);
  const Slot result = IntegerSlot(op.Result(), op, builder);
  builder.AllocationOf(op.Operand(0)).is_polled = true;
  builder.Emit([=, site = op.site](Frame& frame) {
    const int64_t count = frame.execution().ReadSemaphore(*operand.Ref(frame), site);
    frame.SetScalar(result, static_cast<uint32_t>(count));
  });
}

// A meeting of one SparseCore's vector subcores. A scatter has no fence of its own, and kernels
// that work on hardware scatter, meet here and read the result; so it is taken to fence scatters.
void SubcoreBarrier(const ir::Op& op, OpBuilder& builder) {
  op.Require(builder.core_kind() == CoreKind::kVectorSubcore, "to run on a vector subcore");
  const Slot id = IntegerSlot(op.Operand(0), op, builder);
  builder.Emit([=, subcores = builder.plan().subcores, site = op.site](Frame& frame) {
    CoreExecution& execution = frame.execution();
    absl::InlinedVector<CoreId, 16> members(subcores, execution.core().id);
    for (int subcore = 0; subcore < subcores; ++subcore) members[subcore].subcore = subcore;
    execution.Drain(BuiltinSemaphore::kScatterWrites, site);
    execution.Barrier(members, BuiltinSemaphore::kSubcoreBarrier,
                      execution.RequireDefined(frame[id], "which barrier is meant", site), site);
  });
}

// Adds to a word in another subcore's SMEM, and returns what it was. The adds on one subcore take a
// lock in turn, which orders them as they came in this schedule. The word is checked before that,
// since a plain access to it gains nothing from the lock.
void FetchAndAdd(const ir::Op& op, OpBuilder& builder) {
  const FetchAndAddOp add(op);
  const ir::Value& ref = add.ref;
  op.Require(
      builder.core_kind() == CoreKind::kVectorSubcore && ref.type.element == ElementType::kI32,
      "an i32 ref on a vector subcore");
  AllocationSpec& allocation = builder.AllocationOf(ref);
  allocation.written = allocation.reached_by_others = allocation.is_polled = true;
  std::vector<Slot> indices;
  for (const ir::Value* index : add.indices) indices.push_back(IntegerSlot(*index, op, builder));
  const Slot addend_slot = IntegerSlot(add.addend, op, builder);
  const Slot subcore_slot = IntegerSlot(add.subcore, op, builder);
  const Slot result = IntegerSlot(op.Result(), op, builder);
  const SemaphoreUse use = op.Result().uses > 0 ? SemaphoreUse::kFetchAndAdd : SemaphoreUse::kAdd;
  builder.Emit([=, own = builder.ViewOf(ref), site = op.site](Frame& frame) {
    CoreExecution& execution = frame.execution();
    View word = frame.view(own);
    for (int d = 0; d < word.rank(); ++d) {
      word.Slice(d, execution.RequireDefined(frame[indices[d]], "an address", site), 1, 1);
    }
    execution.memory().CheckWholeArray(word, site);
    const int32_t subcore =
        execution.RequireDefined(frame[subcore_slot], "which core is addressed", site);
    const CoreId peer = execution.Resolve({.subcore = subcore}, CoreKind::kVectorSubcore, site);
    word.buffer = &execution.CounterpartOn(peer, *word.buffer, site);

    Semaphore& lock = execution.BuiltinSemaphoreOn(peer, BuiltinSemaphore::kAtomic, site);
    execution.CatchUpForOpenOrder(lock, use, site);
    const Footprint place(word);
    execution.memory().Announce(place, AccessKind::kAdd, site);
    if (lock.issued > 0) execution.Wait(lock, 1, site);
    const ReadLease old = execution.memory().ReadUnannounced(place, site);
    old.CopyTo(frame.Allocate(result));
    frame.SetScalar(result, frame[result].bits, old.origin());
    StoreView(frame, word, addend_slot, /*add=*/true, site);
    execution.SignalAtOnce(lock, 1, site);
  });
}

using enum Effect;
using enum Trait;
constexpr auto kSemaphoreOps = std::to_array<OpDefinition>({
    {"tpu.sem_signal", kStep, SemaphoreSignal, cost::ScalarOp},
    {"tpu.sem_wait", kStep, SemaphoreWait, cost::ScalarOp},
    {"tpu.sem_read", kStep, SemaphoreRead, cost::ScalarOp},
    {"tpu.barrier", kStep, SubcoreBarrier, cost::ScalarOp},
    {"tpu.fetch_and_add_sync", kStep, FetchAndAdd, cost::ScalarOp, kFetchAndAdd},
});

}  // namespace

std::span<const OpDefinition> SemaphoreOps() { return kSemaphoreOps; }

}  // namespace pallas_sim
