#pragma once

#include <cstdint>
#include <deque>
#include <optional>
#include <vector>

#include "runtime/schedules/order_chooser.h"

namespace pallas_sim::schedules {

// Plans runs until each order of the open semaphores' uses that can matter has had one. Two orders
// are the same if they differ only in moves that do not conflict.
//
// This is dynamic partial-order reduction with sleep sets (Flanagan and Godefroid, POPL 2005). It
// goes breadth first, so that a search which is cut short has varied the whole launch, and not
// only its end.
class OrderSearch {
 public:
  struct Limits {
    int64_t runs = 0;
    // Searches that differ only in `share` divide the orders among them.
    int share = 0;
    int shares = 1;
  };

  OrderSearch(OrderPlan first, Limits limits) : first_(std::move(first)), limits_(limits) {}

  // Empty when there is no order left, or no run. Each plan's run must be given to Learn.
  std::optional<OrderPlan> Next();
  void Learn(const OrderChooser& run);

  int64_t runs() const { return runs_; }
  bool is_complete() const { return has_begun_ && branches_.empty() && !has_left_some_out_; }

 private:
  // A point at which several moves are possible.
  struct Node {
    Node* parent = nullptr;
    // The move that leads here from there.
    Move reached_by;
    std::vector<Move> possible;
    std::vector<Move> asleep;
    // Those that have had a run, and those that have had one or are due to.
    std::vector<Move> taken;
    std::vector<Actor> claimed;
  };
  struct Branch {
    Node* node = nullptr;
    Move move;
  };

  OrderPlan PlanFor(const Branch& branch) const;
  std::vector<Node*> PathOf(const OrderChooser& run, const std::vector<Move>& moves);
  void AddBranches(const std::vector<Node*>& path, const OrderChooser& run,
                   const std::vector<Move>& moves);
  void Claim(Node& node, const Move& move);
  void KeepOwnShare();

  OrderPlan first_;
  const Limits limits_;
  std::deque<Node> nodes_;
  std::deque<Branch> branches_;
  // That of the latest plan. Its node is null for the first.
  Branch present_;
  int64_t runs_ = 0;
  bool has_begun_ = false;
  bool has_shared_ = false;
  bool has_left_some_out_ = false;
};

}  // namespace pallas_sim::schedules
