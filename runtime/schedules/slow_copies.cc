#include <algorithm>
#include <list>
#include <ranges>

#include "absl/strings/str_cat.h"
#include "runtime/schedules/slowdown.h"
#include "semaphores/operations.h"

namespace pallas_sim::schedules {
namespace {

using enum Brake::Reach;

// One subcore's pushes and scatters land in the order in which they started.
bool LandsInOrder(const Transfer& transfer) {
  return transfer.kind == TransferKind::kPush || transfer.kind == TransferKind::kScatter;
}

class SlowCopies final : public RaceSlowdown {
 public:
  explicit SlowCopies(const Brake& brake) : RaceSlowdown(brake) {}

  void Prepare(std::span<DeviceLaunch* const> launches) override {
    if (brake_.carried == nullptr) return;
    has_chosen_ = next_.races = true;
    Keep(brake_.carried->Restart(launches, RacingLateness()));
  }

  Lateness LatenessOf(const Core& core, const Transfer& transfer) override {
    next_ = {};
    if (const Access* access = RacingAccess(core, transfer)) {
      has_chosen_ = next_.races = true;
      if (transfer.offsets.has_value() && access == &*transfer.offsets) next_.rows = *access->view;
      return RacingLateness();
    }
    const auto is_ahead = [&](const Kept& kept) { return IsAhead(kept, core.id); };
    return LandsInOrder(transfer) && std::ranges::any_of(kept_, is_ahead) ? Lateness::kWrite
                                                                          : Lateness::kNone;
  }

  void Keep(std::unique_ptr<LateCopy> copy) override {
    Kept& kept = kept_.emplace_back(std::move(next_));
    kept.copy = std::move(copy);
    std::deque<LateCopy::Piece>& pieces = kept.copy->pieces();
    if (brake_.reach == kForwards || brake_.reach == kBackwards) {
      if (brake_.reach == kBackwards) std::ranges::reverse(pieces);
      has_raced = true;
      return FinishAll(0);
    }
    if (!kept.races) return;
    // If a wait takes only a part of the copy, what is left should be what the other access meets.
    std::ranges::stable_partition(pieces, [&](const LateCopy::Piece& piece) {
      return !TouchesView(RacingEnd(piece), brake_.other.box);
    });
  }

  // The other access has moved its bytes by now.
  void BeforeTurn() override {
    if (brake_.reach == kOnce && has_raced) FinishAll(other_ends_at_ + 1);
  }

  bool Release(std::span<const Stall> stalls, Cycles now) override {
    if (kept_.empty()) return false;
    if (const Stall* stall = StallToEnd(stalls)) {
      Feed(*stall->semaphore, Shortfall(*stall), now + 1);
    } else {
      FinishAll(now + 1);
    }
    return true;
  }

  bool keeps_anything() const override { return !kept_.empty(); }

  std::string Describe(double clock_hz) const override {
    const std::string copy = absl::StrCat(brake_.late.Noun(), " at ", LineOf(brake_.late.site));
    const std::string core = ToString(brake_.late.core);
    if (brake_.reach == kAlways || brake_.reach == kEverywhere) {
      return absl::StrCat("each ", copy, brake_.reach == kAlways ? " of " + core : "",
                          " is as late as the waits let it be");
    }
    if (brake_.reach != kOnce) {
      return absl::StrCat("nothing has to be slow, if the ", copy, " moves its ",
                          brake_.reach == kForwards ? "first" : "last", " rows first");
    }
    if (delay_ == 0)
      return absl::StrCat("nothing has to be slow: the ", copy, " takes its usual time");
    return absl::StrCat("the ", copy, " of ", core, " takes ", TimeInWords(delay_, clock_hz),
                        " longer");
  }

 private:
  struct Kept {
    std::unique_ptr<LateCopy> copy;
    // Otherwise it only has to stay behind one that does.
    bool races = false;
    // The list of a gather or a scatter, if that is what races and it has yet to be read.
    std::optional<View> rows;
  };

  bool ReadsLate() const { return brake_.late.kind == AccessKind::kRead; }

  Lateness RacingLateness() const {
    return ReadsLate() ? Lateness::kReadAndWrite : Lateness::kWrite;
  }

  const View& RacingEnd(const LateCopy::Piece& piece) const {
    return ReadsLate() ? piece.source : piece.target;
  }

  static bool TouchesView(View view, const std::optional<Box>& box) {
    view.Clip();
    return Touches({.buffer = view.buffer, .view = &view}, box);
  }

  static bool IsAhead(const Kept& kept, const CoreId& issuer) {
    return LandsInOrder(kept.copy->transfer()) && kept.copy->transfer().issuer == issuer;
  }

  const Access* RacingAccess(const Core& core, const Transfer& transfer) const {
    const RacePair::Side& late = brake_.late;
    const bool is_once = brake_.reach == kOnce;
    const bool is_own = core.id == late.core;
    if (transfer.kind != late.transfer || (brake_.reach == kAlways && !is_own) ||
        (is_once && (has_chosen_ || !is_own || core.steps < late.moment.step))) {
      return nullptr;
    }
    for (const Access* access :
         {&transfer.read, transfer.offsets ? &*transfer.offsets : &transfer.read,
          &transfer.write}) {
      if (IsLike(late, *access) && (!is_once || Touches(*access, brake_.other.box))) return access;
    }
    return nullptr;
  }

  bool HasYetToTouch(const Kept& kept, const Access& access) const {
    const auto is_met = [&](const View& view) {
      bool touches = false;
      if (view.buffer != access.buffer) return false;
      ForEachBox(access, [&](const Box& box) { touches = touches || TouchesView(view, box); });
      return touches;
    };
    if (kept.rows.has_value()) return is_met(*kept.rows);
    return kept.races &&
           std::ranges::any_of(kept.copy->pieces(), [&](const LateCopy::Piece& piece) {
             return is_met(RacingEnd(piece));
           });
  }

  void OnOther(const Core& /*core*/, const Access& access, Cycles end) override {
    if (has_raced) return;
    has_raced =
        std::ranges::any_of(kept_, [&](const Kept& kept) { return HasYetToTouch(kept, access); });
    other_ends_at_ = end;
  }

  static int64_t Shortfall(const Stall& stall) {
    return stall.amount - ProspectOf(*stall.semaphore).count;
  }

  // A wait that can end with some bytes still to come goes first, and else the oldest.
  const Stall* StallToEnd(std::span<const Stall> stalls) const {
    const Stall* best = nullptr;
    std::pair<bool, Cycles> best_rank;
    for (const Stall& stall : stalls) {
      int64_t owed = 0;
      for (const Kept& kept : kept_) owed += kept.copy->Owes(*stall.semaphore);
      const int64_t shortfall = Shortfall(stall);
      const std::pair rank(shortfall == owed, stall.core->now);
      if (shortfall <= 0 || shortfall > owed || (best != nullptr && rank >= best_rank)) continue;
      best = &stall;
      best_rank = rank;
    }
    return best;
  }

  // The newest copies pay, so that the oldest stay late.
  void Feed(const Semaphore& semaphore, int64_t amount, Cycles time) {
    const int64_t goal = ProspectOf(semaphore).count + amount;
    for (auto kept = kept_.rbegin(); kept != kept_.rend(); ++kept) {
      const int64_t missing = goal - ProspectOf(semaphore).count;
      if (missing <= 0) break;
      if (kept->copy->Owes(semaphore) == 0) continue;
      if (LandsInOrder(kept->copy->transfer())) {
        FeedInOrder(kept->copy->transfer().issuer, semaphore, goal, time);
      } else {
        kept->rows.reset();
        kept->copy->Feed(semaphore, missing, time);
      }
    }
    DropLanded(time);
  }

  void FeedInOrder(const CoreId& issuer, const Semaphore& semaphore, int64_t goal, Cycles time) {
    for (Kept& kept : kept_) {
      const int64_t missing = goal - ProspectOf(semaphore).count;
      if (missing <= 0 || !IsAhead(kept, issuer)) continue;
      kept.rows.reset();
      // It moves all of itself unless it can pay what is missing.
      kept.copy->Feed(semaphore, missing, time);
    }
  }

  void FinishAll(Cycles time) {
    for (const Kept& kept : kept_) kept.copy->Finish(time);
    DropLanded(time);
  }

  void DropLanded(Cycles time) {
    kept_.remove_if([&](const Kept& kept) {
      if (!kept.copy->done()) return false;
      const TransferTimes& usual = kept.copy->transfer().times;
      const bool reads_late = kept.races && ReadsLate();
      landings[kept.copy->transfer().id] = {
          reads_late ? std::max(time, usual.read_at) : usual.read_at,
          std::max(time, usual.written_at)};
      if (kept.races)
        delay_ = std::max(delay_, time - (reads_late ? usual.read_at : usual.written_at));
      return true;
    });
  }

  std::list<Kept> kept_;
  // What LatenessOf has found out for Keep.
  Kept next_;
  bool has_chosen_ = false;
  Cycles other_ends_at_ = 0;
  Cycles delay_ = 0;
};

}  // namespace

std::unique_ptr<Slowdown> MakeSlowCopies(const Brake& brake) {
  return std::make_unique<SlowCopies>(brake);
}

}  // namespace pallas_sim::schedules
