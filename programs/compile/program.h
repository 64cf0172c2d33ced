#pragma once

#include <memory>

#include "programs/compile/allocation_spec.h"
#include "programs/kernel_spec.h"
#include "programs/options.h"
#include "programs/program.h"
#include "sim/chip.h"
#include "sim/observer.h"

namespace pallas_sim {

class CoverageMeter;
struct ProductSwitch;

// A kernel gets instructions for those that are not null, which must outlive its runs.
struct Instruments {
  CoverageMeter* coverage = nullptr;
  ProductSwitch* product_switch = nullptr;
};

// `site` is the launch's. Throws a Fault for a kernel that is invalid, does not fit the chip, or is
// not simulated. If an observer in `events` wants ops, each op gets an instruction that tells it,
// and `events` must outlive the runs of the program, as `chip` and `sites` must in any case.
std::unique_ptr<const Program> CompileKernel(const KernelSpec& spec, const Site* site,
                                             const Chip& chip, const EngineOptions& options,
                                             SiteTable& sites, const Events* events = nullptr,
                                             Instruments instruments = {});

}  // namespace pallas_sim
