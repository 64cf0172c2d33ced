#pragma once

#include <initializer_list>
#include <string_view>

#include "absl/strings/str_cat.h"
#include "sim/finding.h"

namespace pallas_sim {

// A rule of the TPU's compiler that a later release may lift. In its words, $0 and so on stand for
// the details of one case.
struct KnownRule {
  Finding Warning(const Site* site, std::initializer_list<absl::AlphaNum> details) const;

  std::string_view message;
  std::string_view label;
  std::string_view rewrite;
  // The releases that are known to have it, and where that is told.
  std::string_view known_for;
  std::string_view source;
};

namespace known_rules {

inline constexpr std::string_view kOpenReleases = "JAX 0.8.1";
inline constexpr std::string_view kOpenPasses = "Mosaic's open-source passes";

inline constexpr KnownRule kUnprovenIndex = {
    .message = "a dynamic index into `$0` is not known to be aligned to its tiles",
    .label = "the index in dimension $1 has to be a multiple of $2",
    .rewrite = "if it always is, say so with `pl.multiple_of(index, $2)`",
    .known_for = kOpenReleases,
    .source = kOpenPasses};

inline constexpr KnownRule kScalarFromVmem = {
    .message = "a scalar is read from `$0`, in VMEM, at a dynamic index",
    .label = "the index in dimension $1 has to be a multiple of $2",
    .rewrite = "put the array in SMEM, with `pl.BlockSpec(memory_space=pltpu.SMEM)`",
    .known_for = "JAX 0.8.1 and releases of 2026",
    .source = "https://github.com/pytorch/helion/pull/2143"};

inline constexpr KnownRule kUnalignedCopy = {
    .message = "a DMA's slice of `$0` is not aligned to its tiles",
    .label = "in dimension $1, its $3, $4, is no multiple of $2",
    .rewrite = "copy whole tiles, or move that dimension in front of the last two",
    .known_for = kOpenReleases,
    .source = kOpenPasses};

inline constexpr KnownRule kUnprovenCopy = {
    .message = kUnalignedCopy.message,
    .label = "in dimension $1, its start is not known to be a multiple of $2",
    .rewrite = "if it always is, say so with `pl.multiple_of(start, $2)`",
    .known_for = kOpenReleases,
    .source = kOpenPasses};

inline constexpr KnownRule kLaneStride = {
    .message = "a load or store has a stride in the last dimension",
    .label = "steps by $0 there",
    .rewrite = "put the strided dimension second to last, or load the block and select from it",
    .known_for = kOpenReleases,
    .source = kOpenPasses};

inline constexpr KnownRule kNarrowAddition = {
    .message = "a TensorCore cannot add vectors of $0-bit integers",
    .label = "adds $1",
    .rewrite = "convert the operands to int16 or int32",
    .known_for = kOpenReleases,
    .source = kOpenPasses};

inline constexpr KnownRule kColumnOfMask = {
    .message = "a mask cannot get a trailing axis",
    .label = "makes $0",
    .rewrite = "add the axis to the numbers, and compare afterwards: `x[:, None] < n`",
    .known_for = "JAX 0.8.1 and 0.9.2",
    .source = "https://github.com/jax-ml/jax/issues/37370"};

inline constexpr KnownRule kLongSeed = {
    .message = "a seed of random bits has at most two words",
    .label = "gives $0",
    .rewrite = "fold the others into the second, as in `prng_seed(seed, i * columns + j)`",
    .known_for = "releases of 2026",
    .source = "pallas-tpu-tutorial"};

inline constexpr KnownRule kNarrowIndirectCopy = {
    .message = "a SparseCore gathers and scatters only 32-bit elements",
    .label = "moves $0",
    .rewrite = "bitcast the array to int32 outside the kernel, and back afterwards",
    .known_for = "the release of July 2026",
    .source = "https://github.com/jax-ml/jax/issues/39577"};

}  // namespace known_rules
}  // namespace pallas_sim
