#include "programs/launch/rerun.h"

#include <algorithm>

#include "absl/cleanup/cleanup.h"
#include "memory/backup.h"
#include "programs/launch/launch_group.h"
#include "programs/launch/second_look.h"
#include "programs/simd/lanes.h"

namespace pallas_sim {
namespace {

// Keeps the first branch, address or count that marked data decides.
class DecisionWatch : public Observer {
 public:
  void OnUndefinedUse(const Core& /*core*/, const UndefinedUse& use) override {
    if (use.output != nullptr || !decision.empty()) return;
    decision = use.decision;
    site = use.site;
  }

  std::string_view decision;
  const Site* site = nullptr;
};

bool Shows(HazardKind kind, ElementType type, const std::byte* data, int64_t element) {
  if (!kHazardsOfSpecialValues.Has(kind)) return true;
  if (!IsFloat(type) || BitsOf(type) < 8) return false;
  const uint32_t bits = simd::BitsAt(data, ValueBytesOf(type), element);
  return StillShows(kind, simd::Widen(type, simd::Reading::kFloat, bits));
}

}  // namespace

bool MayRunAgain(const Program& program, const EngineOptions& options) {
  return MayNeedSecondLook(program, options) || options.witness ||
         (options.orders != 0 && program.MayLeaveOrderOpen());
}

std::optional<LaunchRequest> RerunArrays::RequestLike(DeviceLaunch& launch) {
  LaunchRequest request{launch.shared_call(), launch.device(), launch.info().repeat};
  for (const HostArray& operand : launch.memory().operands()) {
    request.operands.push_back({operand.data, operand.type, operand.shape});
  }
  for (const HostArray& result : launch.memory().results()) {
    request.results.push_back({NewArray(result.bytes()), result.type, result.shape});
  }
  for (const Allocation* output : launch.memory().Outputs()) {
    if (output == nullptr) continue;
    const AllocationSpec& spec = launch.program().allocations[output->index];
    if (spec.operand < 0) continue;
    void*& input = request.operands[spec.operand].data;
    if (input != launch.memory().results()[spec.result].data || output->bytes() == 0) continue;
    if (output->backup == nullptr) return std::nullopt;
    input = NewArray(output->bytes());
    output->backup->CopyOriginalTo(static_cast<std::byte*>(input));
  }
  return request;
}

std::vector<std::byte> ShadowOfOutput(DeviceLaunch& launch, Buffer& output) {
  const View all = View::Of(output);
  const ReadLease lease =
      launch.executions().front().memory().ReadUnannounced(Footprint(all), launch.site());
  if (lease.origin() == kDefined) return {};
  std::vector<std::byte> shadow(output.bytes());
  lease.CopyShadowTo(shadow.data());
  return shadow;
}

Rerun::Rerun(const Machine& machine, std::span<DeviceLaunch* const> launches) : machine_(machine) {
  for (DeviceLaunch* launch : launches) {
    auto call = std::make_shared<KernelCall>(launch->call());
    call->program = launch->program().Probed(call->spec);
    Repeated& repeated =
        launches_.emplace_back(Repeated{launch, arrays_.RequestLike(*launch).value()});
    repeated.request.call = std::move(call);
    for (Allocation* output : launch->memory().Outputs()) {
      repeated.undefined.push_back(output != nullptr ? ShadowOfOutput(*launch, *output)
                                                     : std::vector<std::byte>());
    }
  }
}

bool Rerun::FindInOutputs(const Repeated& repeated, DeviceLaunch& again, Hazard& hazard) {
  const std::vector<Allocation*> outputs = again.memory().Outputs();
  for (size_t result = 0; result < outputs.size(); ++result) {
    if (outputs[result] == nullptr) continue;
    Buffer& output = *outputs[result];
    const std::vector<std::byte> marks = ShadowOfOutput(again, output);
    const std::vector<std::byte>& undefined = repeated.undefined[result];
    const auto* data = static_cast<const std::byte*>(repeated.request.results[result].data);
    for (int64_t at = 0; at < std::ssize(marks); ++at) {
      if (marks[at] == std::byte{0} || (!undefined.empty() && undefined[at] != std::byte{0}))
        continue;
      const int64_t element = at * 8 / BitsOf(output.type);
      if (!Shows(hazard.kind, output.type, data, element)) continue;
      hazard.output = output.name;
      hazard.output_element = IndexOfElement(output.shape, element);
      hazard.output_device = again.device();
      return true;
    }
  }
  return false;
}

std::optional<Hazard> Rerun::Answer(Inquiry& inquiry) {
  DecisionWatch watch;
  Events events;
  events.Subscribe(watch);
  EngineOptions options = machine_.options();
  options.track_undefined = false;
  Machine machine(machine_.chip(), machine_.topology(), events, options, [](std::string_view) {});
  machine.inquiry = &inquiry;
  LaunchGroup group(machine);
  const absl::Cleanup halt = [&] { group.Halt(); };
  for (const Repeated& repeated : launches_) group.Add(repeated.request);
  group.Run();

  Hazard hazard = inquiry.last;
  if (hazard.site == nullptr) return std::nullopt;
  const auto maker = std::ranges::find(launches_, hazard.core.device,
                                       [](const Repeated& one) { return one.request.device; });
  hazard.kernel = maker->original->spec().name;
  hazard.time += maker->original->executions().front().core().launch->begin;
  // A launch that waits for what an earlier one started does not finish here.
  if (!group.faulted() && group.AllFinished()) {
    const std::vector<DeviceLaunch*> again = group.Launches();
    for (size_t i = 0; i < again.size(); ++i) {
      if (FindInOutputs(launches_[i], *again[i], hazard)) return hazard;
    }
  }
  if (watch.decision.empty() || kHazardsOfSpecialValues.Has(hazard.kind)) return std::nullopt;
  hazard.decision = watch.decision;
  hazard.decided_at = watch.site;
  return hazard;
}

}  // namespace pallas_sim
