#include "checks/ordering/payers.h"

#include <algorithm>

#include "absl/container/flat_hash_map.h"

namespace pallas_sim {
namespace {

// A surplus of signals costs memory, and with several signallers also time at each wait.
constexpr size_t kMostKept = 1 << 16;
constexpr size_t kMostWeighed = 1 << 11;

}  // namespace

void Payers::Add(int64_t amount, const Clock& clock) {
  issued_ += amount;
  if (!pending_.empty() && pending_.back().clock.stamp().core != clock.stamp().core) {
    several_signallers_ = true;
  }
  pending_.push_back({amount, clock});
  if (pending_.size() - paid_ > kMostKept) Thin();
}

void Payers::PayFromPending(int64_t need, Clock& waiter, std::vector<int64_t>& scratch) {
  if (!several_signallers_) return PayInOrder(need, waiter);
  DropPaid();
  if (need < issued_) {
    PayInAnyOrder(need, waiter, scratch);
  } else {
    // The latest signals tend to cover the others.
    for (size_t i = pending_.size(); i-- > 0;) waiter.Join(pending_[i].clock);
  }
  Settle(waiter);
}

// One core's clocks rise with each signal, so its earliest signals are the cheapest way to pay.
void Payers::PayInOrder(int64_t need, Clock& waiter) {
  if (pending_.empty()) return;
  while (settled_ < need && paid_ < pending_.size()) settled_ += pending_[paid_++].amount;
  waiter.Join(pending_[paid_ - 1].clock);
  if (2 * size_t{paid_} >= pending_.size()) DropPaid();
}

// Step p of core k is needed if the signals that come after it are more than the wait can spare.
void Payers::PayInAnyOrder(int64_t need, Clock& waiter, std::vector<int64_t>& scratch) {
  struct Share {
    Stamp stamp;
    int64_t amount;
  };
  if (pending_.size() > kMostWeighed) Thin();
  const int64_t spare = issued_ - need;
  std::vector<int64_t>& after_core = scratch;
  for (Pending& signal : pending_) {
    if (signal.news.empty()) {
      signal.clock.ForEachAheadOf(waiter, [&](Stamp stamp) { signal.news.push_back(stamp); });
    }
    std::erase_if(signal.news, [&](Stamp stamp) { return waiter.Covers(stamp); });
    for (const Stamp stamp : signal.news) after_core[stamp.core] += signal.amount;
  }
  std::vector<Share> shares;
  for (const Pending& signal : pending_) {
    for (const Stamp stamp : signal.news) {
      if (after_core[stamp.core] > spare) shares.push_back({stamp, signal.amount});
    }
  }
  for (const Pending& signal : pending_) {
    for (const Stamp stamp : signal.news) after_core[stamp.core] = 0;
  }
  std::ranges::sort(shares, {}, [](const Share& share) { return -share.stamp.step; });
  for (const Share& share : shares) {
    if ((after_core[share.stamp.core] += share.amount) > spare) waiter.Raise(share.stamp);
  }
  for (const Share& share : shares) after_core[share.stamp.core] = 0;
}

void Payers::Settle(const Clock& waiter) {
  const auto settles = [&](const Pending& signal) {
    const bool covered = waiter.Covers(signal.clock.stamp());
    if (covered) settled_ += signal.amount;
    return covered;
  };
  pending_.erase(std::remove_if(pending_.begin(), pending_.end(), settles), pending_.end());
  several_signallers_ = std::ranges::any_of(pending_, [&](const Pending& signal) {
    return signal.clock.stamp().core != pending_.front().clock.stamp().core;
  });
}

void Payers::DropPaid() {
  pending_.erase(pending_.begin(), pending_.begin() + paid_);
  paid_ = 0;
}

// Merges each core's signals in pairs, under the later clock. That can hide a race, but never
// invent one.
void Payers::Thin() {
  DropPaid();
  absl::flat_hash_map<int, Pending*> unpaired;
  for (Pending& signal : pending_) {
    Pending*& earlier = unpaired[signal.clock.stamp().core];
    if (earlier != nullptr) signal.amount += std::exchange(earlier->amount, 0);
    earlier = earlier == nullptr ? &signal : nullptr;
  }
  const auto merged = [](const Pending& signal) { return signal.amount == 0; };
  pending_.erase(std::remove_if(pending_.begin(), pending_.end(), merged), pending_.end());
}

}  // namespace pallas_sim
