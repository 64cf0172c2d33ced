#include "checks/ordering/reorder_check.h"

#include <algorithm>
#include <limits>
#include <map>

namespace pallas_sim {
namespace {

// Replays may visit kCreditPerStep steps for each step of the run, and at least kLeastCredit at
// each check.
constexpr int64_t kCreditPerStep = 24;
constexpr int64_t kLeastCredit = 1 << 15;
constexpr size_t kMostLateSignals = 4;
constexpr int64_t kNoDrain = std::numeric_limits<int64_t>::max();

int64_t FirstDrainOf(const Batches& batches) {
  int64_t first = kNoDrain;
  for (const Shared<Batch>& batch : batches) {
    if (batch != nullptr && batch->drained()) first = std::min(first, batch->drained_at);
  }
  return first;
}

bool IsReported(const AssumedOrder& order) { return order.conflict.subject == nullptr; }

}  // namespace

void ReorderCheck::StepRange::Widen(int64_t new_low, int64_t new_high) {
  low = empty() ? new_low : std::min(low, new_low);
  high = std::max(high, new_high);
}

void ReorderCheck::Assume(AssumedOrder order) {
  order.position = log_.end();
  // If one step assumes two steps of the same core, only the later needs a test: any schedule that
  // overtakes the earlier step overtakes the later one too.
  AssumedOrder* last = assumed_orders_.empty() ? nullptr : &assumed_orders_.back();
  if (last != nullptr && last->after == order.after && last->on.core == order.on.core &&
      last->position == order.position && HaveSameSemaphores(last->batches, order.batches)) {
    if (order.on.step > last->on.step) *last = std::move(order);
  } else {
    assumed_orders_.push_back(std::move(order));
  }
}

void ReorderCheck::Suspect(Stamp last, int64_t known, const LateSignal& late) {
  if (last.core >= std::ssize(suspicions_)) suspicions_.resize(last.core + 1);
  Suspicion& suspicion = suspicions_[last.core];
  const int64_t since = std::max<int64_t>(late.semaphore->first_wait_at, 0);
  fresh_since_ = fresh_suspects_.empty() ? since : std::min(fresh_since_, since);
  last_late_signal_at_ = log_.end();
  if (suspicion.fresh.empty()) fresh_suspects_.push_back(last.core);
  suspicion.fresh.Widen(known, last.step);
  suspicion.all.Widen(known, last.step);

  auto& late_signals = suspicion.late_signals;
  auto alike = std::ranges::find_if(late_signals, [&](const auto& entry) {
    return entry.second.site == late.site && entry.second.wait_site == late.wait_site;
  });
  if (alike == late_signals.end()) {
    if (late_signals.size() == kMostLateSignals) late_signals.erase(late_signals.begin());
    alike = late_signals.insert(late_signals.end(), {{}, late});
  }
  alike->first.Widen(known, last.step);
}

void ReorderCheck::ReportIfReachable(Finding finding, Stamp after, const Batches& batches) {
  const int64_t drain = FirstDrainOf(batches);
  // If no logged wait has drained the transfer, this very run is the schedule that shows the race.
  if (drain == kNoDrain || drain < log_.begin()) return reporters_.confirmed(finding);
  held_.push_back({std::move(finding), after, batches});
}

void ReorderCheck::Settle() {
  Run();
  held_.clear();
}

void ReorderCheck::Forget() {
  Settle();
  log_.DropBefore(log_.end());
  assumed_orders_.clear();
}

void ReorderCheck::Roll() {
  Run();
  const int64_t middle = log_.end() - kWindow / 2;
  log_.DropBefore(middle);
  assumed_orders_.erase(
      assumed_orders_.begin(),
      std::ranges::lower_bound(assumed_orders_, middle, {}, &AssumedOrder::position));
  std::erase_if(held_,
                [&](const HeldFinding& held) { return FirstDrainOf(held.batches) < middle; });
}

// Returns the position from which assumed orders need a test. Those before it have been checked,
// and precede either the waits in question or the steps that have become suspect since.
int64_t ReorderCheck::FirstFreshPosition() const {
  int64_t first = checked_until_;
  for (const int core : fresh_suspects_) {
    const Stamp first_suspect_step{core, suspicions_[core].fresh.low + 1};
    const int64_t found = log_.Find(first_suspect_step, fresh_since_);
    const bool is_earlier = found == log_.end() || log_[found].stamp != first_suspect_step;
    first = std::min(first, is_earlier ? fresh_since_ : found);
  }
  return first;
}

std::vector<ReorderCheck::Case> ReorderCheck::GatherCases() {
  std::map<CoreId, Case> by_suspect;
  for (auto order = std::ranges::lower_bound(assumed_orders_, FirstFreshPosition(), {},
                                             &AssumedOrder::position);
       order != assumed_orders_.end(); ++order) {
    const Stamp on = order->on;
    if (on.core >= std::ssize(suspicions_) || IsReported(*order)) continue;
    const Suspicion& suspicion = suspicions_[on.core];
    const bool is_new = order->position >= checked_until_;
    if ((is_new ? suspicion.all : suspicion.fresh).Has(on.step)) {
      by_suspect[cores_[on.core]].orders.push_back(&*order);
    }
  }
  std::vector<Case> cases;
  for (auto& [id, suspect] : by_suspect) {
    std::vector<AssumedOrder*>& orders = suspect.orders;
    std::ranges::stable_sort(orders, {}, [](const AssumedOrder* r) { return r->on.step; });
    suspect.position = log_.Find(orders.front()->on, 0);
    if (suspect.position == log_.end()) continue;
    const int64_t first_logged = log_[suspect.position].stamp.step;
    std::erase_if(orders, [&](const AssumedOrder* r) { return r->on.step < first_logged; });
    if (!orders.empty()) cases.push_back(std::move(suspect));
  }
  return cases;
}

std::vector<ReorderCheck::Failure> ReorderCheck::HoldBack(const Case& suspect, Replay& replay) {
  const int core = suspect.orders.front()->on.core;
  std::vector<Failure> failures;
  // This holds, by semaphore, the orders that assume a transfer whose wait the suspect has reached
  // but which has not drained the semaphore in this replay.
  std::map<uint64_t, std::vector<AssumedOrder*>> undrained;
  const auto test = [&](AssumedOrder* order) {
    if (!replay.HasDone(order->after)) return;
    const Step* next = replay.NextOf(core);
    failures.emplace_back(order, next != nullptr ? next->site : nullptr);
  };
  replay.Restart(suspect.position);
  for (auto due = suspect.orders.begin(); due != suspect.orders.end() || !undrained.empty();
       replay.Advance(core)) {
    replay.RunAllBut(core);
    const Step* step = replay.NextOf(core);
    if (step == nullptr) break;
    for (; due != suspect.orders.end() && (*due)->on.step <= step->stamp.step; ++due) {
      if ((*due)->batches[0] == nullptr) {
        test(*due);
      } else {
        undrained[step->semaphore].push_back(*due);
      }
    }
    if (!replay.NextDrains(core)) continue;
    if (auto drained = undrained.extract(step->semaphore)) {
      std::ranges::for_each(drained.mapped(), test);
    }
  }
  for (const auto& [semaphore, orders] : undrained) std::ranges::for_each(orders, test);
  return failures;
}

bool ReorderCheck::ReachesUnfinished(Stamp after, const Batches& batches, SitePair sites,
                                     Replay& replay) {
  if (confirmed_.contains(sites)) return true;
  if (credit_ < -kLeastCredit - 2 * replay.size()) return false;
  credit_ -= replay.size();
  replay.Restart(FirstDrainOf(batches));
  for (const Shared<Batch>& batch : batches) {
    if (batch != nullptr) replay.Withhold(batch->semaphore->id);
  }
  replay.RunAllBut(Replay::kNone);
  if (replay.HasDone(after)) confirmed_.insert(sites);
  return replay.HasDone(after);
}

void ReorderCheck::Report(const Failure& failure, Replay& replay) {
  AssumedOrder& order = *failure.first;
  if (order.batches[0] != nullptr) {
    const SitePair sites(order.conflict.earlier.site, order.conflict.later.site);
    if (FirstDrainOf(order.batches) < log_.begin()) return;
    if (!ReachesUnfinished(order.after, order.batches, sites, replay)) return;
  }
  const auto& late_signals = suspicions_[order.on.core].late_signals;
  const auto cause =
      std::find_if(late_signals.rbegin(), late_signals.rend() - 1,
                   [&](const auto& entry) { return entry.first.Has(order.on.step); });
  reporters_.broken({order, cause->second, failure.second});
  order.conflict.subject = nullptr;
}

void ReorderCheck::Run() {
  credit_ = std::clamp(credit_ + kCreditPerStep * (log_.end() - checked_until_), kLeastCredit,
                       kMostCredit);
  std::vector<Case> cases;
  if (last_late_signal_at_ >= log_.begin()) cases = GatherCases();
  for (const int core : fresh_suspects_) suspicions_[core].fresh = {};
  fresh_suspects_.clear();
  checked_until_ = log_.end();
  if (cases.empty() && held_.empty()) return;

  int64_t first = log_.end();
  for (const HeldFinding& held : held_) first = std::min(first, FirstDrainOf(held.batches));
  for (const Case& suspect : cases) {
    first = std::min(first, suspect.position);
    for (const AssumedOrder* r : suspect.orders) first = std::min(first, FirstDrainOf(r->batches));
  }
  Replay replay(log_, std::max(first, log_.begin()));
  confirmed_.clear();
  // If the credit is not enough for all suspects, each check starts with another of them.
  const bool take_turns = std::ssize(cases) * replay.size() > credit_;
  const size_t start = take_turns ? turns_taken_++ * (credit_ / replay.size() + 1) : 0;
  for (size_t i = 0; i < cases.size() && credit_ > 0; ++i) {
    credit_ -= replay.size();
    for (const Failure& failure : HoldBack(cases[(start + i) % cases.size()], replay)) {
      Report(failure, replay);
    }
  }
  std::erase_if(held_, [&](const HeldFinding& held) {
    const SitePair sites(held.finding.labels[1].site, held.finding.labels[0].site);
    if (!ReachesUnfinished(held.after, held.batches, sites, replay)) return false;
    reporters_.confirmed(held.finding);
    return true;
  });
}

}  // namespace pallas_sim
