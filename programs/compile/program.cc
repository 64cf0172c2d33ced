#include "programs/compile/program.h"

#include <algorithm>

#include "programs/compile/arguments.h"
#include "programs/compile/buffer_usage.h"
#include "programs/compile/capacity.h"
#include "programs/compile/compiler_rules.h"
#include "programs/compile/coverage/points.h"
#include "programs/compile/function_compiler.h"
#include "programs/compile/marks.h"
#include "programs/compile/needed_values.h"
#include "programs/compile/product_skipping.h"
#include "programs/compile/ref_unions.h"
#include "programs/compile/simplify.h"
#include "programs/ir/reader.h"
#include "programs/ir/upgrade.h"
#include "programs/ops/table.h"
#include "programs/ops/xla_parity/xla_parity.h"

namespace pallas_sim {
namespace {

// Compiles a function and charges its code. If it is given `cut`, it also cuts the ops up.
Function CompileAndCharge(KernelContext& context, const CoreProgram& plan, const ir::Op& function,
                          size_t results, layout::RegisterCode* cut = nullptr) {
  std::vector<schedule::StraightCode> straight;
  Function compiled = FunctionCompiler::Compile(context, plan, function, results, straight);
  const layout::Target target(context.chip);
  layout::RegisterCode code =
      cut != nullptr ? layout::CutIntoRegisters(context.module, function, plan.grid, target)
                     : layout::KeepOpsWhole(context.module, function, target);
  schedule::Charge(straight, code, context.roots, context.chip, plan.kind);
  for (const schedule::StraightCode& part : straight) {
    schedule::TimeAccesses(part, context.program.access_times);
  }
  if (cut != nullptr) *cut = std::move(code);
  return compiled;
}

// Returns the body's ops on registers. A SparseCore's body has none.
layout::RegisterCode CompileFunctions(KernelContext& context, const CoreSource& source,
                                      CoreProgram& plan) {
  layout::RegisterCode code;
  int64_t branches = 0;
  plan.body = CompileAndCharge(context, plan, *source.body, 0,
                               plan.kind == CoreKind::kTensorCore ? &code : nullptr);
  for (size_t w = 0; w < plan.windows.size(); ++w) {
    const ir::Op* index_map = source.index_maps[w];
    if (index_map == nullptr) continue;
    Window& window = plan.windows[w];
    // A block that is copied has one branch around the start of its copy, and one around the wait.
    if (!context.program.allocations[window.array].is_kept_on_chip) branches += 2;
    const size_t rank = context.program.allocations[window.blocks].shape.size();
    window.index_map = CompileAndCharge(context, plan, *index_map, rank);
    for (int64_t d = 0; d < std::ssize(plan.grid); ++d) {
      if (index_map->Region(0).arguments[d]->uses > 0) window.follows.push_back(d);
    }
    ForEachOp(index_map->Region(0), [&](const ir::Op& op) {
      if (op.site != context.program.site) window.index_map_site = op.site;
    });
  }
  const Chip::Overheads& overheads = context.chip.overheads;
  plan.step_overhead =
      Overhead(overheads.grid_step + branches * overheads.branch, context.program.site);
  return code;
}

std::unique_ptr<Program> Compile(const KernelSpec& spec, const Site* site, const Chip& chip,
                                 const EngineOptions& options, SiteTable& sites,
                                 const Events* events, bool is_probed,
                                 Instruments instruments = {}) {
  const std::unique_ptr<ir::Module> module =
      ir::ReadModule(spec.ir, kMosaic, sites, site, xla_parity::RewriterFor(options));
  ir::Upgrade(*module, kMosaic);
  std::optional<CoveragePlan> coverage;
  if (instruments.coverage != nullptr) coverage.emplace(*module, instruments.coverage->devices());
  const bool is_stepped = options.stepping != Stepping::kNothing && !is_probed;
  const SourceMarks marks = is_stepped ? ReadMarks(*module, spec.ir) : SourceMarks();
  const std::vector<ir::Value*> merged = Simplify(*module);
  auto program = std::make_unique<Program>();
  program->site = site;
  KernelContext context{.spec = spec,
                        .chip = chip,
                        .options = options,
                        .module = *module,
                        .program = *program,
                        .roots = std::vector<int>(module->values.size(), -1),
                        .needed = std::vector<bool>(module->values.size(), true),
                        .op_events = events != nullptr && events->WantsOps() ? events : nullptr,
                        .is_probed = is_probed,
                        .coverage = coverage.has_value() ? &*coverage : nullptr,
                        .product_switch = instruments.product_switch};
  const std::vector<CoreSource> sources = PlanKernel(context);
  if (is_stepped) {
    for (const CoreSource& source : sources) {
      context.statements.Add(*source.body, site, marks, merged, program->statements);
    }
  }
  if (options.timing_only) FindNeededValues(context, sources);
  if (coverage.has_value()) FindCoveragePoints(context, sources);
  if (context.product_switch != nullptr) {
    context.skippable_products = FindSkippableProducts(context, sources);
  }
  std::vector<layout::RegisterCode> codes(sources.size());
  for (size_t i = 0; i < sources.size(); ++i) {
    codes[i] = CompileFunctions(context, sources[i], program->core_programs[i]);
  }
  ExposeRivals(*program);
  FindBufferUsage(context, sources);
  CheckCompilerRules(context, sources, codes);
  CheckCapacity(context, sources, codes);
  // A SparseCore takes as long to start whether or not a TensorCore has work too.
  const bool only_tensor_core = std::ranges::all_of(
      program->core_programs,
      [](const CoreProgram& plan) { return plan.kind == CoreKind::kTensorCore; });
  program->launch_overhead = Overhead(
      only_tensor_core ? chip.overheads.tensor_core_launch : chip.overheads.sparse_core_launch,
      site);
  program->block_copy_overhead = Overhead(chip.overheads.block_copy, site);
  if (coverage.has_value()) instruments.coverage->Add(coverage->counters());
  return program;
}

}  // namespace

std::unique_ptr<const Program> CompileKernel(const KernelSpec& spec, const Site* site,
                                             const Chip& chip, const EngineOptions& options,
                                             SiteTable& sites, const Events* events,
                                             Instruments instruments) {
  std::unique_ptr<Program> program =
      Compile(spec, site, chip, options, sites, events, /*is_probed=*/false, instruments);
  program->compile_probed = [site, &chip, options, &sites](const KernelSpec& same) {
    return Compile(same, site, chip, options, sites, nullptr, /*is_probed=*/true);
  };
  return program;
}

}  // namespace pallas_sim
