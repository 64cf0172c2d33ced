#include "dma/engine.h"

#include "host/check.h"
#include "semaphores/operations.h"
#include "sim/random.h"

namespace pallas_sim {

DmaEngine::DmaEngine(const Chip& chip, const Topology& topology, const Events& events,
                     uint64_t seed)
    : events_(events), fabric_(chip, topology), seed_(seed), counts_(topology.device_count()) {}

// The delays are spread evenly over the orders of magnitude up to 16,384 cycles, so that a few are
// very late and cores overtake each other by whole loop iterations.
Cycles DmaEngine::Jitter(uint64_t id) const {
  if (seed_ == 0) return 0;
  const uint64_t bits = Mix(seed_, id);
  return static_cast<Cycles>((bits >> 8) & ((uint64_t{1} << bits % 15) - 1));
}

void DmaEngine::Signal(Core& core, Semaphore& semaphore, int64_t amount, const Site* site) {
  const uint64_t id = NextId(core.id.device);
  const bool own = semaphore.owner == core.id;
  const Cycles latency = own ? 0 : fabric_.SignalLatency(core.id, semaphore.owner) + Jitter(id);
  const Arrival arrival{.id = id,
                        .issuer = &core,
                        .site = site,
                        .amount = amount,
                        .issued_at = core.now,
                        .arrives_at = core.now + latency};
  Post(semaphore, arrival);
  events_.Emit(&Observer::OnSignal, core, pallas_sim::Signal{&semaphore, arrival});
}

void DmaEngine::Start(Core& core, Transfer& transfer, Lateness lateness) {
  transfer.id = NextId(core.id.device);
  transfer.issuer = core.id;
  transfer.started_at = core.now;
  if (core.launch != nullptr) fabric_.NoteLaunch(core.id.device, core.launch->begin);
  transfer.times = fabric_.Book(transfer, Jitter(transfer.id));
  DCHECK(transfer.on_written != nullptr && transfer.bytes >= 0);
  DCHECK(core.now <= transfer.times.read_at && transfer.times.read_at <= transfer.times.written_at);
  const auto feed = [&](Semaphore& semaphore, int64_t amount, Cycles time, bool is_late) {
    Arrival arrival{.id = transfer.id,
                    .issuer = &core,
                    .site = transfer.site,
                    .is_transfer = true,
                    .amount = amount,
                    .issued_at = core.now,
                    .arrives_at = time};
    if (director != nullptr && amount > 0 &&
        (is_late || director->KeepsArrival(core, semaphore, arrival))) {
      arrival.arrives_at = kNever;
    }
    Post(semaphore, arrival);
  };
  if (transfer.on_read != nullptr) {
    feed(*transfer.on_read, transfer.read_amount, transfer.times.read_at,
         lateness == Lateness::kReadAndWrite);
  }
  feed(*transfer.on_written, transfer.written_amount, transfer.times.written_at,
       lateness != Lateness::kNone);
  if (director == nullptr) return events_.Emit(&Observer::OnTransfer, core, transfer);
  Transfer shown = transfer;
  director->Retime(shown);
  events_.Emit(&Observer::OnTransfer, core, shown);
}

}  // namespace pallas_sim
