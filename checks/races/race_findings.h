#pragma once

#include <vector>

#include "checks/ordering/conflict.h"
#include "checks/ordering/reorder_check.h"
#include "checks/races/near_misses.h"
#include "checks/races/race_pair.h"
#include "checks/races/record.h"
#include "sim/finding.h"

namespace pallas_sim {

// RaceFindings puts what the race check finds into words.
class RaceFindings {
 public:
  // This says whether the racing writes differ in their bytes. A timing-only run cannot tell.
  enum class Bytes : uint8_t { kDiffer, kSame, kUnknown };

  // `cores` maps each Core::index to its id. It may grow. Both must outlive this object.
  RaceFindings(const std::vector<CoreId>& cores, const NearMisses& near_misses)
      : cores_(cores), near_misses_(near_misses) {}

  // Those of the kernel that the device is in, or null.
  void SetAccessTimes(int device, const AccessTimes* times);

  Finding Race(const Conflict& conflict, const Record& earlier, Bytes bytes) const;
  Finding MissingBarrier(const Conflict& conflict) const;
  // Describes a race or a missing barrier that only a replay has shown.
  Finding InAnotherSchedule(const BrokenOrder& broken) const;

  // `end` is the line of the kernel or the scope at whose end the buffer is freed.
  Finding InFlight(const Subject& buffer, const Record& transfer, const Site* end,
                   bool of_scope) const;

 private:
  Label LabelOf(const Subject& subject, const Accessor& accessor, const Box* box) const;
  RacePair::Side SideOf(const Accessor& accessor, Moment moment, const Box* box) const;
  Finding BareRace(const Conflict& conflict, const Box* earlier_box) const;
  // Says which wait is missing, or why the one that is there proves nothing to `core`.
  void ExplainUnfinished(const Record& transfer, const CoreId& core, Finding& finding) const;

  const std::vector<CoreId>& cores_;
  const NearMisses& near_misses_;
  std::vector<const AccessTimes*> access_times_;
};

}  // namespace pallas_sim
