#include "programs/compile/arguments.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "programs/compile/grid_plan.h"
#include "programs/compile/ref_unions.h"

namespace pallas_sim {
namespace {

// The Python package lists under this name the operands that XLA would keep in VMEM.
constexpr std::string_view kOperandsOnChip = "pallas_sim.operands_on_chip";

Shape IntegersOf(const ir::Attribute& list) {
  Shape integers;
  for (const ir::Attribute& item : list.items) integers.push_back(item.integer);
  return integers;
}

// The Python package marks the semaphores of an `emit_pipeline`.
PipelineRole PipelineRoleOf(const ir::Attribute& attributes) {
  if (attributes.Find("pallas_sim.pipeline_sends") != nullptr) return PipelineRole::kSends;
  return attributes.Find("pallas_sim.pipeline_receives") != nullptr ? PipelineRole::kReceives
                                                                    : PipelineRole::kNone;
}

// Plans the refs of one function. The functions of an MPMD kernel all take the same arguments.
class RefPlanner {
 public:
  RefPlanner(KernelContext& context, const ir::Op& function, CoreProgram& plan, CoreSource& source)
      : context_(context), function_(function), plan_(plan), source_(source) {
    const std::span<ir::Value* const> arguments = function.Region(0).arguments;
    function.Require(arguments.size() >= plan.grid.size(), "an argument for each grid dimension");
    refs_ = arguments.subspan(plan.grid.size());
    const int64_t scratch = function.IntegerOr("scratch_operands", 0);
    function.Require(scratch >= 0 && scratch <= std::ssize(refs_), "an argument for each scratch");
    externals_ = static_cast<int>(std::ssize(refs_) - scratch);
    const int64_t inputs = int64_t{externals_} - context.spec.result_count;
    const int64_t prefetches = function.IntegerOr("scalar_prefetch", 0);
    function.Require(context.spec.result_count >= 0 && prefetches >= 0 && prefetches <= inputs,
                     "an argument for each operand and result");
    inputs_ = static_cast<int>(inputs);
    prefetches_ = static_cast<int>(prefetches);
  }

  void PlanAsFirst() {
    Program& program = context_.program;
    program.dynamic_bounds = static_cast<int>(std::ranges::count(plan_.grid, ir::kDynamic));
    program.operand_count = program.dynamic_bounds + inputs_;
    program.result_count = context_.spec.result_count;
    for (int ref = 0; ref < std::ssize(refs_); ++ref) {
      plan_.refs.push_back(ref < externals_ ? PlanExternal(ref) : Add(Describe(ref)));
    }
    SetRoots();
  }

  void PlanLike(const CoreProgram& first) {
    if (!first.windows.empty() || std::ranges::count(plan_.grid, ir::kDynamic) > 0) {
      function_.NotSimulated("a pipeline or a dynamic grid in a kernel of several programs");
    }
    function_.Require(refs_.size() == first.refs.size(), "the same arguments in each program");
    plan_.refs = first.refs;
    for (size_t ref = 0; ref < refs_.size(); ++ref) {
      const AllocationSpec& shared = context_.program.allocations[plan_.refs[ref]];
      const ir::Type& type = refs_[ref]->type;
      function_.Require(
          type.is_memref() && type.shape == shared.shape && type.element == shared.type,
          "the same arguments in each program");
    }
    SetRoots();
  }

 private:
  int Add(AllocationSpec allocation) { return context_.AddAllocation(std::move(allocation)); }

  AllocationSpec Describe(int ref) const {
    const std::string& name = refs_[ref]->name;
    return DescribeAllocation(
        refs_[ref]->type, name.empty() ? absl::StrCat("argument ", ref) : name,
        context_.program.site, plan_.kind, context_.chip, context_.spec.tensor_core_tiling);
  }

  const ir::Attribute* WindowParameters(int ref) const {
    const ir::Attribute* all = function_.Find("window_params");
    const int index = ref - prefetches_;
    return all != nullptr && index >= 0 && index < std::ssize(all->items) ? &all->items[index]
                                                                          : nullptr;
  }

  // The input that XLA has put in the same place as this output.
  std::optional<int> AliasedInput(int ref) const {
    for (const auto& [operand, result] : context_.spec.aliases) {
      if (result != ref - inputs_ || ref < inputs_) continue;
      const int64_t input = int64_t{operand} - context_.program.dynamic_bounds;
      function_.Require(input >= 0 && input < inputs_, "aliases of its own arguments");
      return static_cast<int>(input);
    }
    return std::nullopt;
  }

  // The allocation for XLA's own array: a new one like `array`, or the aliased input's.
  int PlanArray(int ref, AllocationSpec array) {
    if (const std::optional<int> input = AliasedInput(ref)) {
      const int shared = arrays_[*input];
      AllocationSpec& existing = context_.program.allocations[shared];
      function_.Require(BitsOf(existing.type) == BitsOf(array.type) &&
                            existing.is_semaphore() == array.is_semaphore() &&
                            (existing.shape_from_launch || array.shape_from_launch ||
                             existing.shape == array.shape),
                        "aliased arguments of one type");
      if (existing.shape_from_launch && !array.shape_from_launch) {
        existing.shape = array.shape;
        existing.shape_from_launch = false;
      }
      existing.result = ref - inputs_;
      return arrays_.emplace_back(shared);
    }
    if (!array.is_semaphore()) array.sharing = Sharing::kDevice;
    if (ref < inputs_) {
      array.operand = context_.program.dynamic_bounds + ref;
      array.is_kept_on_chip =
          function_.Find(kOperandsOnChip) != nullptr &&
          std::ranges::count(function_.Integers(kOperandsOnChip), array.operand) > 0;
    } else {
      array.result = ref - inputs_;
    }
    return arrays_.emplace_back(Add(std::move(array)));
  }

  bool IsUsedInPlace(int ref, const AllocationSpec& described, bool has_index_map) const {
    if (described.is_semaphore() || described.sharing != Sharing::kCore) return !has_index_map;
    const ir::Attribute* parameters = WindowParameters(ref);
    const bool whole_in_a_mesh =
        parameters != nullptr && parameters->Find("transform_indices") != nullptr && !has_index_map;
    const bool is_input = ref < inputs_;
    const KernelSpec& spec = context_.spec;
    const int place = is_input ? context_.program.dynamic_bounds + ref : ref - inputs_;
    const bool resident =
        std::ranges::count(is_input ? spec.resident_operands : spec.resident_results, place) > 0;
    return whole_in_a_mesh || described.owner != plan_.kind || (resident && !has_index_map);
  }

  int PlanExternal(int ref) {
    AllocationSpec described = Describe(ref);
    const ir::Attribute* parameters = WindowParameters(ref);
    const ir::Attribute* map =
        parameters != nullptr ? parameters->Find("transform_indices") : nullptr;
    const bool has_index_map = map != nullptr && map->kind == ir::Attribute::Kind::kWord;
    // JAX gives a window to arrays in host memory too, but only ever the whole array.
    if (IsUsedInPlace(
            ref, described,
            has_index_map && described.sharing == Sharing::kCore && !described.is_semaphore())) {
      return PlanArray(ref, std::move(described));
    }
    ir::Type in_hbm = refs_[ref]->type;
    in_hbm.space = MemorySpace::kHbm;
    AllocationSpec array = DescribeAllocation(in_hbm, described.name, described.site, plan_.kind,
                                              context_.chip, context_.spec.tensor_core_tiling);
    if (has_index_map) {
      array.shape.clear();
      array.shape_from_launch = true;
    }
    Window window{.ref = ref,
                  .array = PlanArray(ref, std::move(array)),
                  .is_output = ref >= inputs_,
                  .is_scalar_prefetch = ref < prefetches_};
    if (window.is_output) context_.program.allocations[window.array].written = true;
    described.written = true;
    if (has_index_map) {
      ReadWindowParameters(*parameters, window, described);
      if (!FollowsTheGrid(context_.FunctionNamed(map->text))) described.copies = 1;
    }
    const std::optional<int> shared = has_index_map ? std::nullopt : WholeInputBlock(ref);
    window.blocks = shared.has_value() ? *shared : Add(std::move(described));
    source_.index_maps.push_back(has_index_map ? &context_.FunctionNamed(map->text) : nullptr);
    plan_.windows.push_back(std::move(window));
    return plan_.windows.back().blocks;
  }

  // A window that does not follow the grid has one block, and the compiler gives it one buffer.
  bool FollowsTheGrid(const ir::Op& index_map) const {
    const std::vector<ir::Value*>& indices = index_map.Region(0).arguments;
    for (size_t d = 0; d < std::min(plan_.grid.size(), indices.size()); ++d) {
      if (plan_.grid[d] != 1 && indices[d]->uses > 0) return true;
    }
    return false;
  }

  // An aliased input and output that are both copied whole stay one array on the core.
  std::optional<int> WholeInputBlock(int ref) const {
    const std::optional<int> input = AliasedInput(ref);
    for (size_t w = 0; w < plan_.windows.size(); ++w) {
      const Window& window = plan_.windows[w];
      if (window.ref == input && source_.index_maps[w] == nullptr &&
          refs_[window.ref]->type == refs_[ref]->type) {
        return window.blocks;
      }
    }
    return std::nullopt;
  }

  void ReadWindowParameters(const ir::Attribute& parameters, Window& window,
                            AllocationSpec& blocks) const {
    const auto word = [&](std::string_view name) {
      const ir::Attribute* attribute = parameters.Find(name);
      return attribute != nullptr && !attribute->items.empty() ? attribute->items[0].text : "";
    };
    blocks.copies = word("pipeline_mode") == "synchronous" ? 1 : 2;
    window.refetches = word("revisit_mode") == "any";
    const size_t rank = blocks.shape.size();
    window.pad_low = window.pad_high = Shape(rank, 0);
    if (const ir::Attribute* kind = parameters.Find("window_kind")) {
      if (kind->text != "tpu.element_window" || kind->items.size() != 2) {
        function_.NotSimulated(absl::StrCat("the window kind `", kind->text, "`"));
      }
      window.by_element = true;
      window.pad_low = IntegersOf(kind->items[0]);
      window.pad_high = IntegersOf(kind->items[1]);
      const auto valid = [&](const Shape& pad) {
        return pad.size() == rank &&
               std::ranges::all_of(pad, [](int64_t n) { return n >= 0 && n <= INT32_MAX; });
      };
      function_.Require(valid(window.pad_low) && valid(window.pad_high), "valid padding");
    }
  }

  void SetRoots() {
    const ir::Attribute* marks = function_.Find("arg_attrs");
    for (size_t ref = 0; ref < refs_.size(); ++ref) {
      context_.roots[refs_[ref]->id] = plan_.refs[ref];
      const size_t argument = plan_.grid.size() + ref;
      PipelineRole& role = context_.program.allocations[plan_.refs[ref]].pipeline_role;
      if (role == PipelineRole::kNone && marks != nullptr && argument < marks->items.size()) {
        role = PipelineRoleOf(marks->items[argument]);
      }
    }
    for (const ir::Op* index_map : source_.index_maps) {
      if (index_map == nullptr) continue;
      const std::vector<ir::Value*>& arguments = index_map->Region(0).arguments;
      index_map->Require(arguments.size() == plan_.grid.size() + prefetches_,
                         "the grid's indices and the prefetched scalars");
      for (int ref = 0; ref < prefetches_; ++ref) {
        const ir::Value& argument = *arguments[plan_.grid.size() + ref];
        index_map->Require(argument.type == refs_[ref]->type, "the prefetched scalars");
        context_.roots[argument.id] = plan_.refs[ref];
      }
    }
  }

  KernelContext& context_;
  const ir::Op& function_;
  CoreProgram& plan_;
  CoreSource& source_;
  std::span<ir::Value* const> refs_;
  int externals_ = 0;
  int inputs_ = 0;
  int prefetches_ = 0;
  // For each external ref so far, the allocation of XLA's array.
  std::vector<int> arrays_;
};

int BarrierAllocation(const ir::Op& op, CoreKind core, const KernelContext& context) {
  op.Require(op.Result().type.element == ElementType::kSemaphore && op.Result().type.rank() == 0,
             "one regular semaphore");
  op.Require(context.spec.collective_id.has_value(), "a `collective_id`");
  AllocationSpec barrier = DescribeAllocation(op.Result().type, "the barrier semaphore", op.site,
                                              core, context.chip, true);
  barrier.is_barrier = true;
  const auto& all = context.program.allocations;
  const auto same = std::ranges::find_if(all, [&](const AllocationSpec& other) {
    return other.is_barrier && other.owner == barrier.owner;
  });
  return same != all.end() ? static_cast<int>(same - all.begin())
                           : context.AddAllocation(std::move(barrier));
}

void PlanAllocations(const ir::Op& op, CoreKind core, bool scoped, KernelContext& context) {
  for (const ir::Value* result : op.results) {
    const auto* unnamed = IsSemaphore(result->type.element) ? "semaphore" : "scratch";
    AllocationSpec allocation =
        DescribeAllocation(result->type, result->name.empty() ? unnamed : result->name, op.site,
                           core, context.chip, context.spec.tensor_core_tiling);
    allocation.scoped = scoped;
    allocation.pipeline_role = PipelineRoleOf(op.attributes);
    context.roots[result->id] = context.AddAllocation(std::move(allocation));
  }
  if (op.Has(Trait::kUnion)) PlanUnion(op, context);
}

// Gives each allocation in a body its spec, and each view its root.
void PlanBody(const ir::Block& block, CoreKind core, bool scoped, KernelContext& context) {
  for (const ir::Op* op : block.ops) {
    for (const ir::Block& region : op->regions) {
      PlanBody(region, core, scoped || op->Has(Trait::kScopesAllocations), context);
    }
    if (op->Has(Trait::kAllocatesArrays | Trait::kAllocatesSemaphores)) {
      PlanAllocations(*op, core, scoped, context);
      continue;
    }
    if (op->results.size() != 1 || !op->Result().type.is_memref()) continue;
    int& root = context.roots[op->Result().id];
    if (op->Has(Trait::kBarrierSemaphore)) {
      root = BarrierAllocation(*op, core, context);
    } else if (op->effect() == Effect::kPure && !op->operands.empty()) {
      root = context.roots[op->operands[0]->id];
    }
  }
}

bool IsKernel(const ir::Op& function) {
  return function.Find("tpu.core_type") != nullptr || function.Word("sym_name") == "main";
}

}  // namespace

std::vector<CoreSource> PlanKernel(KernelContext& context) {
  std::vector<CoreSource> sources;
  std::vector<CoreProgram>& plans = context.program.core_programs;
  for (const ir::Op* function : context.module.functions) {
    if (!IsKernel(*function) && context.module.functions.size() > 1) continue;
    CoreProgram plan = PlanGrid(*function, context);
    function->Require(context.program.ProgramFor(plan.kind) == nullptr,
                      "one program for each kind of core");
    CoreSource source{.body = function};
    RefPlanner planner(context, *function, plan, source);
    if (plans.empty()) {
      planner.PlanAsFirst();
    } else {
      planner.PlanLike(plans.front());
    }
    PlanBody(function->Region(0), plan.kind, false, context);
    for (const ir::Op* map : source.index_maps) {
      if (map != nullptr) PlanBody(map->Region(0), plan.kind, false, context);
    }
    plans.push_back(std::move(plan));
    sources.push_back(std::move(source));
  }
  if (plans.empty()) {
    throw Fault(FindingKind::kInvalidKernel, "the kernel has no program for any core",
                context.program.site);
  }
  return sources;
}

}  // namespace pallas_sim
