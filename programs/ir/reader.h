#pragma once

#include <memory>
#include <string_view>

#include "programs/ir/ir.h"
#include "sim/site.h"

namespace pallas_sim::ir {

// Reads a module in MLIR's generic form. Every operand is defined before its use, in a block around
// it. Throws a Fault, which it blames on `launch`.
std::unique_ptr<Module> ReadModule(std::string_view text, SiteTable& sites, const Site* launch);

}  // namespace pallas_sim::ir
