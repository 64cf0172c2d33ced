#include "programs/simd/gemm.h"

#include <algorithm>
#include <array>
#include <cstring>

#include "memory/shape.h"
#include "programs/simd/float_format.h"
#include "programs/simd/gemm_tile.h"
#include "programs/simd/lanes.h"
#include "programs/simd/strided_copy.h"

namespace pallas_sim::simd {
namespace {

// A block of the left operand and a panel of the right one fit the host's second-level cache. This
// many products of 8-bit integers also sum to less than 2^24, which makes them exact in f32.
constexpr int64_t kBlockDepth = 256;
constexpr int64_t kBlockRows = 384;
// A cache line more than the depth, so that rows do not compete for the same cache sets.
constexpr int64_t kLhsStride = kBlockDepth + 16;
// Less work than this does not repay waking a thread.
constexpr int64_t kProductsPerTask = 1 << 20;

void MultiplyWideIntegers(const PanelProduct& product) {
  const int64_t width = PanelWidth();
  for (int64_t row = 0; row < product.rows; ++row) {
    for (int64_t column = 0; column < product.columns; ++column) {
      const int64_t at = row * product.output_stride + column;
      uint32_t sum = product.addend == nullptr ? 0 : LoadAt<uint32_t>(product.addend, at);
      for (int64_t k = 0; k < product.depth; ++k) {
        sum += LoadAt<uint32_t>(BytesOf(product.lhs), row * product.lhs_stride + k) *
               LoadAt<uint32_t>(BytesOf(product.panel), k * width + column);
      }
      StoreAt(product.output, at, sum);
    }
  }
}

}  // namespace

Gemm::Gemm(const GemmSpec& spec)
    : spec_(spec),
      wide_integers_(spec.integer && std::max(BitsOf(spec.lhs), BitsOf(spec.rhs)) > 8),
      lhs_(ReaderOf(spec.lhs)),
      rhs_(ReaderOf(spec.rhs)),
      panel_width_(PanelWidth()),
      lhs_floats_(std::min(spec.rows, kBlockRows) * kLhsStride),
      panel_floats_(RoundUp(std::min(spec.depth, kBlockDepth), 16) * panel_width_) {}

Gemm::Reader Gemm::ReaderOf(ElementType type) const {
  Reader reader = {.element_bytes = ValueBytesOf(type),
                   .widening = Widening(type, wide_integers_ ? Reading::kSigned : Reading::kFloat)};
  if (spec_.round_to_bf16 && (type == ElementType::kF32 || type == ElementType::kF16)) {
    reader.rounding = Kernel::Map([](uint32_t x) { return RoundedToBf16(x); });
  }
  return reader;
}

void Gemm::Reader::Read(const std::byte* operand, int64_t first, int64_t count,
                        float* lanes) const {
  const std::byte* elements = operand + first * element_bytes;
  if (!rounding) {
    Convert(widening, elements, BytesOf(lanes), count);
    return;
  }
  std::array<float, kBlockDepth> exact;  // NOLINT(*-member-init)
  Convert(widening, elements, BytesOf(exact.data()), count);
  rounding({BytesOf(exact.data())}, BytesOf(lanes), count);
}

int64_t Gemm::TaskCount(const ThreadPool& threads) const {
  const int64_t products = spec_.batches * spec_.rows * spec_.columns * spec_.depth;
  return std::clamp<int64_t>(products / kProductsPerTask, 1, threads.threads());
}

int64_t Gemm::ScratchBytes(const ThreadPool& threads) const {
  return TaskCount(threads) * (lhs_floats_ + 2 * panel_floats_) * kLaneBytes;
}

void Gemm::Run(const Arrays& arrays, std::byte* scratch, ThreadPool& threads) const {
  const int64_t tasks = TaskCount(threads);
  threads.ParallelFor(tasks, [&](int64_t task) {
    float* own = reinterpret_cast<float*>(scratch) + task * (lhs_floats_ + 2 * panel_floats_);
    RunTask(arrays, task, tasks, own);
  });
}

// Each task converts for itself what it reads: that is cheaper than sharing between caches.
void Gemm::RunTask(const Arrays& arrays, int64_t task, int64_t tasks, float* scratch) const {
  const auto share = [&](int64_t size, int64_t step) {
    const int64_t steps = CeilDiv(size, step);
    return Range{steps * task / tasks * step, std::min(size, steps * (task + 1) / tasks * step)};
  };
  Range batches = {0, spec_.batches};
  Range rows = {0, spec_.rows};
  Range columns = {0, spec_.columns};
  if (spec_.batches % tasks == 0) {
    batches = share(spec_.batches, 1);
  } else if (spec_.columns >= spec_.rows && spec_.columns % (tasks * panel_width_) == 0) {
    columns = share(spec_.columns, panel_width_);
  } else {
    rows = share(spec_.rows, 2);
  }
  for (int64_t batch = batches.begin; batch < batches.end; ++batch) {
    const int64_t output_offset = batch * spec_.rows * spec_.columns * kLaneBytes;
    const Arrays one = {
        .lhs = arrays.lhs + batch * spec_.rows * spec_.depth * lhs_.element_bytes,
        .rhs = arrays.rhs + batch * spec_.depth * spec_.columns * rhs_.element_bytes,
        .addend = arrays.addend == nullptr ? nullptr : arrays.addend + output_offset,
        .output = arrays.output + output_offset};
    for (int64_t row = rows.begin; row < rows.end; row += kBlockRows) {
      MultiplyPart(one, {row, std::min(row + kBlockRows, rows.end)}, columns, scratch);
    }
  }
}

void Gemm::MultiplyPart(const Arrays& arrays, Range rows, Range columns, float* scratch) const {
  float* const lhs = scratch;
  float* const panel = lhs + lhs_floats_;
  for (int64_t k = 0; k < spec_.depth; k += kBlockDepth) {
    const Range depth = {k, std::min(k + kBlockDepth, spec_.depth)};
    for (int64_t row = rows.begin; row < rows.end; ++row) {
      lhs_.Read(arrays.lhs, row * spec_.depth + k, depth.size(),
                lhs + (row - rows.begin) * kLhsStride);
    }
    const std::byte* addend = k == 0 ? arrays.addend : arrays.output;
    for (int64_t column = columns.begin; column < columns.end; column += panel_width_) {
      const Range part = {column, std::min(column + panel_width_, columns.end)};
      PackPanel(arrays.rhs, depth, part, panel + panel_floats_, panel);
      const int64_t offset = (rows.begin * spec_.columns + column) * kLaneBytes;
      (wide_integers_ ? MultiplyWideIntegers
                      : MultiplyPanel)({.rows = rows.size(),
                                        .depth = depth.size(),
                                        .columns = part.size(),
                                        .lhs = lhs,
                                        .lhs_stride = kLhsStride,
                                        .panel = panel,
                                        .addend = addend == nullptr ? nullptr : addend + offset,
                                        .output = arrays.output + offset,
                                        .output_stride = spec_.columns,
                                        .integer = spec_.integer});
    }
  }
}

void Gemm::PackPanel(const std::byte* rhs, Range depth, Range columns, float* staging,
                     float* panel) const {
  if (columns.size() < panel_width_) std::fill_n(panel, depth.size() * panel_width_, 0.0F);
  if (!spec_.rhs_transposed) {
    for (int64_t k = 0; k < depth.size(); ++k) {
      rhs_.Read(rhs, (depth.begin + k) * spec_.columns + columns.begin, columns.size(),
                panel + k * panel_width_);
    }
    return;
  }
  for (int64_t c = 0; c < columns.size(); ++c) {
    rhs_.Read(rhs, (columns.begin + c) * spec_.depth + depth.begin, depth.size(),
              staging + c * depth.size());
  }
  Transpose(kLaneBytes, columns.size(), depth.size(), BytesOf(staging), depth.size(),
            BytesOf(panel), panel_width_);
}

}  // namespace pallas_sim::simd
