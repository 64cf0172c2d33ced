#pragma once

#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "programs/ops/compute/values.h"

// The comparisons that decide a `pl.debug_check`, whose values a failed check shows.
namespace pallas_sim {

class CheckedComparison {
 public:
  // `wanted` is the outcome that helps the check to hold.
  CheckedComparison(const ir::Op& op, bool wanted, OpBuilder& builder);

  const Site* site() const { return site_; }
  // For a check that has failed: a text such as "5 < 4 is false", or none if the outcome is wanted.
  std::string Blame(Frame& frame) const;
  // A vector is gone by the time of the check, so its comparison calls this at once.
  void KeepBlame(Frame& frame) const;

 private:
  std::string BlameFromValues(Frame& frame) const;
  std::string Written(const Frame& frame, int64_t element) const;

  const Site* site_;
  int id_;
  bool wanted_;
  std::string_view symbol_;
  bool is_unsigned_;
  Shape shape_;
  std::vector<compute::Port> operands_;
  compute::Port result_;
};

// Those behind the condition of one check.
std::vector<CheckedComparison> ComparisonsOfCheck(const ir::Op& check, OpBuilder& builder);

// The comparisons of vectors behind all of a module's checks, each with its wanted outcome.
using CheckedVectors = absl::flat_hash_map<const ir::Op*, bool>;
CheckedVectors FindCheckedVectors(const ir::Module& module);
// Follows the op's own instructions. Returns whether it has added any, which fusion would drop.
bool EmitKeepingOfBlame(const ir::Op& op, const CheckedVectors& checked, OpBuilder& builder);

}  // namespace pallas_sim
