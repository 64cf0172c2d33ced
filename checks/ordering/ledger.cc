#include "checks/ordering/ledger.h"

#include "checks/liveness/semaphore_uses.h"

namespace pallas_sim {
namespace {

struct LedgerNote : Note {
  static constexpr NoteSlot kSlot = NoteSlot::kOrdering;
  Shared<Ledger> ledger;
};

}  // namespace

Ledger& Ledger::Of(const Semaphore& semaphore) {
  Shared<Ledger>& ledger = semaphore.notes.FindOrAdd<LedgerNote>().ledger;
  if (ledger == nullptr) ledger = new Ledger(semaphore);
  return *ledger;
}

std::string Ledger::Name() const {
  return NameInText({.kind = kind, .array = array, .position = position});
}

Shared<Batch> Ledger::JoinBatch(const Site* site) {
  if (open_batch == nullptr) {
    open_batch = new Batch;
    open_batch->ledger = this;
    open_batch->first_site = site;
  } else if (open_batch->other_site == nullptr || site != open_batch->first_site) {
    open_batch->other_site = site;
  }
  return open_batch;
}

}  // namespace pallas_sim
