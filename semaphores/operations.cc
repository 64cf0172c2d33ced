#include "semaphores/operations.h"

#include <algorithm>
#include <optional>

#include "host/check.h"
#include "sim/scheduler.h"

namespace pallas_sim {
namespace {

// The arrival that will bring the count up to `amount`, if it is under way.
const Arrival* Decisive(const Semaphore& semaphore, int64_t amount) {
  int64_t count = semaphore.arrived - semaphore.consumed;
  for (const Arrival& arrival : semaphore.under_way) {
    count += arrival.amount;
    if (count >= amount) return &arrival;
  }
  return nullptr;
}

// Every unit that was issued has arrived or is under way. Long lists are passed over, since looking
// at one for each arrival would take quadratic time.
bool IsConsistent(const Semaphore& semaphore) {
  constexpr size_t kLongestChecked = 64;
  if (semaphore.under_way.size() > kLongestChecked) return true;
  int64_t total = semaphore.arrived;
  for (const Arrival& arrival : semaphore.under_way) total += arrival.amount;
  return total == semaphore.issued &&
         std::ranges::is_sorted(semaphore.under_way, {}, &Arrival::arrives_at);
}

class Waiting {
 public:
  Waiting(Semaphore& semaphore, Core& core) : semaphore_(semaphore), core_(core) {
    semaphore.waiters.push_back(&core);
  }
  Waiting(const Waiting&) = delete;
  Waiting& operator=(const Waiting&) = delete;
  ~Waiting() {
    auto& waiters = semaphore_.waiters;
    waiters.erase(std::find(waiters.begin(), waiters.end(), &core_));
  }

 private:
  Semaphore& semaphore_;
  Core& core_;
};

}  // namespace

void Post(Semaphore& semaphore, const Arrival& arrival) {
  DCHECK(arrival.arrives_at >= arrival.issued_at);
  semaphore.issued += arrival.amount;
  auto& under_way = semaphore.under_way;
  // Counting in what has landed keeps the list short where nobody waits for a long time.
  if (semaphore.waiters.empty()) CountAt(semaphore, arrival.issued_at);
  auto* place = under_way.end();
  while (place != under_way.begin() && (place - 1)->arrives_at > arrival.arrives_at) --place;
  under_way.insert(place, arrival);
  DCHECK(IsConsistent(semaphore));
  // Each waiter looks again when this arrives, and sleeps on if it is not satisfied.
  for (Core* waiter : semaphore.waiters) Scheduler::WakeAt(*waiter, arrival.arrives_at);
}

void Hasten(Semaphore& semaphore, uint64_t id, int64_t amount, Cycles time) {
  auto& under_way = semaphore.under_way;
  // A copy whose two ends share the semaphore has two arrivals there.
  while (amount > 0) {
    auto* const kept = std::ranges::find_if(under_way, [&](const Arrival& arrival) {
      return arrival.id == id && arrival.arrives_at == kNever;
    });
    DCHECK(kept != under_way.end());
    Arrival part = *kept;
    part.amount = std::min(amount, kept->amount);
    part.arrives_at = time;
    amount -= part.amount;
    semaphore.issued -= part.amount;
    kept->amount -= part.amount;
    if (kept->amount == 0) under_way.erase(kept);
    Post(semaphore, part);
  }
}

Prospect ProspectOf(const Semaphore& semaphore) {
  Prospect prospect{semaphore.arrived - semaphore.consumed};
  for (const Arrival& arrival : semaphore.under_way) {
    if (arrival.arrives_at == kNever) break;
    prospect = {prospect.count + arrival.amount, arrival.arrives_at};
  }
  return prospect;
}

int64_t CountAt(Semaphore& semaphore, Cycles now) {
  auto& under_way = semaphore.under_way;
  auto* landed = under_way.begin();
  for (; landed != under_way.end() && landed->arrives_at <= now; ++landed) {
    semaphore.arrived += landed->amount;
  }
  under_way.erase(under_way.begin(), landed);
  return semaphore.arrived - semaphore.consumed;
}

void Await(Core& core, Semaphore& semaphore, int64_t amount, const Site* site,
           const Events& events) {
  const Cycles began_at = core.now;
  std::optional<Arrival> cause;
  if (CountAt(semaphore, core.now) < amount) {
    const Waiting waiting(semaphore, core);
    do {
      if (const Arrival* next = Decisive(semaphore, amount)) {
        Scheduler::WakeAt(core, next->arrives_at);
      }
      Scheduler::Sleep(core);
      const Arrival* decisive = Decisive(semaphore, amount);
      cause = decisive != nullptr ? std::optional(*decisive) : std::nullopt;
    } while (CountAt(semaphore, core.now) < amount);
  }
  DCHECK(IsConsistent(semaphore) && core.now >= began_at);
  semaphore.consumed += amount;
  const bool stalled = cause.has_value() && core.now > began_at;
  events.Emit(&Observer::OnWait, core,
              Wait{&semaphore, amount, site, began_at, stalled ? &*cause : nullptr});
}

}  // namespace pallas_sim
