#include "checks/ordering/audit.h"

#include <algorithm>
#include <limits>
#include <map>

namespace pallas_sim {
namespace {

// Replays may visit this many steps for each one of the run, and a few more at each audit.
constexpr int64_t kCreditPerStep = 24;
constexpr int64_t kLeastCredit = 1 << 15;
constexpr size_t kMostDoubts = 4;
constexpr int64_t kNever = std::numeric_limits<int64_t>::max();

int64_t FirstDrainOf(const Batches& batches) {
  int64_t first = kNever;
  for (const Shared<Batch>& batch : batches) {
    if (batch != nullptr && batch->drained()) first = std::min(first, batch->drained_at);
  }
  return first;
}

bool IsReported(const Reliance& reliance) { return reliance.conflict.subject == nullptr; }

}  // namespace

void Audit::StepRange::Widen(int64_t new_low, int64_t new_high) {
  low = empty() ? new_low : std::min(low, new_low);
  high = std::max(high, new_high);
}

void Audit::Rely(Reliance reliance) {
  reliance.position = log_.end();
  // Of two reliances on one core by one step, the later step fails whenever the earlier one does.
  Reliance* last = reliances_.empty() ? nullptr : &reliances_.back();
  if (last != nullptr && last->after == reliance.after && last->on.core == reliance.on.core &&
      last->position == reliance.position && HaveSameSemaphores(last->batches, reliance.batches)) {
    if (reliance.on.step > last->on.step) *last = std::move(reliance);
  } else {
    reliances_.push_back(std::move(reliance));
  }
}

void Audit::Suspect(Stamp last, int64_t known, const Doubt& doubt) {
  if (last.core >= std::ssize(suspicions_)) suspicions_.resize(last.core + 1);
  Suspicion& suspicion = suspicions_[last.core];
  const int64_t since = std::max<int64_t>(doubt.semaphore->first_wait_at, 0);
  fresh_since_ = fresh_suspects_.empty() ? since : std::min(fresh_since_, since);
  last_doubt_at_ = log_.end();
  if (suspicion.fresh.empty()) fresh_suspects_.push_back(last.core);
  suspicion.fresh.Widen(known, last.step);
  suspicion.all.Widen(known, last.step);

  auto& doubts = suspicion.doubts;
  auto alike = std::ranges::find_if(doubts, [&](const auto& entry) {
    return entry.second.step_site == doubt.step_site && entry.second.wait_site == doubt.wait_site;
  });
  if (alike == doubts.end()) {
    if (doubts.size() == kMostDoubts) doubts.erase(doubts.begin());
    alike = doubts.insert(doubts.end(), {{}, doubt});
  }
  alike->first.Widen(known, last.step);
}

void Audit::ReportIfReachable(Finding finding, Stamp after, const Batches& batches) {
  const int64_t drain = FirstDrainOf(batches);
  // With no drain, this very run is the schedule.
  if (drain == kNever || drain < log_.begin()) return reporters_.confirmed(finding);
  held_.push_back({std::move(finding), after, batches});
}

void Audit::Settle() {
  Run();
  held_.clear();
}

void Audit::Forget() {
  Settle();
  log_.DropBefore(log_.end());
  reliances_.clear();
}

void Audit::Roll() {
  Run();
  const int64_t middle = log_.end() - kWindow / 2;
  log_.DropBefore(middle);
  reliances_.erase(reliances_.begin(),
                   std::ranges::lower_bound(reliances_, middle, {}, &Reliance::position));
  std::erase_if(held_,
                [&](const HeldFinding& held) { return FirstDrainOf(held.batches) < middle; });
}

// Earlier reliances were logged before the doubted waits, or before the suspects' doubted steps.
int64_t Audit::FirstFreshPosition() const {
  int64_t first = audited_until_;
  for (const int core : fresh_suspects_) {
    const Stamp doubted{core, suspicions_[core].fresh.low + 1};
    const int64_t found = log_.Find(doubted, fresh_since_);
    const bool is_earlier = found == log_.end() || log_[found].stamp != doubted;
    first = std::min(first, is_earlier ? fresh_since_ : found);
  }
  return first;
}

std::vector<Audit::Case> Audit::GatherCases() {
  std::map<CoreId, Case> by_suspect;
  for (auto reliance =
           std::ranges::lower_bound(reliances_, FirstFreshPosition(), {}, &Reliance::position);
       reliance != reliances_.end(); ++reliance) {
    const Stamp on = reliance->on;
    if (on.core >= std::ssize(suspicions_) || IsReported(*reliance)) continue;
    const Suspicion& suspicion = suspicions_[on.core];
    const bool is_new = reliance->position >= audited_until_;
    if ((is_new ? suspicion.all : suspicion.fresh).Has(on.step)) {
      by_suspect[cores_[on.core]].reliances.push_back(&*reliance);
    }
  }
  std::vector<Case> cases;
  for (auto& [id, suspect] : by_suspect) {
    std::vector<Reliance*>& reliances = suspect.reliances;
    std::ranges::stable_sort(reliances, {}, [](const Reliance* r) { return r->on.step; });
    suspect.position = log_.Find(reliances.front()->on, 0);
    if (suspect.position == log_.end()) continue;
    const int64_t first_logged = log_[suspect.position].stamp.step;
    std::erase_if(reliances, [&](const Reliance* r) { return r->on.step < first_logged; });
    if (!reliances.empty()) cases.push_back(std::move(suspect));
  }
  return cases;
}

std::vector<Audit::Failure> Audit::HoldBack(const Case& suspect, Replay& replay) {
  const int core = suspect.reliances.front()->on.core;
  std::vector<Failure> failures;
  // By semaphore: reliances on transfers whose wait has come, but did not drain in this schedule.
  std::map<uint64_t, std::vector<Reliance*>> undrained;
  const auto test = [&](Reliance* reliance) {
    if (!replay.HasDone(reliance->after)) return;
    const Step* next = replay.NextOf(core);
    failures.emplace_back(reliance, next != nullptr ? next->site : nullptr);
  };
  replay.Restart(suspect.position);
  for (auto due = suspect.reliances.begin(); due != suspect.reliances.end() || !undrained.empty();
       replay.Advance(core)) {
    replay.RunAllBut(core);
    const Step* step = replay.NextOf(core);
    if (step == nullptr) break;
    for (; due != suspect.reliances.end() && (*due)->on.step <= step->stamp.step; ++due) {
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
  for (const auto& [semaphore, reliances] : undrained) std::ranges::for_each(reliances, test);
  return failures;
}

bool Audit::ReachesUnfinished(Stamp after, const Batches& batches, SitePair sites, Replay& replay) {
  if (confirmed_.contains(sites)) return true;
  if (credit_ < -kLeastCredit - 2 * replay.size()) return false;
  credit_ -= replay.size();
  replay.Restart(FirstDrainOf(batches));
  for (const Shared<Batch>& batch : batches) {
    if (batch != nullptr) replay.Withhold(batch->ledger->id);
  }
  replay.RunAllBut(Replay::kNone);
  if (replay.HasDone(after)) confirmed_.insert(sites);
  return replay.HasDone(after);
}

void Audit::Report(const Failure& failure, Replay& replay) {
  Reliance& reliance = *failure.first;
  if (reliance.batches[0] != nullptr) {
    const SitePair sites(reliance.conflict.earlier.site, reliance.conflict.later.site);
    if (FirstDrainOf(reliance.batches) < log_.begin()) return;
    if (!ReachesUnfinished(reliance.after, reliance.batches, sites, replay)) return;
  }
  const auto& doubts = suspicions_[reliance.on.core].doubts;
  const auto cause = std::find_if(doubts.rbegin(), doubts.rend() - 1, [&](const auto& entry) {
    return entry.first.Has(reliance.on.step);
  });
  reporters_.broken({reliance, cause->second, failure.second});
  reliance.conflict.subject = nullptr;
}

void Audit::Run() {
  credit_ = std::clamp(credit_ + kCreditPerStep * (log_.end() - audited_until_), kLeastCredit,
                       kMostCredit);
  std::vector<Case> cases;
  if (last_doubt_at_ >= log_.begin()) cases = GatherCases();
  for (const int core : fresh_suspects_) suspicions_[core].fresh = {};
  fresh_suspects_.clear();
  audited_until_ = log_.end();
  if (cases.empty() && held_.empty()) return;

  int64_t first = log_.end();
  for (const HeldFinding& held : held_) first = std::min(first, FirstDrainOf(held.batches));
  for (const Case& suspect : cases) {
    first = std::min(first, suspect.position);
    for (const Reliance* r : suspect.reliances) first = std::min(first, FirstDrainOf(r->batches));
  }
  Replay replay(log_, std::max(first, log_.begin()));
  confirmed_.clear();
  // Where the credit does not reach to all suspects, they take turns.
  const bool take_turns = std::ssize(cases) * replay.size() > credit_;
  const size_t start = take_turns ? audits_++ * (credit_ / replay.size() + 1) : 0;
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
