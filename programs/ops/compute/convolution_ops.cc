// tpu.conv: a general convolution, computed as a product of the input's patches and the kernel.

#include <algorithm>
#include <array>
#include <cstring>
#include <vector>

#include "programs/ops/compute/families.h"
#include "programs/ops/compute/product.h"
#include "programs/ops/compute/verify.h"

namespace pallas_sim::compute {
namespace {

using simd::StridedCopy;

// Keeps the arithmetic on positions, and the patches' memory, within bounds.
constexpr int64_t kMaxParameter = 1 << 20;
constexpr double kMaxPatchElements = 1 << 30;

// How the window moves along one spatial dimension.
struct Window {
  // The input's position under `tap` of the window at `place`, or -1 for padding.
  int64_t InputAt(int64_t place, int64_t tap) const {
    const int64_t at = place * stride + (reversed ? taps - 1 - tap : tap) * tap_dilation - low;
    const bool inside = at >= 0 && at % input_dilation == 0 && at / input_dilation < inputs;
    return inside ? at / input_dilation : -1;
  }

  int64_t inputs;
  int64_t taps;
  int64_t places;
  int64_t stride;
  int64_t low;
  int64_t input_dilation;
  int64_t tap_dilation;
  bool reversed;
};

// Turns an input of [batch, spatial..., feature] into [group, batch, place, tap, feature].
struct Patches {
  HeldBytes Of(Frame& frame, const HeldBytes& input) const {
    const int64_t run = features / feature_groups * element_bytes;
    PooledBytes patches = frame.Scratch(feature_groups * batches * places * taps * run);
    std::byte* target = patches.data();
    for (int64_t group = 0; group < feature_groups; ++group) {
      for (int64_t row = 0; row < batches * places; ++row) {
        for (int64_t tap = 0; tap < taps; ++tap, target += run) {
          const int64_t at = InputAt(row / places, row % places, tap);
          if (at < 0) {
            std::memset(target, 0, run);
          } else {
            std::memcpy(target, input.data + (at * feature_groups + group) * run, run);
          }
        }
      }
    }
    return {patches.data(), patches};
  }

  int64_t InputAt(int64_t batch, int64_t place, int64_t tap) const {
    int64_t at = 0;
    int64_t stride = 1;
    for (auto window = windows.rbegin(); window != windows.rend(); ++window) {
      const int64_t position = window->InputAt(place % window->places, tap % window->taps);
      if (position < 0) return -1;
      at += position * stride;
      stride *= window->inputs;
      place /= window->places;
      tap /= window->taps;
    }
    return batch * stride + at;
  }

  std::vector<Window> windows;
  int element_bytes;
  int64_t batches;
  int64_t features;
  int64_t feature_groups;
  int64_t places = 1;
  int64_t taps = 1;
};

struct Convolution {
  void operator()(Frame& frame) const {
    const simd::Reading reading = SumReadingOf(gemm.spec());
    const PooledBytes sums = Grouped(frame, LanesOf(frame, operands[2], reading));
    Multiply(frame, gemm,
             {PatchesOf(frame, {frame[operands[0].slot].data}).data,
              KernelOf(frame, {frame[operands[1].slot].data}).data, sums.data(), sums.data()},
             result.reference);
    SetLanes(frame, result, reading, [&](std::byte* lanes) { ungroup.Run(sums.data(), lanes); });

    const Origin origin = OriginOf(frame, operands);
    if (origin == kDefined) return;
    const PooledBytes flags = Grouped(frame, UndefinedFlagsOf(frame, operands[2]));
    FlagUndefinedProducts(gemm.spec(), PatchesOf(frame, ShadowOf(frame, operands[0])).data,
                          KernelOf(frame, ShadowOf(frame, operands[1])).data, flags.data());
    ungroup.Run(flags.data(), sums.data());
    SetUndefinedWhere(frame, result, origin, sums.data());
  }

  HeldBytes PatchesOf(Frame& frame, const HeldBytes& input) const {
    return patches.Of(frame, Rearranged(frame, input_order, input, frame[operands[0].slot].bytes));
  }

  HeldBytes KernelOf(Frame& frame, const HeldBytes& kernel) const {
    return Rearranged(frame, kernel_order, kernel, frame[operands[1].slot].bytes);
  }

  PooledBytes Grouped(Frame& frame, const HeldBytes& lanes) const {
    PooledBytes grouped = frame.Scratch(result.elements * simd::kLaneBytes);
    group.Run(lanes.data, grouped.data());
    return grouped;
  }

  std::vector<Port> operands;
  Port result;
  StridedCopy input_order;
  StridedCopy kernel_order;
  // Between the result's layout and the product's, which is [group, batch, spatial..., feature].
  StridedCopy group;
  StridedCopy ungroup;
  Patches patches;
  simd::Gemm gemm;
};

// An array's dimensions with the spatial ones in the middle: between the batch and the features,
// or for the kernel between the output features and the input features.
struct Layout {
  Layout(const ir::Op& op, const ir::Type& type, size_t first, size_t spatial, size_t last) {
    const std::vector<ir::Attribute>& numbers = op.Get("dimension_numbers").items;
    op.Require(numbers.size() == 9, "nine dimension numbers");
    Shape order = IntegersOf(op, numbers[spatial]);
    order.insert(order.begin(), numbers[first].integer);
    order.push_back(numbers[last].integer);
    RequireDimensions(op, order, type);
    op.Require(std::ssize(order) == type.rank() && type.rank() == op.Result().type.rank(),
               "arrays of one rank, with a role for each dimension");
    for (const int64_t d : order) {
      sizes.push_back(type.shape[d]);
      strides.push_back(StridesOf(type.shape)[d]);
    }
  }

  Shape sizes;
  Shape strides;
};

Layout KernelLayoutOf(const ir::Op& op) { return {op, op.Operand(1).type, 4, 5, 3}; }

Shape ParametersOf(const ir::Op& op, std::string_view name, size_t count, int64_t least) {
  Shape values = op.Integers(name);
  const auto in_range = [=](int64_t value) { return value >= least && value <= kMaxParameter; };
  op.Require(values.size() == count && std::ranges::all_of(values, in_range),
             "window parameters in range, for each spatial dimension");
  return values;
}

std::vector<Window> WindowsOf(const ir::Op& op, const Layout& input, const Layout& kernel,
                              const Layout& output) {
  const size_t count = input.sizes.size() - 2;
  const Shape strides = ParametersOf(op, "window_strides", count, 1);
  const Shape padding = ParametersOf(op, "padding", 2 * count, -kMaxParameter);
  const Shape input_dilations = ParametersOf(op, "lhs_dilation", count, 1);
  const Shape tap_dilations = ParametersOf(op, "rhs_dilation", count, 1);
  const Shape reversals = ParametersOf(op, "window_reversal", count, 0);
  std::vector<Window> windows;
  windows.reserve(count);
  for (size_t d = 0; d < count; ++d) {
    windows.push_back({input.sizes[d + 1], kernel.sizes[d + 1], output.sizes[d + 1], strides[d],
                       padding[2 * d], input_dilations[d], tap_dilations[d], reversals[d] != 0});
  }
  return windows;
}

void CompileConvolution(const ir::Op& op, OpBuilder& builder) {
  RequireValues(op, 3);
  const ir::Type& lhs = op.Operand(0).type;
  const ir::Type& rhs = op.Operand(1).type;
  op.Require(op.Operand(2).type == op.Result().type, "an accumulator of the result's type");
  const Layout input(op, lhs, 0, 2, 1);
  const Layout kernel = KernelLayoutOf(op);
  const Layout output(op, op.Result().type, 6, 8, 7);
  const int64_t feature_groups = input.sizes.back() / kernel.sizes.back();
  const int64_t batch_groups = input.sizes.front() / output.sizes.front();
  const int64_t groups = feature_groups * batch_groups;
  op.Require(feature_groups == op.IntegerOr("feature_group_count", 1) &&
                 batch_groups == op.IntegerOr("batch_group_count", 1) &&
                 std::min(feature_groups, batch_groups) == 1 &&
                 input.sizes.back() % kernel.sizes.back() == 0 &&
                 input.sizes.front() % output.sizes.front() == 0 &&
                 kernel.sizes.front() == output.sizes.back() && output.sizes.back() % groups == 0,
             "batches and features that divide into its groups");

  Patches patches = {WindowsOf(op, input, kernel, output), ValueBytesOf(lhs.element),
                     input.sizes.front(), input.sizes.back(), feature_groups};
  for (const Window& window : patches.windows) {
    patches.places *= window.places;
    patches.taps *= window.taps;
  }
  simd::GemmSpec spec =
      TypedProduct(op, builder, lhs.element, rhs.element, op.Result().type.element);
  spec.batches = groups;
  spec.rows = output.sizes.front() * patches.places;
  spec.columns = output.sizes.back() / groups;
  spec.depth = patches.taps * kernel.sizes.back();
  spec.rhs_transposed = true;
  if (static_cast<double>(groups * spec.rows) * static_cast<double>(spec.depth) >
      kMaxPatchElements) {
    op.NotSimulated("windows that cover over 2^30 elements in all");
  }

  Shape sizes = output.sizes;
  Shape strides = output.strides;
  sizes.back() = spec.columns;
  sizes.insert(sizes.begin(), groups);
  strides.insert(strides.begin(), spec.columns * output.strides.back());
  const auto copy = [&](const StridedCopy& planned) {
    return planned.ElementByElement(builder.options().reference);
  };
  builder.Emit(
      Convolution{.operands = PortsOf(builder, op.operands),
                  .result = Port(builder, op.Result()),
                  .input_order = copy({ValueBytesOf(lhs.element), input.sizes, input.strides}),
                  .kernel_order = copy({ValueBytesOf(rhs.element), kernel.sizes, kernel.strides}),
                  .group = copy({simd::kLaneBytes, sizes, strides}),
                  .ungroup = copy({simd::kLaneBytes, sizes, StridesOf(sizes), strides}),
                  .patches = std::move(patches),
                  .gemm = simd::Gemm(spec)});
}

// The MXU multiplies each group's patches by that group's part of the kernel.
cost::Demand ConvolutionCost(const ir::Op& op, const cost::Context& context) {
  const int64_t groups =
      op.IntegerOr("feature_group_count", 1) * op.IntegerOr("batch_group_count", 1);
  const ir::Type& kernel = op.Operand(1).type;
  const int64_t features = KernelLayoutOf(op).sizes.front();
  return cost::MatrixProduct(op, context,
                             {.batch = groups,
                              .m = op.Result().type.elements() / features,
                              .k = kernel.elements() / features,
                              .n = features / groups});
}

using enum Effect;
using enum Trait;
constexpr auto kConvolutionOps = std::to_array<OpDefinition>({
    {"tpu.conv", kPure, CompileConvolution, ConvolutionCost, kMatrixProduct},
});

}  // namespace

std::span<const OpDefinition> ConvolutionOps() { return kConvolutionOps; }

}  // namespace pallas_sim::compute
