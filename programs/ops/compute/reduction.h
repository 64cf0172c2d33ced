#pragma once

#include <cstdint>
#include <span>

#include "programs/ops/compute/values.h"
#include "programs/simd/reducer.h"

// What reductions, scans and matrix products share.
namespace pallas_sim::compute {

struct ReductionKind {
  simd::Combiner combiner;
  simd::Reading reading;
};

// Reads the op's `kind`, in either the vector dialect's words or the TPU's.
ReductionKind ReductionKindOf(const ir::Op& op, ElementType type);

// Finds which lanes of a reduction's result an undefined element reaches.
class UndefinedReach {
 public:
  UndefinedReach(std::span<const int64_t> shape, std::span<const int64_t> dimensions);

  // `flags` has a lane for each element, and `initial` is null or has one for each result.
  PooledBlock Of(Frame& frame, const std::byte* flags, const std::byte* initial = nullptr) const;

 private:
  simd::Reducer reducer_;
  int64_t results_;
};

}  // namespace pallas_sim::compute
