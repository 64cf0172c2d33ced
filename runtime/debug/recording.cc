#include "runtime/debug/recording.h"

#include <cstring>

#include "host/huge_pages.h"

namespace pallas_sim::debug {

Recording::Round& Recording::OpenRound(const LaunchGroup& group) {
  if (!rounds_.empty() && rounds_.back().end == 0) return rounds_.back();
  Round& round = rounds_.emplace_back();
  for (const DeviceLaunch* launch : group.Launches()) round.busy.push_back(launch->device());
  round.before = std::make_unique<Machine>(machine_.chip(), machine_.topology(), nobody_,
                                           EngineOptions(), nullptr);
  round.before->ContinueFrom(machine_, round.busy);
  return round;
}

void Recording::Add(const LaunchGroup& group, const LaunchRequest& request) {
  if (is_lost_) return;
  LaunchRequest& kept = OpenRound(group).requests.emplace_back(request);
  for (HostArray& operand : kept.operands) {
    if (operand.undefined != nullptr)
      operand.undefined = std::make_shared<UndefinedElements>(*operand.undefined);
  }
  // The launch is about to write over these.
  for (const auto& [operand, result] : request.call->spec.aliases) {
    if (operand >= 0 && operand < std::ssize(kept.operands)) Keep(kept.operands[operand]);
  }
  for (HostArray& result : kept.results) result.undefined = nullptr;
}

void Recording::EndRound(const LaunchGroup& group, int64_t moment) {
  if (!is_lost_) OpenRound(group).end = moment;
}

bool Recording::Owns(const HostArray& array) const {
  return array.data == nullptr || copies_.contains(array.data);
}

void Recording::Keep(HostArray& array) {
  if (Owns(array)) return;
  PooledBytes copy = pool_.Take(array.bytes());
  PreferHugePages(copy.data(), array.bytes());
  array.data = std::memcpy(copy.data(), array.data, array.bytes());
  copies_[array.data] = std::move(copy);
  bytes_ += static_cast<int64_t>(array.bytes());
}

void Recording::KeepOperands(int64_t most_bytes) {
  std::vector<HostArray*> borrowed;
  int64_t bytes = bytes_;
  for (Round& round : rounds_) {
    for (LaunchRequest& request : round.requests) {
      for (HostArray& operand : request.operands) {
        if (!Owns(operand)) bytes += static_cast<int64_t>(borrowed.emplace_back(&operand)->bytes());
      }
    }
  }
  if (bytes > most_bytes) return Lose();
  try {
    for (HostArray* operand : borrowed) Keep(*operand);
  } catch (const std::bad_alloc&) {
    Lose();
  }
}

void Recording::Lose() {
  rounds_.clear();
  copies_.clear();
  pool_.Trim(0);
  bytes_ = 0;
  is_lost_ = true;
}

}  // namespace pallas_sim::debug
