#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "programs/registers.h"
#include "sim/finding.h"

namespace pallas_sim {

// Why some data is undefined.
struct UndefinedSource {
  enum class Cause : uint8_t {
    kNeverWritten,
    // Past the end of an array, in its last block or tile.
    kPadding,
    // The lanes that a masked load left out.
    kMaskedOff,
    // An output block on its second visit.
    kStaleBlock,
    // `pl.multiple_of`, which lets the compiler assume what it likes when it is false.
    kFalsePromise,
    // The chip checks no load's bounds, and kernels that work load past the end and discard that.
    kOutOfBounds,
    // A member of a union, after a write to another of its groups.
    kDisplaced,
  };

  auto operator<=>(const UndefinedSource&) const = default;

  Cause cause = Cause::kNeverWritten;
  const Site* site = nullptr;
  // The buffer's name, or the promise.
  std::string subject;
  // For kStaleBlock: the index map, and the launch. For kDisplaced: the write.
  const Site* culprit = nullptr;
  const Site* launch = nullptr;
  // For kOutOfBounds: what the load takes, and what the buffer is.
  std::string overrun;
  std::string buffer;
};

// Numbers the sources of undefined data for one device, and says what their use means.
class Origins {
 public:
  Origin Intern(const UndefinedSource& source);
  const UndefinedSource& SourceOf(Origin origin) const;

  // `decision` is such as "a branch".
  Finding Decides(Origin origin, std::string_view decision, const Site* site) const;
  Finding ReachesOutput(Origin origin, const std::string& output, const Site* store) const;

 private:
  std::map<UndefinedSource, Origin> numbers_;
  std::vector<const UndefinedSource*> sources_;
};

// The start of a finding about an output block that the grid leaves and comes back to.
Finding OutputRevisited(const std::string& output, const Site* index_map, const Site* launch);

}  // namespace pallas_sim
