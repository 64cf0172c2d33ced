#include "programs/launch/launch_memory.h"

#include <algorithm>
#include <cstring>

#include "absl/strings/str_cat.h"
#include "host/huge_pages.h"
#include "memory/backup.h"
#include "programs/launch/rerun.h"

namespace pallas_sim {
namespace {

// Keeping track of what is written takes up to a bit for each byte, and a run without values is
// meant for arrays that the host could not hold.
constexpr int64_t kMostBytesWithoutValues = int64_t{1} << 31;

// NaN in most float types and -1 in the integers: nobody takes that for a result.
constexpr int kNotComputed = 0xFF;

// A result this large is memory fresh from the system, which all threads can help to clear.
void FaultIn(std::byte* result, int64_t bytes, ThreadPool& threads) {
  constexpr int64_t kPage = 4096;
  constexpr int64_t kPagesEach = (16 << 20) / kPage;
  const int64_t pages = bytes / kPage;
  if (pages < 2 * kPagesEach) return;
  threads.Split(pages, kPagesEach, [&](int64_t begin, int64_t end) {
    for (int64_t page = begin; page < end; ++page) result[page * kPage] = {};
  });
}

}  // namespace

LaunchMemory::LaunchMemory(Machine& machine, const Program& program, const KernelSpec& spec,
                           int device, std::vector<HostArray> operands,
                           std::vector<HostArray> results)
    : machine_(machine),
      program_(program),
      spec_(spec),
      device_(device),
      operands_(std::move(operands)),
      results_(std::move(results)),
      instances_(program.allocations.size()) {
  if (std::ssize(operands_) != program.operand_count ||
      std::ssize(results_) != program.result_count) {
    Fail(Violation::WrongArrayCount{program.operand_count, program.result_count,
                                    std::ssize(operands_), std::ssize(results_)});
  }
  for (const AllocationSpec& allocation : program.allocations) {
    if (allocation.operand >= 0) Verify(allocation, operands_[allocation.operand]);
    if (allocation.result >= 0) Verify(allocation, results_[allocation.result]);
    carries_ = carries_ || (allocation.is_semaphore() && allocation.is_external());
  }
  for (int index = 0; index < std::ssize(instances_); ++index) Instantiate(index);
  for (int index = 0; index < std::ssize(instances_); ++index) {
    for (const int overlapping : program.allocations[index].overlapping_members) {
      for (const auto& member : instances_[index].all) {
        member->overlapping_members.push_back(Find(overlapping, 0, member->owner));
      }
    }
  }
  for (const Semaphore* semaphore : LastingSemaphores()) {
    first_counts_.push_back(semaphore->issued - semaphore->consumed);
  }
}

std::vector<Semaphore*> LaunchMemory::LastingSemaphores() const {
  std::vector<Semaphore*> lasting;
  for (size_t index = 0; index < instances_.size(); ++index) {
    const AllocationSpec& spec = program_.allocations[index];
    if (!spec.is_semaphore() || !Outlives(spec)) continue;
    for (const auto& allocation : instances_[index].all) {
      for (Semaphore& semaphore : *allocation->semaphores) lasting.push_back(&semaphore);
    }
  }
  return lasting;
}

void LaunchMemory::GiveCounts(std::span<const int64_t> counts) const {
  const std::vector<Semaphore*> lasting = LastingSemaphores();
  DCHECK(lasting.size() == counts.size());
  for (size_t i = 0; i < lasting.size(); ++i) lasting[i]->issued = lasting[i]->arrived = counts[i];
}

void LaunchMemory::Fail(const Violation::Facts& facts) const {
  machine_.events().Fail(machine_.CoreAt({.device = device_}), {program_.site, facts, spec_.name});
}

const HostArray& LaunchMemory::ArrayOf(const AllocationSpec& spec) const {
  return spec.result >= 0 ? results_[spec.result] : operands_[spec.operand];
}

void LaunchMemory::Verify(const AllocationSpec& spec, const HostArray& array) const {
  const Shape& shape = spec.shape_from_launch ? ArrayOf(spec).shape : spec.shape;
  const bool lacks_values = spec.needs_values && array.data == nullptr && array.bytes() > 0 &&
                            spec.operand >= 0 && &array == &operands_[spec.operand];
  if (lacks_values) {
    throw Fault(FindingKind::kNotSimulated,
                absl::StrCat("the values of `", spec.name,
                             "` decide addresses or control flow, so its shape is not enough"),
                program_.site);
  }
  if (BitsOf(array.type) == BitsOf(spec.type) && ElementCount(array.shape) == ElementCount(shape)) {
    return;
  }
  Fail(Violation::WrongArray{spec.name, NameOf(spec.type), shape, NameOf(array.type), array.shape});
}

void LaunchMemory::Instantiate(int index) {
  const AllocationSpec& spec = program_.allocations[index];
  Instances& instances = instances_[index];
  const Chip& chip = machine_.chip();
  const CoreProgram* users = program_.ProgramFor(spec.owner);
  if (spec.sharing != Sharing::kDevice) {
    const bool on_tensor_core = spec.owner == CoreKind::kTensorCore;
    instances.cores = on_tensor_core ? chip.TensorCoresPerDevice() : chip.sparse_core.per_device;
    if (spec.owner == CoreKind::kVectorSubcore) instances.subcores = chip.sparse_core.subcores;
  }
  if (spec.sharing == Sharing::kCore && users != nullptr && !spec.is_external()) {
    instances.cores = users->cores;
    instances.subcores = users->subcores;
  }
  const uint32_t handle = spec.is_semaphore() && spec.is_external() ? HandleOf(spec) : 0;
  for (int i = 0; i < instances.cores * instances.subcores * spec.copies; ++i) {
    const int place = i / spec.copies;
    const CoreId owner{device_, spec.owner, place / instances.subcores, place % instances.subcores};
    Allocation& allocation = *instances.all.emplace_back(NewAllocation(index, owner));
    allocation.copy = i % spec.copies;
    if (spec.is_semaphore()) {
      GiveSemaphores(spec, allocation, handle);
    } else {
      GiveBytes(spec, allocation);
      MarkUndefined(spec, allocation);
    }
  }
}

std::shared_ptr<Allocation> LaunchMemory::NewAllocation(int index, const CoreId& owner) {
  const AllocationSpec& spec = program_.allocations[index];
  const Shape& shape = spec.shape_from_launch ? ArrayOf(spec).shape : spec.shape;
  std::shared_ptr<Allocation> allocation;
  if (spec.operand >= 0 && !spec.is_semaphore()) {
    const HostArray array{operands_[spec.operand].data, spec.type, shape};
    allocation = machine_.device(device_).cross_launch().TakeBuffer(array);
  }
  const bool known = instances_[index].known = allocation != nullptr;
  if (!known) {
    allocation = std::make_shared<Allocation>();
    allocation->owner = owner;
    allocation->shape = shape;
    allocation->site = spec.site;
  }
  allocation->origins = &machine_.device(device_).origins();
  allocation->index = index;
  allocation->name = spec.name;
  allocation->space = spec.space;
  allocation->is_kept_on_chip = spec.is_kept_on_chip;
  allocation->type = spec.type;
  allocation->tile = spec.tile;
  allocation->scoped = spec.scoped;
  allocation->usage = spec.usage;
  const bool shared_in_time = known || Outlives(spec);
  const CoreProgram& first = program_.core_programs.front();
  const bool one_core = program_.core_programs.size() == 1 && first.kind == CoreKind::kTensorCore &&
                        first.cores == 1 && owner.kind == CoreKind::kTensorCore && owner.core == 0;
  allocation->read_only = !spec.written && !shared_in_time;
  allocation->private_to_owner =
      (spec.sharing == Sharing::kCore || one_core) && !spec.reached_by_others && !shared_in_time;
  allocation->may_alias_input =
      allocation->private_to_owner && !spec.stored_to && !spec.is_external();
  return allocation;
}

void LaunchMemory::GiveBytes(const AllocationSpec& spec, Allocation& allocation) {
  if (!spec.needs_values) return;
  const void* input = spec.operand >= 0 ? operands_[spec.operand].data : nullptr;
  void* place = spec.is_external() ? ArrayOf(spec).data : nullptr;
  // A kernel may write to a mere input, but XLA's array is not ours to change.
  if (place == nullptr || (spec.result < 0 && spec.written)) {
    allocation.storage = machine_.host().pool.Take(allocation.bytes());
    place = allocation.storage.data();
  }
  if (place != input) PreferHugePages(place, allocation.bytes());
  if (spec.result >= 0 && input == nullptr)
    FaultIn(static_cast<std::byte*>(place), allocation.bytes(), machine_.host().threads);
  if (input != nullptr) {
    if (input != place) std::memcpy(place, input, allocation.bytes());
  } else if (!machine_.options().track_undefined) {
    std::memset(place, machine_.options().fill_nan ? 0xFF : 0, allocation.bytes());
  }
  allocation.Attach(static_cast<std::byte*>(place),
                    input == nullptr && machine_.options().track_undefined);
  if (place == input && spec.result >= 0 && MayRunAgain(program_, machine_.options())) {
    allocation.backup = std::make_unique<Backup>(static_cast<const std::byte*>(place),
                                                 allocation.bytes(), machine_.host().pool);
    // A scalar's store takes a short cut past the backup.
    if (spec.space == MemorySpace::kSmem) allocation.backup->Save(BitRange{0, allocation.bits()});
  }
}

void LaunchMemory::MarkUndefined(const AllocationSpec& spec, Allocation& allocation) {
  if (!machine_.options().track_undefined) return;
  if (spec.operand < 0) {
    const bool is_followed = spec.result >= 0 && results_[spec.result].undefined != nullptr;
    if (is_followed && !spec.needs_values && allocation.bytes() <= kMostBytesWithoutValues) {
      allocation.Attach(nullptr, /*is_unwritten=*/true);
    }
    return;
  }
  const UndefinedElements* undefined = operands_[spec.operand].undefined.get();
  const bool is_marked = undefined != nullptr && undefined->untouched != nullptr &&
                         !undefined->marks.empty() &&
                         std::ssize(undefined->marks) == ElementCount(allocation.shape);
  if (is_marked && (spec.needs_values || spec.result >= 0)) allocation.Inherit(*undefined);
}

uint32_t LaunchMemory::HandleOf(const AllocationSpec& spec) {
  uint32_t handle = spec.operand >= 0 ? CrossLaunchState::HandleIn(operands_[spec.operand]) : 0;
  if (spec.result < 0) return handle;
  if (handle == 0) handle = machine_.device(device_).cross_launch().NewHandle();
  const HostArray& result = results_[spec.result];
  if (result.data != nullptr) {
    std::fill_n(static_cast<uint32_t*>(result.data), ElementCount(result.shape), handle);
  }
  return handle;
}

void LaunchMemory::GiveSemaphores(const AllocationSpec& spec, Allocation& allocation,
                                  uint32_t handle) {
  if (spec.is_barrier) {
    allocation.semaphores = machine_.device(device_).Builtin(
        allocation.owner, BuiltinSemaphore::kBarrier, spec.site, *spec_.collective_id);
    return;
  }
  CrossLaunchState& cross_launch = machine_.device(device_).cross_launch();
  if (spec.is_external()) allocation.semaphores = cross_launch.Find(handle, allocation.owner);
  if (allocation.semaphores != nullptr &&
      std::ssize(*allocation.semaphores) == ElementCount(spec.shape)) {
    return;
  }
  const bool counts_bytes = spec.type == ElementType::kDmaSemaphore;
  allocation.semaphores = machine_.device(device_).MakeSemaphores(
      counts_bytes ? SemaphoreKind::kDma : SemaphoreKind::kRegular, allocation.owner, spec.site,
      spec.semaphore_array);
  for (Semaphore& semaphore : *allocation.semaphores) {
    semaphore.private_to_owner = allocation.private_to_owner;
  }
  if (spec.is_external()) cross_launch.Keep(handle, allocation.owner, allocation.semaphores);
}

Allocation* LaunchMemory::Find(int index, int copy, const CoreId& near) const {
  const AllocationSpec& spec = program_.allocations[index];
  const Instances& instances = instances_[index];
  const bool same_side =
      (spec.owner == CoreKind::kTensorCore) == (near.kind == CoreKind::kTensorCore);
  const int core = spec.sharing != Sharing::kDevice && same_side ? near.core : 0;
  const int subcore = spec.sharing == Sharing::kCore && spec.owner == near.kind ? near.subcore : 0;
  if (core >= instances.cores || subcore >= instances.subcores) return nullptr;
  return instances.all[(core * instances.subcores + subcore) * spec.copies + copy].get();
}

std::vector<Allocation*> LaunchMemory::Outputs() const {
  std::vector<Allocation*> outputs(results_.size());
  for (size_t index = 0; index < instances_.size(); ++index) {
    const AllocationSpec& spec = program_.allocations[index];
    if (spec.result < 0 || spec.is_semaphore()) continue;
    outputs[spec.result] = instances_[index].all.front().get();
  }
  return outputs;
}

bool LaunchMemory::Outlives(const AllocationSpec& spec) const {
  return spec.is_barrier || (carries_ && spec.is_external());
}

void LaunchMemory::AnnounceAllocations(const Core& launcher) const {
  for (size_t index = 0; index < instances_.size(); ++index) {
    const AllocationSpec& spec = program_.allocations[index];
    if (machine_.options().tells_flow && spec.is_external() && !spec.is_semaphore()) {
      machine_.events().Emit(&Observer::OnArray, launcher, *instances_[index].all.front(),
                             spec.operand, spec.result);
    }
    if (instances_[index].known || (spec.is_semaphore() && Outlives(spec))) continue;
    for (const auto& allocation : instances_[index].all) {
      if (!spec.is_semaphore()) {
        machine_.events().Emit(&Observer::OnAllocate, launcher, *allocation);
        continue;
      }
      for (const Semaphore& semaphore : *allocation->semaphores) {
        machine_.events().Emit(&Observer::OnAllocateSemaphore, launcher, semaphore);
      }
    }
  }
}

void LaunchMemory::AnnounceFrees(const Core& launcher) const {
  for (size_t index = 0; index < instances_.size(); ++index) {
    const AllocationSpec& spec = program_.allocations[index];
    if (instances_[index].known || Outlives(spec)) continue;
    for (const auto& allocation : instances_[index].all) {
      if (!spec.is_semaphore()) {
        machine_.events().Emit(&Observer::OnFree, launcher, *allocation);
        continue;
      }
      for (const Semaphore& semaphore : *allocation->semaphores) {
        machine_.events().Emit(&Observer::OnFreeSemaphore, launcher, semaphore);
      }
    }
  }
}

void LaunchMemory::Close(const MemoryGate& launcher, bool halted) {
  for (size_t index = 0; index < instances_.size(); ++index) {
    const AllocationSpec& spec = program_.allocations[index];
    if (spec.result < 0 || spec.is_semaphore()) continue;
    const HostArray& result = results_[spec.result];
    const bool timing_only = machine_.options().timing_only;
    if (result.undefined != nullptr) result.undefined->is_placeholder = !spec.written;
    if (!timing_only || result.undefined != nullptr) {
      launcher.CloseOutput(*instances_[index].all.front(), /*reports=*/!halted,
                           result.undefined.get());
    }
    if (timing_only && result.data != nullptr && !spec.needs_values) {
      std::memset(result.data, kNotComputed, result.bytes());
    }
  }
}

void LaunchMemory::HandOn() {
  CrossLaunchState& cross_launch = machine_.device(device_).cross_launch();
  for (size_t index = 0; index < instances_.size(); ++index) {
    const AllocationSpec& spec = program_.allocations[index];
    if (!spec.is_semaphore() && (instances_[index].known || Outlives(spec))) {
      instances_[index].all.front()->backup.reset();
      cross_launch.KeepBuffer(instances_[index].all.front(), ArrayOf(spec).data);
    }
  }
  cross_launch.Prune();
}

}  // namespace pallas_sim
