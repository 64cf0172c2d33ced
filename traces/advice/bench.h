#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "traces/advice/advice.h"
#include "traces/advice/replay.h"

namespace pallas_sim::traces::advice {

// Where the experiments on one tape are run, and counted.
class Bench {
 public:
  struct Subject {
    const Tape& tape;
    const Chip& chip;
    const Topology& topology;
    // The `pallas_call`.
    const Site* site = nullptr;
    int64_t peak_vmem_bytes = 0;
  };

  struct Result {
    Cycles gain = 0;
    // The wait that has shrunk most, if any has.
    const Site* relieved = nullptr;
  };

  Bench(const Subject& subject, const Effort& effort);

  const Subject& subject() const { return subject_; }
  const Tape& tape() const { return subject_.tape; }
  // Empty if even the unchanged tape cannot be replayed.
  const std::optional<Outcome>& baseline() const { return baseline_; }
  Cycles least_gain() const;
  int experiments() const { return experiments_; }
  bool is_exhausted() const { return is_exhausted_; }

  // A plan that changes nothing, that deadlocks or that the effort does not cover gains nothing.
  Result Try(const Plan& plan);

  // Whether a core of this kind has room for more buffers.
  bool Fits(CoreKind core, int64_t extra_bytes) const;
  // Such as " (1 MiB more VMEM)".
  std::string CostInWords(CoreKind core, int64_t extra_bytes) const;

 private:
  const Subject subject_;
  const Plan unchanged_;
  const std::optional<Outcome> baseline_;
  int64_t actions_left_;
  int experiments_ = 0;
  bool is_exhausted_ = false;
};

// Whether a change that takes more work or memory gains enough more than a simpler one.
inline bool Outweighs(Cycles gain, Cycles simpler) { return gain > simpler + simpler / 8; }

// "`a`, `b` and `c`".
std::string ListOfBuffers(const std::vector<std::string>& names);

}  // namespace pallas_sim::traces::advice
