#include "programs/compile/compiler_rules.h"

#include <algorithm>

#include "absl/container/flat_hash_set.h"
#include "absl/strings/str_cat.h"
#include "host/text.h"
#include "programs/compile/known_rules.h"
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

// The rules for one core's function.
class Rules {
 public:
  Rules(KernelContext& context, const ir::Op& function, const CoreProgram& plan)
      : context_(context),
        on_tensor_core_(plan.kind == CoreKind::kTensorCore),
        lanes_(context.chip.tensor_core.lanes),
        sublanes_(context.chip.tensor_core.sublanes),
        divisibility_(context.module, function, plan.grid) {}

  void Check(const ir::Op& op) {
    if (op.Has(Trait::kEnqueueIndirectDma)) CheckIndirectCopy(op);
    if (!on_tensor_core_) return;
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
    } else if (op.Has(Trait::kSeedRandomBits) && op.operands.size() > 2) {
      Warn(known_rules::kLongSeed, op, {op.operands.size()});
    }
  }

  // Most limitations of the open-source passes have been lifted, or nothing says that they remain.
  void Check(const layout::Refusal& refusal) {
    if (refusal.limitation != layout::Limitation::kColumnOfMask) return;
    Warn(known_rules::kColumnOfMask, *refusal.op, {ir::ToString(refusal.op->Result().type)});
  }

 private:
  void Warn(const KnownRule& rule, const ir::Op& op,
            std::initializer_list<absl::AlphaNum> details) {
    if (warned_.insert(op.site).second) {
      context_.program.warnings.push_back(rule.Warning(op.site, details));
    }
  }

  void CheckIndirectCopy(const ir::Op& op) {
    const ElementType type = EnqueueIndirectDmaOp(op).source.type.element;
    if (BitsOf(type) < 32) Warn(known_rules::kNarrowIndirectCopy, op, {ToAbsl(NameOf(type))});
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
      Warn(known_rules::kNarrowAddition, op, {bits, ir::ToString(type)});
    }
  }

  void CheckStrides(const ir::Op& op) {
    const Shape strides = op.Integers("strides");
    if (strides.empty() || strides.back() == 1) return;
    Warn(known_rules::kLaneStride, op, {strides.back()});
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
      const bool reads_scalar = !access.is_store && ElementCount(shape) == 1;
      Warn(reads_scalar ? known_rules::kScalarFromVmem : known_rules::kUnprovenIndex, op,
           {context_.AllocationOf(ref, op).name, dim, multiple});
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
    if (starts_well) {
      Warn(known_rules::kUnalignedCopy, copy, {array.name, dim, tile, "size", size});
    } else if (const auto constant = ir::ConstantInteger(start)) {
      Warn(known_rules::kUnalignedCopy, copy, {array.name, dim, tile, "start", *constant});
    } else {
      Warn(known_rules::kUnprovenCopy, copy, {array.name, dim, tile});
    }
  }

  KernelContext& context_;
  bool on_tensor_core_;
  int64_t lanes_;
  int64_t sublanes_;
  Divisibility divisibility_;
  // The ops that the compiler folds to constants before it applies any rule.
  absl::flat_hash_set<const ir::Op*> constant_;
  absl::flat_hash_set<const Site*> warned_;
};

}  // namespace

void CheckCompilerRules(KernelContext& context, std::span<const CoreSource> sources,
                        std::span<const layout::RegisterCode> codes) {
  for (size_t i = 0; i < sources.size(); ++i) {
    Rules rules(context, *sources[i].body, context.program.core_programs[i]);
    ForEachOp(sources[i].body->Region(0), [&](const ir::Op& op) { rules.Check(op); });
    for (const layout::Refusal& refusal : codes[i].refusals) rules.Check(refusal);
  }
}

}  // namespace pallas_sim
