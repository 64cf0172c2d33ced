#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>

#include "checks/races/race_pair.h"
#include "dma/director.h"
#include "runtime/schedules/carried_copies.h"

namespace pallas_sim::schedules {

// Steers one run, by keeping a core or some copies back for as long as anything else can move.
// Director documents the methods that it has too.
class Slowdown : public Observer {
 public:
  // The launches have yet to run.
  virtual void Prepare(std::span<DeviceLaunch* const> /*launches*/) {}
  virtual void BeforeTurn() {}
  virtual void AfterStep(Core& /*core*/) {}
  virtual Lateness LatenessOf(const Core& /*core*/, const Transfer& /*transfer*/) {
    return Lateness::kNone;
  }
  virtual void Keep(std::unique_ptr<LateCopy> /*copy*/) {}
  // Gives up as little as lets something go on. Returns false if it keeps nothing back.
  virtual bool Release(std::span<const Stall> stalls, Cycles now) = 0;
  virtual bool keeps_anything() const = 0;
  // What it has made slow, in one line.
  virtual std::string Describe(double clock_hz) const = 0;

  // The other access of its race came while it kept the first one back.
  bool has_raced = false;
  // When its late copies were read and written, by their ids.
  std::map<uint64_t, std::pair<Cycles, Cycles>> landings;
};

// Which access of a race to make late.
struct Brake {
  enum class Reach : uint8_t {
    // Just the one that was reported, and only until the other has come.
    kOnce,
    // Each time that it comes round on its core, and for as long as can be.
    kAlways,
    // The same for a copy, on every core.
    kEverywhere,
    // A copy that overlaps its own source is not late, but moves its pieces in this direction.
    kForwards,
    kBackwards,
  };

  Reach reach = Reach::kOnce;
  std::string buffer;
  // The steps of its moment count from the start of the launch.
  RacePair::Side late;
  RacePair::Side other;
  // The late access, if it is that of a copy from an earlier launch.
  std::shared_ptr<const CarriedCopy> carried;
};

std::unique_ptr<Slowdown> MakeSlowdown(const Brake& brake);
// For a load or a store, and for the access of a copy.
std::unique_ptr<Slowdown> MakeSlowCore(const Brake& brake);
std::unique_ptr<Slowdown> MakeSlowCopies(const Brake& brake);

// What both kinds share: they watch for the other access of their race.
class RaceSlowdown : public Slowdown {
 public:
  bool WantsAccesses() const override { return !brake_.buffer.empty(); }
  void OnAllocate(const Core& launcher, const Buffer& buffer) override;
  void OnAccess(const Core& core, const Access& access) override;
  void OnTransfer(const Core& core, const Transfer& transfer) override;

 protected:
  explicit RaceSlowdown(Brake brake) : brake_(std::move(brake)) {}

  // An access at the other's line, which is over at `end`.
  virtual void OnOther(const Core& core, const Access& access, Cycles end) = 0;
  bool IsLike(const RacePair::Side& side, const Access& access) const;

  const Brake brake_;
};

// No box stands for all of the buffer.
bool Touches(const Access& access, const std::optional<Box>& box);

}  // namespace pallas_sim::schedules
