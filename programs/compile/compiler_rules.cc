#include "programs/compile/compiler_rules.h"

#include <algorithm>

#include "absl/container/flat_hash_set.h"
#include "absl/strings/str_cat.h"
#include "programs/layout/divisibility.h"
#include "programs/ops/typed_ops.h"

namespace pallas_sim {
namespace {

// The slices and squeezes that a ref is made by, last first. Empty if it is made by anything else
// too, as the tiling is then not known.
std::vector<const ir::Op*> CutsOf(const ir::Value& ref) {
  std::vector<const ir::Op*> cuts;
  for (const ir::Op* op = ref.definition; op != nullptr && !op->Has(Trait::kAllocatesArrays);
       op = op->Operand(0).definition) {
    if (!op->Has(Trait::kSliceRef | Trait::kSqueezeRef)) return {};
    cuts.push_back(op);
  }
  return cuts;
}

// The rules for a TensorCore's function.
class Rules {
 public:
  Rules(KernelContext& context, const ir::Op& function, const CoreProgram& plan)
      : context_(context),
        lanes_(context.chip.tensor_core.lanes),
        sublanes_(context.chip.tensor_core.sublanes),
        divisibility_(context.module, function, plan.grid) {}

  void Check(const ir::Op& op) {
    const auto is_constant = [&](const ir::Value* v) { return constant_.contains(v->definition); };
    if (op.Has(Trait::kFolds) && std::ranges::all_of(op.operands, is_constant)) {
      constant_.insert(&op);
    } else if (op.Has(Trait::kLimitedWidths)) {
      CheckWidth(op);
    } else if (op.Has(Trait::kAlignedAccess)) {
      CheckIndices(op);
    } else if (op.Has(Trait::kStridedAccess)) {
      CheckStrides(op);
    } else if (op.Has(Trait::kEnqueueDma)) {
      const EnqueueDmaOp copy(op);
      CheckEndOfCopy(copy.source, op);
      CheckEndOfCopy(copy.target, op);
    }
  }

 private:
  void Warn(const ir::Op& op, std::string message, std::string label, std::string help) {
    if (!warned_.insert(op.site).second) return;
    context_.program.warnings.push_back(
        {.kind = FindingKind::kInvalidKernel,
         .severity = Severity::kWarning,
         .message = std::move(message),
         .labels = {{.site = op.site, .text = std::move(label)}},
         .notes = {"it runs here, but the TPU's compiler is likely to refuse it"},
         .help = std::move(help)});
  }

  void CheckWidth(const ir::Op& op) {
    const ir::Type& type = op.Result().type;
    const int bits = BitsOf(type.element);
    if (bits == 1 || bits == 32) return;
    if (type.is_scalar()) {
      throw Fault(
          FindingKind::kInvalidKernel,
          absl::StrCat("a TensorCore has no arithmetic on ", bits,
                       "-bit scalars (Not implemented: Only i32 ", op.name, " is supported)"),
          op.site, "convert the operands with `.astype(jnp.int32)`");
    }
    if (bits < 16 && op.Has(Trait::kAdd)) {
      Warn(op, absl::StrCat("a TensorCore cannot add vectors of ", bits, "-bit integers"),
           absl::StrCat("adds ", ir::ToString(type)), "convert the operands to int16 or int32");
    }
  }

  void CheckStrides(const ir::Op& op) {
    const Shape strides = op.Integers("strides");
    if (strides.empty() || strides.back() == 1) return;
    Warn(op, "a load or store has a stride in the last dimension",
         absl::StrCat("steps by ", strides.back(), " there"),
         "put the strided dimension second to last, or load the block and select from it");
  }

  // A static index may be anything.
  void CheckIndices(const ir::Op& op) {
    const LoadOrStoreOp access(op);
    const ir::Value& ref = access.ref;
    const Shape& shape = access.value.type.shape;
    const int rank = ref.type.rank();
    if (ref.type.space != MemorySpace::kVmem || rank == 0 || std::ssize(shape) != rank) return;
    const auto require = [&](int dim, int64_t multiple) {
      const ir::Value& index = *access.indices[dim];
      if (constant_.contains(index.definition) || divisibility_.MayBeMultiple(index, multiple))
        return;
      Warn(op,
           absl::StrCat("a dynamic index into `", context_.AllocationOf(ref, op).name,
                        "` is not known to be aligned to its tiles"),
           absl::StrCat("the index in dimension ", dim, " has to be a multiple of ", multiple),
           absl::StrCat("if it always is, say so with `pl.multiple_of(index, ", multiple, ")`"));
    };
    require(rank - 1, lanes_);
    // The rows of a ref that is one tile wide follow each other, so any of them can come first.
    if (rank > 1 && shape[rank - 2] >= sublanes_ && shape[rank - 1] > lanes_) {
      require(rank - 2, sublanes_);
    }
  }

  void CheckEndOfCopy(const ir::Value& ref, const ir::Op& copy) {
    const AllocationSpec& array = context_.AllocationOf(ref, copy);
    if (array.shape.size() < 2 || array.tile.columns != lanes_) return;
    const std::vector<const ir::Op*> cuts = CutsOf(ref);
    for (const ir::Op* cut : cuts) {
      if (cut->Has(Trait::kSqueezeRef) && DropsTheLanes(*cut) && array.shape.back() > 1) {
        throw Fault(FindingKind::kInvalidKernel,
                    absl::StrCat("a DMA takes a single column of `", array.name,
                                 "`, but it can only move whole rows of a tile"),
                    copy.site, "copy whole tiles, and index the last dimension after loading");
      }
    }
    for (const ir::Op* cut : cuts) {
      const int rank = cut->Result().type.rank();
      if (!cut->Has(Trait::kSliceRef) || rank < 2) continue;
      CheckAlignment(*cut, rank - 1, lanes_, array, copy);
      // The compiler uses lower tiles for few rows, and needs none for a single column of tiles.
      const int64_t rows = cut->Result().type.shape[rank - 2];
      if (cut == cuts.front() && cut->Result().type.shape.back() > lanes_ && rows >= sublanes_) {
        CheckAlignment(*cut, rank - 2, sublanes_, array, copy);
      }
    }
  }

  static bool DropsTheLanes(const ir::Op& squeeze) {
    const Shape& from = squeeze.Operand(0).type.shape;
    const Shape& to = squeeze.Result().type.shape;
    return !to.empty() && from.back() == 1 && to.back() != 1;
  }

  void CheckAlignment(const ir::Op& slice, int dim, int64_t tile, const AllocationSpec& array,
                      const ir::Op& copy) {
    const int64_t size = slice.Result().type.shape[dim];
    const int64_t extent = SliceRefOp(slice).source.type.shape[dim];
    if (size == extent) return;
    const ir::Value& start = *SliceRefOp(slice).starts[dim];
    const bool starts_well = divisibility_.MayBeMultiple(start, tile);
    if (starts_well && (size == ir::kDynamic || size % tile == 0)) return;
    const auto constant = ir::ConstantInteger(start);
    const std::string fault = starts_well ? absl::StrCat("its size, ", size, ", is no")
                              : constant  ? absl::StrCat("its start, ", *constant, ", is no")
                                          : "its start is not known to be a";
    Warn(copy, absl::StrCat("a DMA's slice of `", array.name, "` is not aligned to its tiles"),
         absl::StrCat("in dimension ", dim, ", ", fault, " multiple of ", tile),
         starts_well || constant
             ? "copy whole tiles, or move that dimension in front of the last two"
             : absl::StrCat("if it always is, say so with `pl.multiple_of(start, ", tile, ")`"));
  }

  KernelContext& context_;
  int64_t lanes_;
  int64_t sublanes_;
  Divisibility divisibility_;
  // The ops that the compiler folds to constants before it applies any rule.
  absl::flat_hash_set<const ir::Op*> constant_;
  absl::flat_hash_set<const Site*> warned_;
};

}  // namespace

void CheckCompilerRules(KernelContext& context, std::span<const CoreSource> sources) {
  for (size_t i = 0; i < sources.size(); ++i) {
    const CoreProgram& plan = context.program.core_programs[i];
    if (plan.kind != CoreKind::kTensorCore) continue;
    Rules rules(context, *sources[i].body, plan);
    ForEachOp(sources[i].body->Region(0), [&](const ir::Op& op) { rules.Check(op); });
  }
}

}  // namespace pallas_sim
