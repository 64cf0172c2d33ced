#include "runtime/call_table.h"

#include <algorithm>
#include <new>
#include <ranges>
#include <tuple>

#include "programs/compile/program.h"
#include "programs/launch/launch_group.h"

namespace pallas_sim {
namespace {

// All that compiling looks at.
auto CompiledFrom(const KernelSpec& spec) {
  const Site* line = spec.call_stack.empty() ? nullptr : &spec.call_stack.front();
  return std::tuple_cat(
      std::make_tuple(line != nullptr ? *line : Site(), spec.collective_id.has_value()),
      std::tie(spec.result_count, spec.aliases, spec.resident_operands, spec.resident_results,
               spec.vmem_limit_bytes, spec.tensor_core_tiling, spec.ir));
}

}  // namespace

void CallTable::Compile(KernelCall& call) {
  {
    const std::lock_guard lock(mutex_);
    for (const auto& [number, entry] : entries_) {
      const KernelCall& other = *entry.call;
      if (other.program != nullptr && other.spec.ir.size() == call.spec.ir.size() &&
          CompiledFrom(other.spec) == CompiledFrom(call.spec)) {
        call.program = other.program;
        return;
      }
    }
  }
  // Calls with other callers may share the program, so it knows only the innermost line.
  Site line = *call.site;
  line.caller = nullptr;
  try {
    call.program = CompileKernel(call.spec, sites_.Intern(line), chip_, options_, sites_, &events_,
                                 instruments_);
  } catch (const Fault& fault) {
    call.refusal = fault.finding();
  } catch (const std::bad_alloc&) {
    call.refusal = OutOfHostMemory(call.site);
  }
}

int64_t CallTable::Add(KernelSpec spec) {
  auto call = std::make_shared<KernelCall>(KernelCall{.spec = std::move(spec)});
  call->site = sites_.InternStack(call->spec.call_stack);
  if (call->spec.devices.size() > 1) {
    call->mesh = std::make_shared<const Mesh>(Mesh{call->spec.mesh_axes, call->spec.devices});
  }
  Compile(*call);
  const std::lock_guard lock(mutex_);
  call->number = calls_added_++;
  entries_[call->number].call = call;
  return call->number;
}

void CallTable::Remove(int64_t number) {
  const std::lock_guard lock(mutex_);
  entries_.erase(number);
}

std::shared_ptr<const KernelCall> CallTable::Find(int64_t number) const {
  const std::lock_guard lock(mutex_);
  const auto found = entries_.find(number);
  return found != entries_.end() ? found->second.call : nullptr;
}

int64_t CallTable::CountLaunch(int64_t number, int device) {
  const std::lock_guard lock(mutex_);
  const auto found = entries_.find(number);
  if (found == entries_.end()) return 0;
  Entry& entry = found->second;
  if (std::exchange(entry.program, programs_begun_) != programs_begun_ && !entry.launches.empty()) {
    entry.earlier_launches += std::ranges::max(std::views::values(entry.launches));
    entry.launches.clear();
  }
  return entry.earlier_launches + entry.launches[device]++;
}

void CallTable::BeginProgram() {
  const std::lock_guard lock(mutex_);
  ++programs_begun_;
}

}  // namespace pallas_sim
