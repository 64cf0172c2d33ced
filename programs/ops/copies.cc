// DMAs, streams, gathers and scatters, and the waits for them. These ops only read their operands:
// dma/core_dma.h says what each copy does.

#include <array>

#include "programs/ops/families.h"
#include "programs/ops/inner_pipeline.h"
#include "programs/ops/operands.h"
#include "programs/ops/value_access.h"

namespace pallas_sim {
namespace {

bool IsSubcoreVmem(const ir::Type& ref) {
  return ref.space == MemorySpace::kVmem &&
         ref.owner.value_or(CoreKind::kVectorSubcore) == CoreKind::kVectorSubcore;
}

// Where a copy, or the wait that describes one, finds its operands when it runs.
struct CopyOperands {
  CopyOperands(const EnqueueDmaOp& copy, const ir::Op& op, OpBuilder& builder)
      : address(copy.address, op, builder),
        kind(KindOfCopy(builder.core_kind(), address.is_remote(), IsSubcoreVmem(copy.source.type),
                        IsSubcoreVmem(copy.target.type))),
        source(builder.ViewOf(copy.source)),
        target(builder.ViewOf(copy.target)),
        on_read(copy.source_semaphore, op, builder),
        on_written(kind == TransferKind::kPush ? nullptr : copy.target_semaphore, op, builder),
        site(op.site) {}

  void RequireTargetSemaphore() const {
    if (on_written.exists() || IsStream(kind)) return;
    throw Fault(FindingKind::kInvalidKernel,
                "DMA transfers require target sflag to be specified: this copy is no stream, so it "
                "needs a semaphore",
                site,
                "pass `sem`; only a vector subcore's copies to and from its own VMEM do without");
  }

  AddressOperands address;
  TransferKind kind;
  ViewSlot source;
  ViewSlot target;
  SemaphoreOperand on_read;
  SemaphoreOperand on_written;
  const Site* site;
};

// Verifies the start of a copy, and notes what it can do to its arrays and semaphores.
CopyOperands StartOperands(const ir::Op& op, OpBuilder& builder) {
  const EnqueueDmaOp copy(op);
  op.Require(BitsOf(copy.source.type.element) == BitsOf(copy.target.type.element),
             "one element type");
  const CopyOperands operands(copy, op, builder);
  const bool is_remote = operands.address.is_remote();
  operands.RequireTargetSemaphore();
  operands.on_read.Feed(builder);
  operands.on_written.Feed(builder, is_remote);
  AllocationSpec& written = builder.AllocationOf(copy.target);
  written.written = true;
  written.reached_by_others = written.reached_by_others || is_remote;
  for (AllocationSpec* end : {&written, &builder.AllocationOf(copy.source)}) {
    if (end->sharing == Sharing::kCore && end->owner != builder.core_kind())
      end->reached_by_others = true;
  }
  return operands;
}

// Starts a copy and returns at once. Each semaphore gains the copy's size in bytes.
void EnqueueDma(const ir::Op& op, OpBuilder& builder) {
  builder.Emit([copy = StartOperands(op, builder)](Frame& frame) {
    frame.execution().dma().Start(Copy{
        .kind = copy.kind,
        .source = frame.view(copy.source),
        .target = frame.view(copy.target),
        .receiver = copy.on_written.OwnerAt(frame, copy.address),
        .on_read = copy.on_read.Ref(frame),
        .on_written = copy.on_written.Ref(frame),
        .site = copy.site,
    });
  });
  EmitPipelineWriteBack(op, builder);
}

// Blocks until the copy's data has arrived, or until its source has been read.
void WaitDma(const ir::Op& op, OpBuilder& builder) {
  const WaitDmaOp wait(op);
  const CopyOperands copy(wait, op, builder);
  if (wait.waits_for_target) {
    copy.RequireTargetSemaphore();
    return builder.Emit([copy](Frame& frame) {
      frame.execution().dma().WaitForTarget(
          {copy.kind, frame.view(copy.target), copy.on_written.Ref(frame), copy.site});
    });
  }
  op.Require(copy.on_read.exists() || copy.kind == TransferKind::kPush,
             "a source semaphore, or a push stream");
  builder.Emit([copy](Frame& frame) {
    frame.execution().dma().WaitForSource(
        {copy.kind, frame.view(copy.target), copy.on_read.Ref(frame), copy.site});
  });
}

bool IsGather(const ir::Value& source, const ir::Value& target, const ir::Op& op,
              OpBuilder& builder) {
  op.Require(builder.core_kind() == CoreKind::kVectorSubcore && source.type.is_memref() &&
                 target.type.is_memref() &&
                 IsSubcoreVmem(source.type) != IsSubcoreVmem(target.type),
             "a vector subcore's own VMEM at one end");
  op.Require(source.type.element == target.type.element && !IsSemaphore(source.type.element) &&
                 source.type.rank() > 0 && target.type.rank() > 0,
             "arrays of one element type");
  return IsSubcoreVmem(target.type);
}

// Starts a gather or a scatter, whose row numbers are a vector or a ref.
void EnqueueIndirectDma(const ir::Op& op, OpBuilder& builder) {
  const EnqueueIndirectDmaOp copy(op);
  const bool gathers = IsGather(copy.source, copy.target, op, builder);
  op.Require(copy.offsets.type.element == ElementType::kI32, "i32 offsets");
  const bool has_list = copy.offsets.type.is_memref();
  const ViewSlot list = has_list ? builder.ViewOf(copy.offsets) : ViewSlot{};
  const Slot vector = has_list ? Slot{} : builder.SlotOf(copy.offsets);
  const SemaphoreOperand semaphore = SemaphoreOperand(&copy.semaphore, op, builder).Feed(builder);
  std::optional<Slot> filter;
  if (copy.ignored_offset != nullptr) filter = IntegerSlot(*copy.ignored_offset, op, builder);
  builder.AllocationOf(copy.target).written = true;
  builder.Emit(
      [=, indexed = builder.ViewOf(gathers ? copy.source : copy.target),
       dense = builder.ViewOf(gathers ? copy.target : copy.source),
       addition = copy.adds ? std::optional(AdditionOf(copy.target.type.element)) : std::nullopt,
       site = op.site](Frame& frame) {
        CoreExecution& execution = frame.execution();
        execution.dma().Start(IndexedCopy{
            .kind = gathers ? TransferKind::kGather : TransferKind::kScatter,
            .indexed = frame.view(indexed),
            .dense = frame.view(dense),
            .rows_in_memory = has_list ? &frame.view(list) : nullptr,
            .rows_in_vector = has_list ? nullptr : &frame[vector],
            .origin_of_vector = has_list ? kDefined : frame[vector].origin,
            .ignored_row =
                filter ? std::optional(execution.RequireDefined(frame[*filter], "an address", site))
                       : std::nullopt,
            .addition = addition,
            .semaphore = *semaphore.Ref(frame),
            .site = site,
        });
      });
}

void WaitIndirectDma(const ir::Op& op, OpBuilder& builder) {
  const WaitIndirectDmaOp wait(op);
  const bool gathers = IsGather(wait.source, wait.target, op, builder);
  builder.Emit([=, semaphore = SemaphoreOperand(&wait.semaphore, op, builder),
                dense = builder.ViewOf(gathers ? wait.target : wait.source),
                site = op.site](Frame& frame) {
    CoreDma& dma = frame.execution().dma();
    gathers
        ? dma.WaitForTarget({TransferKind::kGather, frame.view(dense), semaphore.Ref(frame), site})
        : dma.WaitForSource(
              {TransferKind::kScatter, frame.view(dense), semaphore.Ref(frame), site});
  });
}

using enum Effect;
using enum Trait;
constexpr auto kCopyOps = std::to_array<OpDefinition>({
    {"tpu.enqueue_dma", kStep, EnqueueDma, cost::StartDma, kEnqueueDma},
    {"tpu.wait_dma", kStep, WaitDma, cost::ScalarOp},
    {"tpu.enqueue_indirect_dma", kStep, EnqueueIndirectDma, cost::StartDma, kEnqueueIndirectDma},
    {"tpu.wait_indirect_dma", kStep, WaitIndirectDma, cost::ScalarOp},
});

}  // namespace

std::span<const OpDefinition> CopyOps() { return kCopyOps; }

}  // namespace pallas_sim
