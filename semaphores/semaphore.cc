#include "semaphores/semaphore.h"

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"

namespace pallas_sim {

std::string Semaphore::Name() const {
  if (array == nullptr) return "semaphore";
  if (array->shape.empty()) return array->name;
  std::vector<int64_t> index(array->shape.size());
  int64_t rest = position;
  for (size_t d = index.size(); d-- > 0;) {
    index[d] = rest % array->shape[d];
    rest /= array->shape[d];
  }
  return absl::StrCat(array->name, "[", absl::StrJoin(index, ", "), "]");
}

}  // namespace pallas_sim
