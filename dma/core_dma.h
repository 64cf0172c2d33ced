#pragma once

#include <cstdint>
#include <optional>

#include "dma/engine.h"
#include "memory/gate.h"
#include "semaphores/builtin.h"

// What each kind of copy does, and what its semaphores tell. docs/memory.md has the table.
namespace pallas_sim {

// Which kind a copy without indices is. "Own VMEM" is that of the vector subcore that starts it.
TransferKind KindOfCopy(CoreKind issuer, bool is_remote, bool from_own_vmem, bool to_own_vmem);

// A stream may do without a semaphore for its target, and no other copy may.
constexpr bool IsStream(TransferKind kind) {
  return kind == TransferKind::kPush || kind == TransferKind::kPull;
}

// A DMA, a remote DMA, a push or a pull. Its refs are the issuer's own; `target` and `on_written`
// stand for their counterparts on `receiver`. Each semaphore is a ref to a single one, or null.
struct Copy {
  TransferKind kind;
  const View& source;
  const View& target;
  CoreId receiver;
  const View* on_read;
  const View* on_written;
  const Site* site;
};

// A gather or a scatter, between some rows of `indexed` and all rows of `dense`.
struct IndexedCopy {
  TransferKind kind;
  const View& indexed;
  const View& dense;
  // The numbers of the rows are i32s in the ref, or else in the vector.
  const View* rows_in_memory;
  const ValueBytes* rows_in_vector;
  Origin origin_of_vector;
  // A row with this number is left out.
  std::optional<int32_t> ignored_row;
  std::optional<Addition> addition;
  const View& semaphore;
  const Site* site;
};

// A wait's descriptor gives only a size: it touches no memory, and need not match any one start.
struct CopyWait {
  TransferKind kind;
  const View& sized;
  const View* semaphore;
  const Site* site;
};

// What copies need of the core that starts them.
class DmaIssuer {
 public:
  // Lets all happen that comes before the core's clock.
  virtual void CatchUp(const Site* site) = 0;
  // The copy has started, and its bytes have moved unless they are late.
  virtual void EndStep() = 0;
  // The instance that `peer` has of one of the core's own buffers.
  virtual Buffer& CounterpartOn(const CoreId& peer, const Buffer& own, const Site* site) = 0;
  // The semaphore of `owner` that a ref names.
  virtual Semaphore& SemaphoreAt(const View& ref, const CoreId& owner, const Site* site) = 0;
  virtual void WaitAt(const View& ref, int64_t amount, const Site* site) = 0;
  virtual Semaphore& BuiltinSemaphoreOf(BuiltinSemaphore builtin, const Site* site) = 0;
  // Waits for all that has been issued on one of the core's stream semaphores.
  virtual void Drain(BuiltinSemaphore stream, const Site* site) = 0;

 protected:
  ~DmaIssuer() = default;
};

// The copies of one core. Each start returns at once, having moved the bytes; the semaphores gain
// the copy's size when the timing model says so.
class CoreDma {
 public:
  CoreDma(Core& core, DmaIssuer& issuer, const MemoryGate& memory, DmaEngine& engine,
          const Events& events)
      : core_(core), issuer_(issuer), memory_(memory), engine_(engine), events_(events) {}

  void Start(const Copy& copy);
  void Start(const IndexedCopy& copy);
  // A fetch or a write-back of a BlockSpec pipeline, whose views are in bounds.
  void StartForPipeline(const View& source, const View& target, Semaphore& on_written,
                        const Site* site);

  void WaitForSource(const CopyWait& wait);
  void WaitForTarget(const CopyWait& wait);
  // The end of a kernel waits for all of the subcore's streams.
  void WaitForStreams(const Site* site);

 private:
  bool IsStray(const Copy& copy) const;
  void CheckEnd(const View& view, const Site* site) const;
  void ChooseSemaphores(const Copy& copy, Transfer& transfer);
  std::vector<int32_t> RowNumbers(const IndexedCopy& copy, Transfer& transfer) const;
  void WaitForSize(const CopyWait& wait);
  void Move(Transfer& transfer, const View& source, const View& target);
  // Starts a transfer whose kind, site, receiver, sizes and semaphores are set.
  void Issue(Transfer& transfer, const Access& read, const Access& write,
             Lateness lateness = Lateness::kNone);
  // Does that, and hands the copy to the director, if there is one that wants it late.
  bool IssueLate(Transfer& transfer, const Footprint& source, const Footprint& target,
                 std::optional<Addition> addition, const LateCopy::Cutter& cutter);
  LateCopy::Cutter CutterOf(const IndexedCopy& copy, std::vector<int32_t> rows) const;

  Core& core_;
  DmaIssuer& issuer_;
  const MemoryGate& memory_;
  DmaEngine& engine_;
  const Events& events_;
};

}  // namespace pallas_sim
