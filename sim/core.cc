#include "sim/core.h"

#include "absl/strings/str_cat.h"

namespace pallas_sim {

std::string NameOnDevice(const CoreId& id) {
  if (id.kind == CoreKind::kTensorCore) return absl::StrCat("tensor core ", id.core);
  if (id.kind == CoreKind::kScalarSubcore) {
    return absl::StrCat("sparse core ", id.core, ", scalar subcore");
  }
  return absl::StrCat("sparse core ", id.core, ", vector subcore ", id.subcore);
}

std::string ToString(const CoreId& id) {
  return absl::StrCat("device ", id.device, ", ", NameOnDevice(id));
}

}  // namespace pallas_sim
