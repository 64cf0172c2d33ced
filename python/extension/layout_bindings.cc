// What benchmarks/compiler compares with the open-source Mosaic passes.

#include <nanobind/stl/map.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <map>

#include "extension/bindings.h"
#include "programs/compile/simplify.h"
#include "programs/cost/demand.h"
#include "programs/ir/reader.h"
#include "programs/ir/upgrade.h"
#include "programs/layout/register_code.h"
#include "programs/ops/table.h"

namespace pallas_sim {
namespace {

// Null for what the comparison leaves out.
const char* UnitOf(const layout::Step& step, const Chip& chip) {
  using enum layout::Action;
  switch (step.action) {
    case kLoad:
      return "load";
    case kStore:
      return "store";
    case kCompute: {
      cost::Demand demand = step.op->row->cost(*step.op, {chip, CoreKind::kTensorCore, 1, 1});
      return demand[Unit::kTranscendental] > 0 ? "transcendental" : "vector";
    }
    case kAlu:
    case kPack:
    case kShuffleSublanes:
    case kReduceSublanes:
      return "vector";
    case kShuffleLanes:
    case kReduceLanes:
    case kTranspose:
      return "cross_lane";
    case kMatmul:
      return "matrix";
    default:
      return nullptr;
  }
}

// The register ops of a TensorCore kernel by unit, and the limitations that it meets.
auto LowerAsOpenSource(const std::string& text, const std::string& chip_name) {
  const Chip chip = Unwrap(LoadChip(chip_name));
  layout::Target target(chip);
  // Those passes cannot be told of XLA's taller tiles.
  target.widest_tall_bits = 2;
  SiteTable sites;
  const auto module = ir::ReadModule(text, kMosaic, sites, sites.Intern({}));
  ir::Upgrade(*module, kMosaic);
  Simplify(*module);
  std::map<std::string, double> counts;
  std::vector<std::string> refusals;
  for (const ir::Op* function : module->functions) {
    const bool has_grid = function->Find("iteration_bounds") != nullptr;
    const layout::RegisterCode code = layout::CutIntoRegisters(
        *module, *function, has_grid ? function->Integers("iteration_bounds") : Shape(), target);
    for (const layout::Step& step : code.steps) {
      if (const char* unit = UnitOf(step, chip)) counts[unit] += step.count;
    }
    for (const layout::Refusal& refusal : code.refusals) {
      refusals.push_back(refusal.op->name + " " +
                         std::to_string(static_cast<int>(refusal.limitation)));
    }
  }
  return std::pair(counts, refusals);
}

}  // namespace

void BindLayouts(nb::module_& module) { module.def("lower_as_open_source", &LowerAsOpenSource); }

}  // namespace pallas_sim
