#include "traces/launch_summaries.h"

#include <algorithm>
#include <cstdlib>

namespace pallas_sim::traces {

// From the launch of its kernel that was replayed and is nearest in length.
void LaunchSummaries::BorrowAdvice(LaunchSummary& launch) const {
  if (launch.advice != nullptr || launch.halted) return;
  const auto distance = [&](const Advice& advice) {
    return std::abs(advice.cycles - launch.analysis->cycles);
  };
  for (int64_t repeat = 0; repeat < effort().launches; ++repeat) {
    const auto found = summary_of_launch_.find({launch.call, repeat});
    if (found == summary_of_launch_.end()) return;
    const std::shared_ptr<const Advice>& advice = summaries_[found->second].advice;
    if (advice == nullptr) continue;
    if (launch.advice == nullptr || distance(*advice) < distance(*launch.advice)) {
      launch.advice = advice;
    }
  }
}

std::vector<LaunchSummary> LaunchSummaries::Launches(size_t skip) const {
  const std::lock_guard lock(mutex_);
  std::vector<LaunchSummary> launches(
      summaries_.begin() + static_cast<ptrdiff_t>(std::min(skip, summaries_.size())),
      summaries_.end());
  for (LaunchSummary& launch : launches) BorrowAdvice(launch);
  std::ranges::stable_sort(launches, {}, [](const LaunchSummary& launch) {
    return std::pair(launch.latest_begin, launch.analysis->device);
  });
  return launches;
}

int64_t LaunchSummaries::TakeHbmBytes(int device) {
  const std::lock_guard lock(mutex_);
  return std::exchange(devices_[device].hbm_bytes, 0);
}

// Devices that do not communicate come one by one, in any order, so every figure here is a maximum
// or a sum.
void LaunchSummaries::Add(const LaunchKey& key, const LaunchTally& tally) {
  const std::lock_guard lock(mutex_);
  const auto [index, is_new] = summary_of_launch_.try_emplace(key, summaries_.size());
  if (is_new) summaries_.emplace_back();
  LaunchSummary& summary = summaries_[index->second];
  for (const auto& [link, cycles] : tally.link_cycles) {
    summary.link_cycles = std::max(summary.link_cycles, cycles);
  }

  const DeviceTally* slowest = nullptr;
  std::pair<Cycles, int> worst = {-1, 0};
  if (!is_new) worst = {summary.analysis->cycles, -summary.analysis->device};
  for (const auto& device : tally.devices) {
    const Launch& launch = device->launch;
    ++summary.devices;
    summary.halted |= launch.halted;
    // A launch beside the TensorCore may begin before earlier ones, but keeps its place after them.
    Device& known = devices_[launch.device];
    known.latest_begin = std::max(known.latest_begin + 1, launch.begin);
    summary.latest_begin = std::max(summary.latest_begin, known.latest_begin);
    if (const auto moved = tally.hbm_bytes_of_device.find(launch.device);
        moved != tally.hbm_bytes_of_device.end()) {
      known.hbm_bytes += moved->second;
    }
    summary.peak_vmem_bytes = std::max(summary.peak_vmem_bytes, launch.peak_vmem_bytes);
    if (const std::pair rank(launch.end - launch.begin, -launch.device); rank > worst) {
      worst = rank;
      slowest = device.get();
    }
  }
  if (slowest == nullptr) return;

  Analysis analysis = Analyze(tally, *slowest);
  constexpr size_t kMostCompared = 32;
  auto& alike = analyses_[{key.first, analysis.cycles}];
  auto same =
      std::ranges::find_if(alike, [&](const auto& earlier) { return *earlier == analysis; });
  if (same == alike.end()) {
    if (alike.size() == kMostCompared) alike.pop_back();
    same = alike.insert(alike.begin(), std::make_shared<const Analysis>(std::move(analysis)));
  }
  summary.analysis = *same;
  summary.begin = slowest->launch.begin;
  summary.call = key.first;
  const bool is_taped = tally.tape != nullptr && !summary.halted;
  summary.advice = is_taped ? advisor_.Advise(*tally.tape, summary) : nullptr;
}

}  // namespace pallas_sim::traces
