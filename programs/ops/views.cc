// Allocations, and the ops that make one ref of another.

#include <algorithm>
#include <array>

#include "absl/strings/str_cat.h"
#include "programs/ir/attribute_reader.h"
#include "programs/ops/families.h"
#include "programs/ops/operands.h"

namespace pallas_sim {
namespace {

bool IsStatic(const Shape& shape) { return std::ranges::count(shape, ir::kDynamic) == 0; }

// Emits `change(View&, Frame&)`, applied to a copy of the op's first operand.
template <typename Change>
void EmitView(const ir::Op& op, OpBuilder& builder, const Change& change) {
  const ViewSlot source = builder.ViewOf(op.Operand(0));
  const ViewSlot result = builder.ViewMadeOf(op.Result(), op.Operand(0));
  builder.Emit([=](Frame& frame) {
    if (result != source) frame.view(result) = frame.view(source);
    change(frame.view(result), frame);
  });
}

void RequireSameElements(const ir::Op& op) {
  op.Require(op.Operand(0).type.element == op.Result().type.element, "the same element type");
}

// Each allocation has a fixed place for the whole launch; see Observer::OnAllocate.
void Allocate(const ir::Op& op, OpBuilder& builder) {
  op.Require(op.results.size() == 1 || op.Has(Trait::kUnion), "one result");
  for (const ir::Value* ref : op.results) {
    const ViewSlot result = builder.ViewOf(*ref);
    const int index = builder.RootOf(*ref);
    const AllocationSpec& spec = builder.AllocationOf(*ref);
    builder.Emit([=, enters_scope = spec.scoped && !spec.is_semaphore()](Frame& frame) {
      const CoreExecution& execution = frame.execution();
      Allocation& allocation = execution.Instance(index);
      frame.view(result) = View::Of(allocation);
      if (enters_scope) {
        execution.Emit(&Observer::OnEnterScope, allocation);
      }
    });
  }
}

void Slice(const ir::Op& op, OpBuilder& builder) {
  struct Cut {
    int dim;
    Slot start;
    int64_t size;
    Slot dynamic_size;
  };
  RequireSameElements(op);
  const Shape& sizes = op.Result().type.shape;
  const SliceRefOp slice(op);
  const Shape& extents = slice.source.type.shape;
  const auto starts = slice.starts;
  auto dynamic_sizes = slice.dynamic_sizes;
  op.Require(starts.size() == sizes.size() && extents.size() == sizes.size() &&
                 std::ranges::count(sizes, ir::kDynamic) == std::ssize(dynamic_sizes),
             "a start and a size for each dimension");
  absl::InlinedVector<Cut, 2> cuts;
  for (int d = 0; d < std::ssize(sizes); ++d) {
    Cut cut{d, IntegerSlot(*starts[d], op, builder), sizes[d]};
    if (sizes[d] == ir::kDynamic) {
      cut.dynamic_size = IntegerSlot(*dynamic_sizes.front(), op, builder);
      dynamic_sizes = dynamic_sizes.subspan(1);
    } else if (sizes[d] == extents[d] && ir::ConstantInteger(*starts[d]) == 0) {
      continue;
    }
    cuts.push_back(cut);
  }
  EmitView(op, builder, [cuts](View& view, Frame& frame) {
    for (const Cut& cut : cuts) {
      int64_t size = cut.size;
      if (size == ir::kDynamic) {
        size = frame.Integer(cut.dynamic_size);
        view.undefined_size = std::max(view.undefined_size, frame[cut.dynamic_size].origin);
      }
      view.undefined_index =
          std::max({view.undefined_index, view.undefined_size, frame[cut.start].origin});
      view.Slice(cut.dim, frame.Integer(cut.start), size, 1);
    }
  });
}

void Squeeze(const ir::Op& op, OpBuilder& builder) {
  RequireSameElements(op);
  const Shape& from = op.Operand(0).type.shape;
  const Shape& to = op.Result().type.shape;
  // From the back, so that the tiled dimensions stay where there is a choice.
  absl::InlinedVector<int, 4> dropped;
  size_t kept = to.size();
  for (int d = static_cast<int>(from.size()); d-- > 0;) {
    if (kept > 0 && from[d] == to[kept - 1]) {
      --kept;
    } else {
      op.Require(from[d] == 1, "to drop only dimensions of size 1");
      dropped.push_back(d);
    }
  }
  op.Require(kept == 0, "to drop only dimensions of size 1");
  EmitView(op, builder, [dropped](View& view, Frame& /*frame*/) {
    for (const int d : dropped) {
      if (view.dims[d].valid_size < 1 && !view.overrun) view.overrun = Overrun{d, 0, 1, 0};
      view.dims.erase(view.dims.begin() + d);
    }
  });
}

void Reshape(const ir::Op& op, OpBuilder& builder) {
  RequireSameElements(op);
  const Shape& from = op.Operand(0).type.shape;
  const Shape& to = op.Result().type.shape;
  if (!IsStatic(from) || !IsStatic(to)) op.NotSimulated("a dynamic size");
  op.Require(ElementCount(from) == ElementCount(to), "the same number of elements");
  EmitView(op, builder, [to](View& view, Frame& /*frame*/) { view = view.Reshaped(to); });
}

// The chip packs narrow types along the second-minor dimension, so that is the one that changes.
void Bitcast(const ir::Op& op, OpBuilder& builder) {
  const ir::Type& from = op.Operand(0).type;
  const ir::Type& to = op.Result().type;
  op.Require(!IsSemaphore(from.element) && !IsSemaphore(to.element) && from.rank() == to.rank(),
             "arrays of one rank");
  const int dim = std::max(from.rank() - 2, 0);
  Shape expected = from.shape;
  if (BitsOf(from.element) != BitsOf(to.element)) {
    op.Require(from.rank() > 0, "a dimension to pack along");
    if (from.shape[dim] == ir::kDynamic) op.NotSimulated("a dynamic second-minor size");
    const int64_t bits = from.shape[dim] * BitsOf(from.element);
    op.Require(bits % BitsOf(to.element) == 0, "whole elements in the second-minor dimension");
    expected[dim] = bits / BitsOf(to.element);
  }
  op.Require(to.shape == expected, "only the second-minor dimension to change");
  EmitView(op, builder, [dim, type = to.element](View& view, Frame& /*frame*/) {
    view = view.Bitcast(type, dim);
  });
}

void Pad(const ir::Op& op, OpBuilder& builder) {
  RequireSameElements(op);
  const Shape& from = op.Operand(0).type.shape;
  const Shape& to = op.Result().type.shape;
  op.Require(IsStatic(from) && !IsSemaphore(op.Result().type.element) &&
                 std::ranges::equal(from, to, std::less_equal<>()),
             "a static shape that does not shrink");
  EmitView(op, builder, [to](View& view, Frame& /*frame*/) {
    const Tile& tile = view.buffer->tile;
    for (int d = 0; d < view.rank(); ++d) {
      const int64_t lanes = view.rank() == 1 ? tile.rows * tile.most_columns : tile.most_columns;
      const int64_t unit = d == view.rank() - 1 ? lanes : d == view.rank() - 2 ? tile.rows : 1;
      View::Dim& dim = view.dims[d];
      if (to[d] > RoundUp(dim.size, unit) && !view.overrun) {
        view.overrun = Overrun{d, 0, to[d], dim.size};
      }
      dim.size = to[d];
    }
  });
}

// A vector subcore's VMEM is its stripe of the shared VMEM.
void SharedSlice(const ir::Op& op, OpBuilder& builder) {
  RequireSameElements(op);
  Shape expected = op.Operand(0).type.shape;
  op.Require(
      builder.core_kind() == CoreKind::kVectorSubcore && !expected.empty() && IsStatic(expected),
      "a static shape, on a vector subcore");
  const int64_t stripe = expected.back() /= builder.chip().sparse_core.subcores;
  op.Require(op.Result().type.shape == expected, "one subcore's share of the minor dimension");
  EmitView(op, builder, [stripe](View& view, Frame& frame) {
    view.Slice(view.rank() - 1, frame.execution().core().id.subcore * stripe, stripe, 1);
  });
}

// These tell the compiler something, and leave the elements as they are.
void Retype(const ir::Op& op, OpBuilder& builder) {
  RequireSameElements(op);
  op.Require(op.Operand(0).type.shape == op.Result().type.shape, "the same shape");
  EmitView(op, builder, [](View& /*view*/, Frame& /*frame*/) {});
}

// `pltpu.annotate`. Its other two promises can only cost time.
void Annotate(const ir::Op& op, OpBuilder& builder) {
  const Promises made{.no_store = op.Flag("no_store"),
                      .no_dependences = op.Flag("no_hazard_no_deps")};
  if (!made.no_store && !made.no_dependences) return Retype(op, builder);
  RequireSameElements(op);
  op.Require(op.Operand(0).type.shape == op.Result().type.shape, "the same shape");
  builder.AllocationOf(op.Operand(0)).usage.has_promises = true;
  EmitView(op, builder, [made](View& view, Frame& /*frame*/) {
    view.promises.no_store |= made.no_store;
    view.promises.no_dependences |= made.no_dependences;
  });
}

void MemorySpaceIs(const ir::Op& op, OpBuilder& builder) {
  const std::optional<MemorySpace> asked = ir::MemorySpaceNamed(op.Word("memory_space"));
  op.Require(asked.has_value(), "a memory space");
  ConditionSlot(op.Result(), op, builder);
  builder.Preset(op.Result(), builder.AllocationOf(op.Operand(0)).space == *asked ? 1 : 0);
}

using enum Effect;
using enum Trait;
constexpr auto kViewOps = std::to_array<OpDefinition>({
    {"memref.alloca", kLocal, Allocate, cost::Free, kAllocatesArrays},
    {"tpu.alloca_union", kLocal, Allocate, cost::Free, kAllocatesArrays | kUnion},
    {"tpu.sem_alloc", kLocal, Allocate, cost::Free, kAllocatesSemaphores},
    {"tpu.sem_barrier", kLocal, Allocate, cost::ScalarOp, kBarrierSemaphore},
    {"tpu.memref_slice", kPure, Slice, cost::ScalarOp, kSliceRef},
    {"tpu.memref_squeeze", kPure, Squeeze, cost::Free, kSqueezeRef},
    {"tpu.memref_reshape", kPure, Reshape, cost::Free},
    {"tpu.memref_bitcast", kPure, Bitcast, cost::Free},
    {"tpu.memref_pad", kPure, Pad, cost::ScalarOp},
    {"tpu.shared_memref_slice", kPure, SharedSlice, cost::ScalarOp},
    {"tpu.annotate", kPure, Annotate, cost::ScalarOp},
    {"tpu.erase_memref_layout", kPure, Retype, cost::Free},
    {"memref.memory_space_cast", kPure, Retype, cost::Free},
    {"tpu.memref_memory_space_is", kPure, MemorySpaceIs, cost::ScalarOp},
});

}  // namespace

std::span<const OpDefinition> ViewOps() { return kViewOps; }

}  // namespace pallas_sim
