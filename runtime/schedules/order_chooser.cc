#include "runtime/schedules/order_chooser.h"

#include <algorithm>
#include <limits>

#include "semaphores/operations.h"
#include "sim/scheduler.h"

namespace pallas_sim::schedules {
namespace {

using enum SemaphoreUse;

constexpr size_t kMostChoices = 2048;
// A core that sees the same count again just goes on, so that a poll which gives up after some
// tries does so. After this many it is taken to be waiting for a change.
constexpr int64_t kMostRepeatedLooks = 256;

}  // namespace

bool HasActor(std::span<const Move> moves, const Actor& actor) {
  return std::ranges::find(moves, actor, &Move::actor) != moves.end();
}

void OpenSemaphores::Add(const Semaphore& semaphore, SemaphoreUse use) {
  Entry& entry = entries_[{semaphore.owner, semaphore.Name()}];
  entry.is_read = entry.is_read || use == kRead;
  entry.has_only_unused_adds = entry.has_only_unused_adds && use == kAdd;
}

bool OpenSemaphores::AddAll(const OpenSemaphores& others) {
  bool is_news = false;
  for (const auto& [key, other] : others.entries_) {
    const auto [place, is_new] = entries_.try_emplace(key, other);
    const Entry both{place->second.is_read || other.is_read,
                     place->second.has_only_unused_adds && other.has_only_unused_adds};
    is_news = std::exchange(place->second, both) != both || is_new || is_news;
  }
  return is_news;
}

const OpenSemaphores::Entry* OpenSemaphores::Find(const Semaphore& semaphore) const {
  const auto found = entries_.find({semaphore.owner, semaphore.Name()});
  return found != entries_.end() ? &found->second : nullptr;
}

bool OpenSemaphores::HaveOnlyUnusedAdds() const {
  return std::ranges::all_of(entries_,
                             [](const auto& one) { return one.second.has_only_unused_adds; });
}

// A signal can only help a wait, so just a read can tell when it came.
bool Move::ConflictsWith(const Move& other) const {
  if (semaphore != other.semaphore || actor == other.actor) return false;
  if (use == kRead || other.use == kRead) return use != other.use;
  return use != kSignal && other.use != kSignal;
}

OrderChooser::OrderChooser(OrderPlan plan) : plan_(std::move(plan)), planned_(plan_.choices) {}

const OpenSemaphores::Entry* OrderChooser::EntryOf(const Semaphore& semaphore) {
  const auto [place, is_new] = entries_.try_emplace(&semaphore);
  if (is_new) place->second = plan_.open->Find(semaphore);
  return place->second;
}

void OrderChooser::BeforeUse(Core& core, Semaphore& semaphore, SemaphoreUse use, int64_t amount,
                             const Site* site) {
  const bool is_plain = use == kSignal || use == kWait;
  // A `fetch_and_add` has had its turn before it takes its lock.
  if (is_plain && semaphore.kind == SemaphoreKind::kAtomic) return;
  const OpenSemaphores::Entry* const entry = EntryOf(semaphore);
  const bool is_known = entry != nullptr && (use != kRead || entry->is_read) &&
                        (use == kAdd || !entry->has_only_unused_adds);
  const bool opens = !is_plain || (use == kWait && semaphore.first_waiter != &core);
  if (opens && !is_known) found_.Add(semaphore, use);
  if (entry == nullptr || (use == kSignal && !entry->is_read)) return;
  const Kept kept{{{core.id}, entry, use, site}, &core, &semaphore, amount, 0, core.now};
  use == kRead ? Poll(kept) : Park(kept);
}

void OrderChooser::Poll(Kept kept) {
  Polling& polling = polling_[kept.core->id];
  polling.is_reading = true;
  if (polling.repeats_left <= kMostRepeatedLooks) polling.looked_at = kept.core->now;
  const auto look = [&] {
    return Look{kept.semaphore, kept.move.site, ProspectOf(*kept.semaphore).count};
  };
  const auto is_repeated = [&] { return std::ranges::count(polling.looks, look()) > 0; };
  kept.polls_in_vain = is_repeated();
  if (kept.polls_in_vain && polling.repeats_left-- > 0) return;
  if (kept.polls_in_vain && polling.looks.size() == 1) TakeBackIdleLook(*kept.core);
  Park(kept);
  if (is_repeated()) return;
  std::erase_if(polling.looks,
                [](const Look& old) { return ProspectOf(*old.semaphore).count != old.count; });
  polling.looks.push_back(look());
  polling.repeats_left = kMostRepeatedLooks;
}

// A look that only has its core look again is as if the core had come later, so it is no choice.
void OrderChooser::TakeBackIdleLook(const Core& core) {
  if (moves_.empty() || moves_.back().actor != Actor{core.id} || moves_.back().use != kRead) return;
  moves_.back().semaphore = nullptr;
  asleep_ = asleep_before_;
}

void OrderChooser::Park(const Kept& kept) {
  kept_.push_back(kept);
  Scheduler::Sleep(*kept.core);
}

void OrderChooser::AfterStep(const Core& core) {
  const auto polling = polling_.find(core.id);
  if (polling != polling_.end() && !std::exchange(polling->second.is_reading, false)) {
    polling_.erase(polling);
  }
}

Cycles OrderChooser::LastLookOf(const Core& core) const {
  const auto polling = polling_.find(core.id);
  return polling != polling_.end() ? polling->second.looked_at : 0;
}

bool OrderChooser::KeepsArrival(const Core& core, Semaphore& semaphore, const Arrival& arrival) {
  const OpenSemaphores::Entry* const entry = EntryOf(semaphore);
  if (entry == nullptr || !entry->is_read) return false;
  const Move move{{core.id, ++arrivals_kept_[core.id]}, entry, kSignal, arrival.site};
  kept_.push_back({move, nullptr, &semaphore, arrival.amount, arrival.id, arrival.arrives_at});
  return true;
}

bool OrderChooser::IsPossible(const Kept& kept) const {
  if (kept.move.use == kWait) return ProspectOf(*kept.semaphore).count >= kept.amount;
  if (!kept.polls_in_vain) return true;
  return std::ranges::any_of(polling_.at(kept.core->id).looks, [](const Look& look) {
    return ProspectOf(*look.semaphore).count != look.count;
  });
}

size_t OrderChooser::Pick(std::span<const Move> possible) {
  const auto planned =
      std::ranges::find_if(planned_, [&](const Actor& actor) { return HasActor(possible, actor); });
  if (possible.size() > 1 && planned != planned_.end()) {
    const auto move = std::ranges::find(possible, *planned, &Move::actor);
    planned_.erase(planned);
    if (planned_.empty()) asleep_ = plan_.asleep;
    return move - possible.begin();
  }
  const auto awake = std::ranges::find_if(
      possible, [&](const Move& move) { return !HasActor(asleep_, move.actor); });
  is_redundant_ = is_redundant_ || awake == possible.end();
  return awake == possible.end() ? 0 : awake - possible.begin();
}

bool OrderChooser::Choose(Cycles now) {
  std::ranges::sort(kept_, {},
                    [](const Kept& kept) { return std::tie(kept.since, kept.move.actor); });
  std::vector<Move> possible;
  for (const Kept& kept : kept_) {
    if (IsPossible(kept)) possible.push_back(kept.move);
  }
  if (possible.empty()) return false;
  const Move move = possible[Pick(possible)];
  if (possible.size() > 1 && choices_.size() == kMostChoices) {
    is_cut_short_ = true;
  } else if (possible.size() > 1) {
    choices_.push_back({std::move(possible), asleep_, moves_.size(), is_redundant_});
  }
  moves_.push_back(move);
  std::erase_if(asleep_, [&](const Move& other) { return other.actor == move.actor; });
  asleep_before_ = asleep_;
  std::erase_if(asleep_, [&](const Move& other) { return other.ConflictsWith(move); });
  const auto chosen =
      std::ranges::find(kept_, move.actor, [](const Kept& kept) { return kept.move.actor; });
  LetGo(*chosen, now);
  kept_.erase(chosen);
  return true;
}

void OrderChooser::LetGo(const Kept& kept, Cycles now) {
  if (kept.core == nullptr) {
    return Hasten(*kept.semaphore, kept.transfer, kept.amount, std::max(now, kept.since));
  }
  Scheduler::WakeAt(*kept.core, std::max(now, ProspectOf(*kept.semaphore).time));
}

bool OrderChooser::FreePollers(Cycles now) {
  bool has_freed = false;
  for (const Kept& kept : kept_) {
    if (!kept.polls_in_vain) continue;
    polling_.at(kept.core->id).repeats_left = std::numeric_limits<int64_t>::max();
    LetGo(kept, now);
    has_freed = true;
  }
  std::erase_if(kept_, [](const Kept& kept) { return kept.polls_in_vain; });
  return has_freed;
}

std::vector<Move> OrderChooser::moves() const {
  std::vector<Move> all = moves_;
  for (const Kept& kept : kept_) all.push_back(kept.move);
  return all;
}

}  // namespace pallas_sim::schedules
