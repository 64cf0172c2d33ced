#pragma once

#include <map>
#include <set>
#include <utility>
#include <vector>

#include "runtime/schedules/order_chooser.h"
#include "runtime/schedules/slowdown.h"

namespace pallas_sim::schedules {

// The director of one run: an order to take, and perhaps something to keep back.
class Steering final : public Director {
 public:
  explicit Steering(OrderPlan plan = {}, std::unique_ptr<Slowdown> slowdown = nullptr)
      : chooser_(std::move(plan)), slowdown_(std::move(slowdown)) {}

  const OrderChooser& chooser() const { return chooser_; }
  Slowdown* slowdown() const { return slowdown_.get(); }
  // A core went round a loop for long while something was kept back. It may have used up its spin
  // budget on that, and no choice has taken its polling into account.
  bool has_stopped_a_spinner() const { return has_stopped_a_spinner_; }
  bool keeps_anything() const;

  // How long a core may go on without meeting what is kept back, before it counts as spinning.
  Cycles patience = 0;
  // Slowdown::landings of an earlier run of the same schedule.
  std::map<uint64_t, std::pair<Cycles, Cycles>> landings;

  void BeforeTurn(Core& core) override;
  void BeforeUse(Core& core, Semaphore& semaphore, SemaphoreUse use, int64_t amount,
                 const Site* site) override {
    chooser_.BeforeUse(core, semaphore, use, amount, site);
  }
  void AfterStep(Core& core) override;
  Lateness LatenessOf(const Core& core, const Transfer& transfer) override {
    return slowdown_ != nullptr ? slowdown_->LatenessOf(core, transfer) : Lateness::kNone;
  }
  void Keep(std::unique_ptr<LateCopy> copy) override { slowdown_->Keep(std::move(copy)); }
  bool KeepsArrival(const Core& core, Semaphore& semaphore, const Arrival& arrival) override {
    return chooser_.KeepsArrival(core, semaphore, arrival);
  }
  void Retime(Transfer& transfer) const override;
  bool Resume(std::span<const Stall> stalls) override;

 private:
  OrderChooser chooser_;
  std::unique_ptr<Slowdown> slowdown_;
  std::set<const Core*> cores_;
  std::vector<Core*> spinners_;
  Cycles resumed_at_ = 0;
  bool has_stopped_a_spinner_ = false;
};

}  // namespace pallas_sim::schedules
