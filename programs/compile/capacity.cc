#include "programs/compile/capacity.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <set>

#include "absl/container/flat_hash_map.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "host/text.h"
#include "programs/compile/ref_unions.h"
#include "programs/layout/held_values.h"

namespace pallas_sim {
namespace {

constexpr size_t kTableRows = 12;
// docs/compiler.md has the sources of these.
constexpr int64_t kVmemReserve = 64 << 10;
constexpr int64_t kSmemReserve = 136;
constexpr int64_t kSmemGranule = 512;
constexpr int64_t kLikelyVmemLimitUpToV5 = 16 << 20;
// Kernels whose blocks exceed a limit by less than one part in so many have run on TPUs.
constexpr int64_t kRoughness = 8;

struct Memory {
  bool Holds(const AllocationSpec& allocation) const {
    return allocation.space == space &&
           (allocation.owner == owner || allocation.sharing != Sharing::kCore);
  }

  MemorySpace space;
  CoreKind owner;
  // Zero where it is not known.
  int64_t limit;
  std::string limit_name;
  std::string help;
};

int64_t BytesOf(const AllocationSpec& allocation) {
  return allocation.copies * PaddedBytes(allocation.type, allocation.shape, allocation.tile);
}

// Allocations that exist at one time.
struct Usage {
  void Add(const AllocationSpec& allocation) {
    bytes += BytesOf(allocation);
    allocations.push_back(&allocation);
  }
  void Add(const Usage& other) {
    bytes += other.bytes;
    allocations.insert(allocations.end(), other.allocations.begin(), other.allocations.end());
  }

  int64_t bytes = 0;
  std::vector<const AllocationSpec*> allocations;
};

// A union is as large as its largest group.
Usage UsageOf(const ir::Op& op, const Memory& memory, const KernelContext& context) {
  Usage largest;
  for (const auto group : op.Has(Trait::kUnion) ? GroupsOf(op) : UnionGroups{op.results}) {
    Usage usage;
    for (const ir::Value* ref : group) {
      const AllocationSpec& allocation = context.AllocationOf(*ref, op);
      if (memory.Holds(allocation)) usage.Add(allocation);
    }
    if (usage.bytes > largest.bytes) largest = std::move(usage);
  }
  return largest;
}

// Scopes that follow each other share their memory, so only the largest counts.
Usage PeakOfScopes(const ir::Block& block, const Memory& memory, const KernelContext& context) {
  Usage own;
  Usage largest;
  for (const ir::Op* op : block.ops) {
    for (const ir::Block& region : op->regions) {
      Usage inner = PeakOfScopes(region, memory, context);
      if (inner.bytes > largest.bytes) largest = std::move(inner);
    }
    if (op->Has(Trait::kAllocatesArrays)) own.Add(UsageOf(*op, memory, context));
  }
  own.Add(largest);
  return own;
}

Memory TensorCoreVmem(const KernelContext& context) {
  const Chip& chip = context.chip;
  Memory vmem{MemorySpace::kVmem, CoreKind::kTensorCore, chip.tensor_core.vmem_bytes,
              absl::StrCat("a TensorCore of ", chip.name, " has"), "use smaller blocks or scratch"};
  const auto& own_limit = context.spec.vmem_limit_bytes;
  const int64_t limit = own_limit.value_or(chip.tensor_core.default_vmem_limit_bytes);
  if (limit > 0 && limit < vmem.limit) {
    absl::StrAppend(&vmem.help, ", or raise `vmem_limit_bytes`; ", vmem.limit_name, " ",
                    FormatBytes(vmem.limit));
    vmem.limit = limit;
    vmem.limit_name = own_limit ? "`vmem_limit_bytes` is" : "the default `vmem_limit_bytes` is";
  }
  return vmem;
}

std::vector<Memory> MemoriesOf(const KernelContext& context) {
  using enum MemorySpace;
  using enum CoreKind;
  const Chip& chip = context.chip;
  const auto has = [&](const char* who) { return absl::StrCat(who, " of ", chip.name, " has"); };
  const std::string help = "use smaller blocks or scratch";
  return {
      TensorCoreVmem(context),
      {kSmem, kTensorCore, chip.tensor_core.smem_bytes - kSmemReserve,
       absl::StrCat("a TensorCore of ", chip.name, " leaves it"), help},
      {kVmem, kVectorSubcore, chip.sparse_core.vmem_bytes, has("a vector subcore"), help},
      {kSmem, kVectorSubcore, chip.sparse_core.smem_bytes, has("a vector subcore"), help},
      {kSmem, kScalarSubcore, chip.sparse_core.smem_bytes, has("a scalar subcore"), help},
      {kVmemShared, kScalarSubcore, chip.sparse_core.shared_vmem_bytes, has("a SparseCore"), help},
      {kCmem, kTensorCore, chip.cmem_bytes, has("a chip"), help},
      {kHbm, kTensorCore, chip.hbm_bytes / chip.DevicesPerChip(), has("a device"), help},
  };
}

// One line of the table of what fills a memory.
struct Share {
  int64_t bytes;
  std::string what;
  const Site* site;
  std::string label;
};
using Shares = std::vector<Share>;

int64_t TotalOf(const Shares& shares) {
  int64_t total = 0;
  for (const Share& share : shares) total += share.bytes;
  return total;
}

Shares SharesOf(const Usage& usage, int64_t (*bytes_of)(const AllocationSpec&) = BytesOf) {
  Shares shares;
  for (const AllocationSpec* allocation : usage.allocations) {
    shares.push_back(
        {bytes_of(*allocation),
         absl::StrFormat("`%s`: %s[%s]%s", allocation->name, ToAbsl(NameOf(allocation->type)),
                         absl::StrJoin(allocation->shape, ", "),
                         allocation->copies > 1 ? ", double-buffered" : ""),
         allocation->site, absl::StrCat("allocates `", allocation->name, "`")});
  }
  return shares;
}

Finding Overflow(Severity severity, const Memory& memory, Shares shares, const Site* launch) {
  const bool is_certain = severity == Severity::kError;
  std::ranges::stable_sort(shares, std::greater<>(), &Share::bytes);
  Finding finding{
      .kind = FindingKind::kMemoryExceeded,
      .severity = severity,
      .message = absl::StrCat("the kernel needs ", is_certain ? "" : "about ",
                              FormatBytes(TotalOf(shares)), " of ", ToAbsl(NameOf(memory.space)),
                              ", but ", memory.limit_name, " ", FormatBytes(memory.limit)),
      .labels = {{.site = launch,
                  .text = is_certain ? "this kernel does not fit" : "this kernel may not fit"}},
      .help = memory.help};
  std::string table = "what fills it, in padded tiles:";
  for (size_t row = 0; row < std::min(shares.size(), kTableRows); ++row) {
    const Share& share = shares[row];
    absl::StrAppendFormat(&table, "\n%10s  %s", FormatBytes(share.bytes), share.what);
    if (share.site != launch && finding.labels.size() < 3) {
      finding.labels.push_back({.site = share.site, .text = share.label});
    }
  }
  if (shares.size() > kTableRows) {
    absl::StrAppend(&table, "\nand ", shares.size() - kTableRows, " smaller ones");
  }
  finding.notes.push_back(std::move(table));
  // Tuners look for these words.
  finding.notes.push_back(absl::StrCat("the TPU's compiler ", is_certain ? "would" : "may",
                                       " stop with \"Ran out of memory\""));
  return finding;
}

// The values that do not fit in the registers, by the place that makes them.
Shares SpillsOf(const layout::RegisterCode& code, const Chip& chip) {
  const auto& core = chip.tensor_core;
  double free_registers = core.vector_registers;
  Shares shares;
  absl::flat_hash_map<const Site*, size_t> rows;
  for (const layout::Step* step : layout::HeldAtPeak(code)) {
    const double kept = std::min(free_registers, step->registers);
    free_registers -= kept;
    if (kept == step->registers) continue;
    const Site* site = step->op->site;
    const auto [row, is_new] = rows.emplace(site, shares.size());
    if (is_new) {
      const std::string place = site != nullptr ? absl::StrCat(" of ", ToString(*site)) : "";
      shares.push_back({0, absl::StrCat("spilled values", place), site,
                        "makes a value that is too large for the registers"});
    }
    shares[row->second].bytes +=
        std::llround(step->registers - kept) * core.sublanes * core.lanes * 4;
  }
  return shares;
}

// XLA can place a whole operand in VMEM, outside the limit, and its blocks then need no buffers.
bool MayStillFit(const Memory& memory, const Usage& usage, const KernelContext& context) {
  const int64_t excess = usage.bytes - memory.limit;
  const Program& program = context.program;
  const CoreProgram* plan = program.ProgramFor(CoreKind::kTensorCore);
  if (plan == nullptr || usage.bytes > context.chip.tensor_core.vmem_bytes) return false;
  int64_t in_blocks = 0;
  for (const Window& window : plan->windows) {
    const AllocationSpec& blocks = program.allocations[window.blocks];
    if (memory.Holds(blocks) && !blocks.is_external()) in_blocks += BytesOf(blocks);
  }
  return excess <= std::min(in_blocks, memory.limit / kRoughness);
}

// What the compiler probably has to give, which can be less than the limit that is certain.
Memory LikelyVmem(Memory vmem, const KernelContext& context) {
  const Chip& chip = context.chip;
  const int64_t size = chip.tensor_core.vmem_bytes;
  const bool has_no_limit =
      !context.spec.vmem_limit_bytes && chip.tensor_core.default_vmem_limit_bytes == 0;
  if (has_no_limit && chip.generation <= 5 && size > kLikelyVmemLimitUpToV5) {
    vmem.limit = kLikelyVmemLimitUpToV5;
    vmem.limit_name = "the default `vmem_limit_bytes` is probably";
    absl::StrAppend(&vmem.help, ", or raise `vmem_limit_bytes`");
  } else if (size > kVmemReserve && vmem.limit > size - kVmemReserve) {
    vmem.limit = size - kVmemReserve;
    vmem.limit_name = absl::StrCat("the compiler keeps ", FormatBytes(kVmemReserve), " and leaves");
  }
  return vmem;
}

// An array keeps in SMEM the tiles that XLA gives it.
int64_t BytesInSmem(const AllocationSpec& allocation) {
  constexpr Tile kTile = {.rows = 8, .columns = 128};
  return allocation.copies *
         RoundUp(PaddedBytes(allocation.type, allocation.shape, kTile), kSmemGranule);
}

}  // namespace

std::string FormatBytes(int64_t bytes) {
  constexpr std::array kUnits = {"bytes", "KiB", "MiB", "GiB", "TiB"};
  auto amount = static_cast<double>(bytes);
  size_t unit = 0;
  for (; amount >= 1024 && unit + 1 < kUnits.size(); ++unit) amount /= 1024;
  return absl::StrFormat("%.5g %s", amount, kUnits[unit]);
}

void CheckCapacity(KernelContext& context, std::span<const CoreSource> sources,
                   std::span<const layout::RegisterCode> codes) {
  Program& program = context.program;
  const std::vector<int>& refs = program.core_programs.front().refs;
  for (const Memory& memory : MemoriesOf(context)) {
    Usage usage;
    for (const int index : std::set<int>(refs.begin(), refs.end())) {
      const AllocationSpec& allocation = program.allocations[index];
      // What XLA keeps on the chip is outside the kernel's own share.
      if (memory.Holds(allocation) && !allocation.is_external()) usage.Add(allocation);
    }
    for (const CoreSource& source : sources) {
      usage.Add(PeakOfScopes(source.body->Region(0), memory, context));
    }
    const bool on_tensor_core = memory.owner == CoreKind::kTensorCore;
    const bool is_vmem = memory.space == MemorySpace::kVmem;
    if (memory.limit > 0 && usage.bytes > memory.limit &&
        !(on_tensor_core && is_vmem && MayStillFit(memory, usage, context))) {
      throw Fault(Overflow(Severity::kError, memory, SharesOf(usage), program.site));
    }
    const auto warn_if_full = [&](const Memory& likely, const Shares& shares) {
      if (likely.limit <= 0 || TotalOf(shares) <= likely.limit) return;
      program.warnings.push_back(Overflow(Severity::kWarning, likely, shares, program.site));
    };
    if (on_tensor_core && is_vmem) {
      Shares shares = SharesOf(usage);
      for (const layout::RegisterCode& code : codes) {
        std::ranges::move(SpillsOf(code, context.chip), std::back_inserter(shares));
      }
      usage.bytes = TotalOf(shares);
      warn_if_full(LikelyVmem(memory, context), shares);
    } else if (on_tensor_core && memory.space == MemorySpace::kSmem) {
      warn_if_full(memory, SharesOf(usage, BytesInSmem));
    }
    if (is_vmem) program.peak_vmem_bytes = std::max(program.peak_vmem_bytes, usage.bytes);
  }
}

}  // namespace pallas_sim
