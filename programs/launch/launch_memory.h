#pragma once

#include <memory>
#include <span>
#include <vector>

#include "memory/gate.h"
#include "programs/launch/machine.h"
#include "programs/program.h"
#include "sim/violation.h"

namespace pallas_sim {

// The buffers and semaphores of one launch on one device.
class LaunchMemory {
 public:
  // Reports a violation, and throws Faulted, for arrays that are not what the kernel takes.
  LaunchMemory(Machine& machine, const Program& program, const KernelSpec& spec, int device,
               std::vector<HostArray> operands, std::vector<HostArray> results);

  // The instance that `near` reaches by the same address as its own; null if no such core takes
  // part.
  Allocation* Find(int index, int copy, const CoreId& near) const;
  const std::vector<HostArray>& operands() const { return operands_; }
  const std::vector<HostArray>& results() const { return results_; }
  // The buffer of each result. It is null for an array of semaphores.
  std::vector<Allocation*> Outputs() const;

  // The semaphores that outlive launches, in an order that is the same for each launch of the
  // kernel.
  std::vector<Semaphore*> LastingSemaphores() const;
  // What they held when this one began. A launch that repeats it can be given the same.
  const std::vector<int64_t>& first_counts() const { return first_counts_; }
  void GiveCounts(std::span<const int64_t> counts) const;

  void AnnounceAllocations(const Core& launcher) const;
  void AnnounceFrees(const Core& launcher) const;
  // Reports undefined outputs and settles the results' bytes, once nothing can touch them any more.
  void Close(const MemoryGate& launcher, bool halted);
  // Keeps what later launches may still use. It is not called for a launch that failed.
  void HandOn();

 private:
  struct Instances {
    int cores = 1;
    int subcores = 1;
    // Whether observers know it already, from an earlier launch.
    bool known = false;
    // They are ordered by core, then subcore, then copy.
    std::vector<std::shared_ptr<Allocation>> all;
  };

  [[noreturn]] void Fail(const Violation::Facts& facts) const;
  void Instantiate(int index);
  std::shared_ptr<Allocation> NewAllocation(int index, const CoreId& owner);
  void Verify(const AllocationSpec& spec, const HostArray& array) const;
  const HostArray& ArrayOf(const AllocationSpec& spec) const;
  void GiveBytes(const AllocationSpec& spec, Allocation& allocation);
  // Marks what a caller that follows undefined data has to say of an array, or wants to know.
  void MarkUndefined(const AllocationSpec& spec, Allocation& allocation);
  void GiveSemaphores(const AllocationSpec& spec, Allocation& allocation, uint32_t handle);
  uint32_t HandleOf(const AllocationSpec& spec);
  bool Outlives(const AllocationSpec& spec) const;

  Machine& machine_;
  const Program& program_;
  const KernelSpec& spec_;
  int device_;
  std::vector<HostArray> operands_;
  std::vector<HostArray> results_;
  // A transfer may outlive the launch, since a semaphore does.
  bool carries_ = false;
  std::vector<Instances> instances_;
  std::vector<int64_t> first_counts_;
};

}  // namespace pallas_sim
