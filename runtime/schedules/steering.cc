#include "runtime/schedules/steering.h"

#include <algorithm>

#include "sim/scheduler.h"

namespace pallas_sim::schedules {

bool Steering::keeps_anything() const {
  return chooser_.keeps_anything() || (slowdown_ != nullptr && slowdown_->keeps_anything());
}

void Steering::BeforeTurn(Core& core) {
  cores_.insert(&core);
  if (slowdown_ != nullptr) slowdown_->BeforeTurn();
  const Cycles since = std::max({resumed_at_, core.launch->begin, chooser_.LastLookOf(core)});
  if (core.now - since <= patience || !keeps_anything()) return;
  has_stopped_a_spinner_ = true;
  spinners_.push_back(&core);
  Scheduler::Sleep(core);
}

void Steering::AfterStep(Core& core) {
  cores_.insert(&core);
  chooser_.AfterStep(core);
  if (slowdown_ != nullptr) slowdown_->AfterStep(core);
}

void Steering::Retime(Transfer& transfer) const {
  const auto landing = landings.find(transfer.id);
  if (landing == landings.end()) return;
  std::tie(transfer.times.read_at, transfer.times.written_at) = landing->second;
}

bool Steering::Resume(std::span<const Stall> stalls) {
  for (const Core* core : cores_) resumed_at_ = std::max(resumed_at_, core->now);
  const bool has_let_go = chooser_.Choose(resumed_at_) ||
                          (slowdown_ != nullptr && slowdown_->Release(stalls, resumed_at_)) ||
                          chooser_.FreePollers(resumed_at_) || !spinners_.empty();
  for (Core* core : std::exchange(spinners_, {})) Scheduler::WakeAt(*core, resumed_at_);
  return has_let_go;
}

}  // namespace pallas_sim::schedules
