#pragma once

#include "absl/container/flat_hash_map.h"
#include "sim/site.h"
#include "sim/time.h"

namespace pallas_sim {

// A core's clock moves only at the end of a straight run of code. This says how far into its run
// each load and store comes, if the run's lines took their shares of its time one after another.
struct AccessTimes {
  Cycles OffsetOf(const Site* site) const {
    const auto found = offsets.find(site);
    return found != offsets.end() ? found->second : 0;
  }

  absl::flat_hash_map<const Site*, Cycles> offsets;
};

}  // namespace pallas_sim
