#include "programs/ops/compute/compute_ops.h"

#include "programs/ops/compute/families.h"

namespace pallas_sim {

std::vector<OpDefinition> ComputeOps() {
  using namespace compute;  // NOLINT(google-build-using-namespace)
  std::vector<OpDefinition> ops;
  for (const auto family :
       {ComparisonOps(), ConstantOps(), ConversionOps(), ConvolutionOps(), FloatOps(), IntegerOps(),
        MatmulOps(), MxuOps(), PackingOps(), RandomOps(), ReductionOps(), ScanOps(), ShapeOps()}) {
    ops.insert(ops.end(), family.begin(), family.end());
  }
  return ops;
}

}  // namespace pallas_sim
