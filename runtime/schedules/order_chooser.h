#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "dma/director.h"

namespace pallas_sim::schedules {

// The semaphores whose order of use can change what a launch does: those that are read, are sent
// negative signals, have several waiters, or stand for a `fetch_and_add`. Runs tell them by their
// owner and their name.
class OpenSemaphores {
 public:
  struct Entry {
    bool operator==(const Entry&) const = default;

    // Then it also matters when signals arrive.
    bool is_read = false;
    bool has_only_unused_adds = true;
  };

  void Add(const Semaphore& semaphore, SemaphoreUse use);
  // Returns whether any of that was news.
  bool AddAll(const OpenSemaphores& others);
  const Entry* Find(const Semaphore& semaphore) const;
  bool empty() const { return entries_.empty(); }
  bool HaveOnlyUnusedAdds() const;

 private:
  std::map<std::pair<CoreId, std::string>, Entry> entries_;
};

// One use of an open semaphore.
struct Move {
  // Whether swapping the two can make a difference.
  bool ConflictsWith(const Move& other) const;

  Actor actor;
  // Null for a read that has changed nothing.
  const OpenSemaphores::Entry* semaphore = nullptr;
  SemaphoreUse use = SemaphoreUse::kSignal;
  const Site* site = nullptr;
};

bool HasActor(std::span<const Move> moves, const Actor& actor);

// Which order a run is to take.
struct OrderPlan {
  std::shared_ptr<const OpenSemaphores> open = std::make_shared<const OpenSemaphores>();
  // Who goes first at each point at which several can. After these, it is whoever came first.
  std::vector<Actor> choices;
  // Moves that other runs make at the last of those points. This run puts them off until it has
  // made one that conflicts, since all before that is covered.
  std::vector<Move> asleep;
  // How it departs from the first order, in words.
  std::string departure;
};

// Steers one run. Each use of an open semaphore stands still until no core can move, and then one
// of them goes on. All other steps happen as early as they can, which rules no order out.
class OrderChooser {
 public:
  // A point at which several moves were possible.
  struct Choice {
    std::vector<Move> possible;
    std::vector<Move> asleep;
    // Its move's index in `moves()`.
    size_t move = 0;
    // Another run covers all that follows.
    bool is_redundant = false;
  };

  explicit OrderChooser(OrderPlan plan);

  // See Director.
  void BeforeUse(Core& core, Semaphore& semaphore, SemaphoreUse use, int64_t amount,
                 const Site* site);
  void AfterStep(const Core& core);
  bool KeepsArrival(const Core& core, Semaphore& semaphore, const Arrival& arrival);
  // Both return whether they let anything go on. The second is for cores that poll in vain.
  bool Choose(Cycles now);
  bool FreePollers(Cycles now);
  // When the core last looked at a semaphore in a poll that will stop by itself, or 0.
  Cycles LastLookOf(const Core& core) const;
  bool keeps_anything() const { return !kept_.empty(); }

  const OrderPlan& plan() const { return plan_; }
  // Those that this run has shown to be open.
  const OpenSemaphores& found() const { return found_; }
  const std::vector<Choice>& choices() const { return choices_; }
  // Those that were made, and then those that never became possible.
  std::vector<Move> moves() const;
  // There were more choices than `choices` has.
  bool is_cut_short() const { return is_cut_short_; }

 private:
  // A core that stands before a move, or else the arrival of a copy.
  struct Kept {
    Move move;
    Core* core = nullptr;
    Semaphore* semaphore = nullptr;
    int64_t amount = 0;
    uint64_t transfer = 0;
    Cycles since = 0;
    bool polls_in_vain = false;
  };
  struct Look {
    bool operator==(const Look&) const = default;

    const Semaphore* semaphore = nullptr;
    const Site* site = nullptr;
    int64_t count = 0;
  };
  // A core's reads of semaphores since it last took another step.
  struct Polling {
    std::vector<Look> looks;
    int64_t repeats_left = 0;
    Cycles looked_at = 0;
    bool is_reading = false;
  };

  const OpenSemaphores::Entry* EntryOf(const Semaphore& semaphore);
  void Poll(Kept kept);
  void Park(const Kept& kept);
  void TakeBackIdleLook(const Core& core);
  bool IsPossible(const Kept& kept) const;
  size_t Pick(std::span<const Move> possible);
  void LetGo(const Kept& kept, Cycles now);

  const OrderPlan plan_;
  // What is left of the plan's.
  std::vector<Actor> planned_;
  std::vector<Move> asleep_;
  // As it was before the latest move woke any.
  std::vector<Move> asleep_before_;
  absl::flat_hash_map<const Semaphore*, const OpenSemaphores::Entry*> entries_;
  std::vector<Kept> kept_;
  std::map<CoreId, Polling> polling_;
  std::map<CoreId, int64_t> arrivals_kept_;
  OpenSemaphores found_;
  std::vector<Move> moves_;
  std::vector<Choice> choices_;
  bool is_redundant_ = false;
  bool is_cut_short_ = false;
};

}  // namespace pallas_sim::schedules
