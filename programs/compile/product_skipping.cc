#include "programs/compile/product_skipping.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "programs/compile/needed_values.h"

namespace pallas_sim {
namespace {

// Some checks forgive two writes of the same bytes, so each skipped product gets bytes of its own.
// They are an ordinary number both as an f32 and as two bf16s.
void FillWithStandIn(int64_t serial, std::byte* data, size_t bytes) {
  const auto half = static_cast<uint16_t>(0x3c00 + serial % 1021);
  for (size_t at = 0; at + sizeof(half) <= bytes; at += sizeof(half)) {
    std::memcpy(data + at, &half, sizeof(half));
  }
}

}  // namespace

std::vector<bool> FindSkippableProducts(const KernelContext& context,
                                        std::span<const CoreSource> sources) {
  // The analysis writes into its context, and this kernel is to keep all its other values.
  KernelContext analysed = context;
  const std::vector<AllocationSpec> allocations = context.program.allocations;
  FindNeededValues(analysed, sources);
  context.program.allocations = allocations;

  std::vector<bool> skippable(context.needed.size());
  for (const ir::Op& op : context.module.ops) {
    if (op.effect() == Effect::kLocal && !op.operands.empty()) {
      return std::vector<bool>(skippable.size());
    }
    if (!op.Has(Trait::kMatrixProduct)) continue;
    const ir::Value& result = op.Result();
    skippable[result.id] = !analysed.needed[result.id] && result.type.is_vector() &&
                           ValueBytesOf(result.type.element) > 1;
  }
  return skippable;
}

void MakeSkippable(const ir::Op& product, ProductSwitch& product_switch, OpBuilder& builder) {
  std::vector<Slot> operands;
  operands.reserve(product.operands.size());
  for (const ir::Value* operand : product.operands) operands.push_back(builder.SlotOf(*operand));
  Code multiply = std::exchange(builder.code(), {});
  builder.Emit([&product_switch, operands, result = builder.SlotOf(product.Result()),
                multiply = std::move(multiply)](Frame& frame) {
    const auto is_defined = [&](Slot slot) { return frame[slot].origin == kDefined; };
    if (!product_switch.skips || !std::ranges::all_of(operands, is_defined)) {
      return multiply.Run(frame);
    }
    std::byte* data = frame.Allocate(result);
    FillWithStandIn(product_switch.skipped++, data, frame[result].bytes);
  });
}

}  // namespace pallas_sim
