#include "programs/compile/coverage/meter.h"

namespace pallas_sim {
namespace {

// This many counts lie between those of two devices, whose threads then share no cache line.
constexpr size_t kGap = 8;

}  // namespace

KernelCounters::KernelCounters(int counters, int devices)
    : devices_(devices), stride_(counters + kGap), counts_(stride_ * devices), taken_(counters) {}

void KernelCounters::NoteHalt(int counter, int position) {
  const std::lock_guard lock(halts_mutex_);
  ++halts_[{counter, position}];
}

Coverage KernelCounters::TakeNew() {
  std::unique_lock lock(halts_mutex_);
  const auto halts = std::exchange(halts_, {});
  lock.unlock();
  std::vector<int64_t> entries(taken_.size());
  bool has_run = !halts.empty();
  for (int counter = 0; counter < std::ssize(taken_); ++counter) {
    int64_t total = 0;
    for (int device = 0; device < devices_; ++device) total += counts_[device * stride_ + counter];
    entries[counter] = total - std::exchange(taken_[counter], total);
    has_run = has_run || entries[counter] > 0;
  }
  const bool is_first = !std::exchange(was_taken_, true);
  Coverage coverage;
  if (!is_first && !has_run) return coverage;
  for (const auto& [point, terms] : points) {
    int64_t count = 0;
    for (const auto& [counter, position, sign] : terms) {
      count += sign * entries[counter];
      const auto end = halts.lower_bound({counter + 1, 0});
      for (auto halt = halts.lower_bound({counter, position}); halt != end; ++halt) {
        count += sign * halt->second;
      }
    }
    if (count != 0 || is_first) coverage.emplace_hint(coverage.end(), point, count);
  }
  return coverage;
}

void CoverageMeter::Add(std::shared_ptr<KernelCounters> kernel) {
  const std::lock_guard lock(mutex_);
  // A run that compiles kernel after kernel must not keep the counters of them all.
  Collect();
  kernels_.push_back(std::move(kernel));
}

void CoverageMeter::Collect() {
  std::erase_if(kernels_, [&](const std::shared_ptr<KernelCounters>& kernel) {
    const bool has_no_code = kernel.use_count() == 1;
    const Coverage more = kernel->TakeNew();
    AddCoverage(more, untaken_);
    AddCoverage(more, total_);
    return has_no_code;
  });
}

Coverage CoverageMeter::TakeNew() {
  const std::lock_guard lock(mutex_);
  Collect();
  return std::exchange(untaken_, {});
}

Coverage CoverageMeter::Total() {
  const std::lock_guard lock(mutex_);
  Collect();
  return total_;
}

}  // namespace pallas_sim
