#include "checks/ordering/step_log.h"

#include <algorithm>

namespace pallas_sim {

int64_t StepLog::Find(Stamp stamp, int64_t from) const {
  from = std::max(from, begin_);
  int64_t found = end();
  int64_t position = stamp.core < std::ssize(last_) ? last_[stamp.core] : -1;
  while (position >= from && (*this)[position].stamp.step >= stamp.step) {
    found = position;
    position = (*this)[position].previous;
  }
  return found;
}

}  // namespace pallas_sim
