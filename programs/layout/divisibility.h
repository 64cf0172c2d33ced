#pragma once

#include <cstdint>
#include <vector>

#include "programs/ops/typed_ops.h"

namespace pallas_sim {

// What the TPU's compiler can prove of a function's integers. It errs one way: whatever it does not
// follow counts as a multiple of everything.
class Divisibility {
 public:
  Divisibility(const ir::Module& module, const ir::Op& function, const Shape& grid);

  // Returns false only where no analysis could prove the value a multiple of `divisor`, which is a
  // power of two.
  bool MayBeMultiple(const ir::Value& value, int64_t divisor) const {
    return (int64_t{1} << zero_bits_[value.id]) >= divisor;
  }
  // Whether the compiler works the scalar out before it applies any rule.
  bool IsFolded(const ir::Value& value) const { return is_folded_[value.id]; }

 private:
  int ZeroBitsOfResult(const ir::Op& op) const;
  void NoteLoopIndex(const ForOp& loop);

  // By value id, this says how many of a value's lowest bits are known to be zero.
  std::vector<uint8_t> zero_bits_;
  std::vector<bool> is_folded_;
};

}  // namespace pallas_sim
