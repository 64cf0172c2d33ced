#include "traces/timeline/tracer.h"

#include <fnmatch.h>

#include <array>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "traces/timeline/core_tracks.h"
#include "traces/timeline/counters.h"
#include "traces/timeline/semaphore_tracks.h"

namespace pallas_sim::traces {
namespace {

struct TimelineNote : Note {
  // Null unless the core is in a launch that the timeline shows.
  CoreTracks* tracks = nullptr;
};

CoreTracks* TracksOf(const Core& core, ObserverSlot slot) {
  const auto* note = core.notes.Find<TimelineNote>(slot);
  return note == nullptr ? nullptr : note->tracks;
}

Pen& AddBandwidthTrack(Timeline& timeline, int device, const char* name) {
  return timeline.AddTrack(
      {.kind = TrackKind::kBandwidth, .device = device, .name = name, .unit = "GB/s"});
}

}  // namespace

struct Tracer::Device {
  struct Deadlock {
    CoreTracks* tracks = nullptr;
    Mark wait;
  };

  Device(Timeline& timeline, const Chip& chip, int device)
      : semaphores(timeline),
        memory(timeline),
        hbm(AddBandwidthTrack(timeline, device, "HBM bandwidth"), chip.clock_hz,
            chip.hbm_bytes_per_second / chip.DevicesPerChip()),
        links(AddBandwidthTrack(timeline, device, "sent over links"), chip.clock_hz,
              chip.link_bytes_per_second * 2 * chip.interconnect.axes),
        findings(timeline.AddTrack(
            {.kind = TrackKind::kFindings, .device = device, .name = "findings"})),
        xla(timeline.AddTrack(
            {.kind = TrackKind::kXla, .device = device, .name = "XLA's ops (rough)"})),
        collectives(timeline.AddTrack(
            {.kind = TrackKind::kXla, .device = device, .name = "XLA's collectives (rough)"})),
        launcher_beside(timeline, {.device = device},
                        &timeline.AddTrack({.device = device, .name = "SparseCore launches"})),
        hbm_beside(AddBandwidthTrack(timeline, device, "HBM bandwidth of SparseCore launches"),
                   chip.clock_hz, chip.hbm_bytes_per_second / chip.DevicesPerChip()) {}

  std::map<CoreId, CoreTracks> cores;
  SemaphoreTracks semaphores;
  MemoryCounters memory;
  BandwidthCounter hbm;
  BandwidthCounter links;
  Pen& findings;
  Pen& xla;
  Pen& collectives;

  // A track never goes back in time, so a launch beside the TensorCore has these in place of its.
  bool is_beside = false;
  CoreTracks launcher_beside;
  BandwidthCounter hbm_beside;

  // The latest mesh that it was in, and its place in the first few.
  std::shared_ptr<const Mesh> mesh;
  std::vector<std::string> places;

  // Null unless the device is in a launch that the timeline shows.
  const Caption* kernel = nullptr;
  std::vector<const Core*> running;
  std::vector<Deadlock> deadlocks;
};

Tracer::Tracer(Timeline& timeline, const Chip& chip, const Topology& topology,
               std::string kernel_glob)
    : timeline_(timeline),
      devices_per_chip_(chip.DevicesPerChip()),
      kernel_glob_(std::move(kernel_glob)),
      devices_(topology.device_count()) {
  for (int device = 0; device < topology.device_count(); ++device) {
    if (!timeline.Keeps(device)) continue;
    devices_[device] = std::make_unique<Device>(timeline, chip, device);
  }
}

Tracer::~Tracer() = default;

bool Tracer::KeepsKernel(const std::string& name) const {
  return kernel_glob_.empty() || fnmatch(kernel_glob_.c_str(), name.c_str(), 0) == 0;
}

Tracer::Device* Tracer::Showing(const Core& core) {
  Device* device = DeviceAt(core.id.device);
  return device != nullptr && device->kernel != nullptr ? device : nullptr;
}

void Tracer::MarkFinding(int device, Cycles time, const std::string& kernel, Caption caption) {
  if (device < 0 || device >= std::ssize(devices_) || DeviceAt(device) == nullptr) return;
  if (!kernel.empty() && !KeepsKernel(kernel)) return;
  DeviceAt(device)->findings.Instant({timeline_.captions().Intern(std::move(caption)), time});
}

void Tracer::AddProgramEvent(const ProgramEvent& event) {
  Device* device = DeviceAt(event.device);
  if (device == nullptr || event.kind == ProgramEvent::Kind::kKernel || !kernel_glob_.empty())
    return;
  const XlaOp& op = event.op;
  const Cycles end = event.begin + op.cycles;
  Caption caption = {
      .category = Category::kWait, .name = op.name, .file = op.file, .line = op.line};
  Figures figures;
  if (event.kind == ProgramEvent::Kind::kXla) {
    const auto bytes = static_cast<int64_t>(std::min(op.hbm_bytes, 0x1p62));
    caption.category = Category::kXla;
    caption.details.emplace_back("bound by", op.bound);
    if (op.count > 1) caption.details.emplace_back("trips drawn as one", absl::StrCat(op.count));
    figures.push_back({Figure::kBytes, bytes});
    if (event.lane == Lane::kTensorCore) device->hbm.Add(event.begin, event.begin, end, bytes);
  }
  Pen& pen = event.lane == Lane::kLinks ? device->collectives : device->xla;
  pen.Slice({timeline_.captions().Intern(std::move(caption)), event.begin, end, figures});
}

void Tracer::SetBeside(int device, bool is_beside) {
  if (Device* shown = DeviceAt(device)) shown->is_beside = is_beside;
}

void Tracer::Finish() {
  for (const std::unique_ptr<Device>& device : devices_) {
    if (device == nullptr) continue;
    device->semaphores.ForgetAll();
    device->hbm.Finish();
    device->hbm_beside.Finish();
    device->links.Finish();
  }
  timeline_.Finish();
}

void Tracer::OnLaunchBegin(const Core& /*launcher*/, const Launch& launch) {
  Device* device = DeviceAt(launch.device);
  if (device == nullptr || !KeepsKernel(launch.name)) return;
  device->kernel = timeline_.captions().Named(Category::kKernel, launch.name, launch.site);
  constexpr size_t kMostPlaces = 3;
  if (launch.mesh == nullptr || std::exchange(device->mesh, launch.mesh) == launch.mesh) return;
  const std::string place = launch.mesh->PlaceOf(launch.device);
  if (!place.empty() && device->places.size() < kMostPlaces &&
      std::ranges::count(device->places, place) == 0) {
    device->places.push_back(place);
  }
}

std::vector<std::string> Tracer::MeshPlaces() const {
  std::vector<std::string> places;
  places.reserve(devices_.size());
  for (const std::unique_ptr<Device>& device : devices_) {
    places.push_back(device == nullptr ? "" : absl::StrJoin(device->places, "; "));
  }
  return places;
}

void Tracer::OnLaunchEnd(const Core& /*launcher*/, const Launch& launch) {
  Device* device = DeviceAt(launch.device);
  if (device == nullptr) return;
  for (Device::Deadlock& deadlock : std::exchange(device->deadlocks, {})) {
    deadlock.wait.end = launch.end;
    deadlock.tracks->program().Slice(deadlock.wait);
  }
  for (const Core* core : std::exchange(device->running, {})) {
    std::exchange(core->notes.Find<TimelineNote>(slot())->tracks, nullptr)->EndLaunch(launch.end);
  }
  device->memory.EndLaunch(launch.end);
  device->semaphores.ForgetEmpty();
  device->kernel = nullptr;
}

void Tracer::OnReset(std::span<const int> devices) {
  for (const int number : devices) {
    if (Device* device = DeviceAt(number)) device->semaphores.ForgetAll();
  }
}

void Tracer::OnCoreBegin(const Core& core) {
  Device* device = Showing(core);
  if (device == nullptr) return;
  if (device->running.empty()) device->memory.BeginLaunch(core.launch->begin);
  CoreTracks& tracks = device->is_beside && core.id.kind == CoreKind::kTensorCore
                           ? device->launcher_beside
                           : device->cores.try_emplace(core.id, timeline_, core.id).first->second;
  core.notes.FindOrAdd<TimelineNote>(slot()).tracks = &tracks;
  device->running.push_back(&core);
  tracks.program().Open({device->kernel, core.now});
}

void Tracer::OnCoreEnd(const Core& core) {
  if (CoreTracks* tracks = TracksOf(core, slot())) tracks->program().CloseAll(core.now);
}

void Tracer::OnAllocate(const Core& launcher, const Buffer& buffer) {
  if (Device* device = Showing(launcher)) device->memory.Reserve(buffer);
}

void Tracer::OnEnterScope(const Core& core, const Buffer& buffer) {
  if (Device* device = Showing(core)) device->memory.EnterScope(core.now, buffer);
}

void Tracer::OnLeaveScope(const Core& core, const Buffer& buffer) {
  if (Device* device = Showing(core)) device->memory.LeaveScope(core.now, buffer);
}

void Tracer::OnFreeSemaphore(const Core& launcher, const Semaphore& semaphore) {
  if (Device* device = DeviceAt(launcher.id.device)) device->semaphores.Forget(semaphore);
}

void Tracer::OnWork(const Core& core, const Work& work) {
  if (CoreTracks* tracks = TracksOf(core, slot())) tracks->AddWork(core.now, work);
}

void Tracer::OnGridStepBegin(const Core& core) {
  if (CoreTracks* tracks = TracksOf(core, slot())) tracks->OpenGridStep(core);
}

void Tracer::OnNamedScopeBegin(const Core& core, std::string_view name, const Site* site) {
  if (CoreTracks* tracks = TracksOf(core, slot())) tracks->OpenScope(core.now, name, site);
}

void Tracer::OnGridStepEnd(const Core& core) {
  if (CoreTracks* tracks = TracksOf(core, slot())) tracks->program().Close(core.now);
}

void Tracer::OnNamedScopeEnd(const Core& core) {
  if (CoreTracks* tracks = TracksOf(core, slot())) tracks->program().Close(core.now);
}

void Tracer::OnTraceValue(const Core& core, std::string_view label, double value) {
  if (CoreTracks* tracks = TracksOf(core, slot())) tracks->AddValue(core.now, label, value);
}

void Tracer::OnSignal(const Core& core, const Signal& signal) {
  const Semaphore& semaphore = *signal.semaphore;
  const Arrival& arrival = signal.arrival;
  Device* receiver = DeviceAt(semaphore.owner.device);
  SemaphoreTracks::Delivery delivery = {arrival.id, arrival.arrives_at, arrival.amount};
  CoreTracks* tracks = TracksOf(core, slot());
  // The kernel's author does not start and join the cores, so no arrows show that.
  if (tracks != nullptr && semaphore.kind != SemaphoreKind::kLaunch) {
    const TimeWindow& window = timeline_.window();
    Figures figures;
    if (semaphore.owner.device != core.id.device) {
      figures.push_back({Figure::kToDevice, semaphore.owner.device});
    }
    if (receiver != nullptr && window.Holds(core.now) && window.Holds(arrival.arrives_at)) {
      delivery.flow = timeline_.NewFlow(core.id.device);
      figures.push_back({Figure::kFlowOut, delivery.flow});
    }
    delivery.sender = receiver != nullptr ? receiver->semaphores.CaptionOf(signal)
                                          : timeline_.captions().OfSignal(signal);
    tracks->program().Instant({.caption = delivery.sender, .begin = core.now, .figures = figures});
  }
  if (receiver != nullptr) receiver->semaphores.Expect(semaphore, core.now, delivery);
}

void Tracer::OnTransfer(const Core& core, const Transfer& transfer) {
  CoreTracks::Flows flows;
  const Caption* sender = nullptr;
  if (CoreTracks* tracks = TracksOf(core, slot())) {
    sender = tracks->CaptionOf(transfer, Category::kCopy);
    flows = tracks->AddCopy(transfer, *sender);
    CountBandwidth(*DeviceAt(core.id.device), transfer);
    if (!transfer.times.links.empty()) DrawLinks(*tracks, transfer);
  }
  const auto deliver = [&](const Semaphore* semaphore, Cycles time, int64_t amount, int64_t flow) {
    if (Device* owner = semaphore != nullptr ? DeviceAt(semaphore->owner.device) : nullptr) {
      owner->semaphores.Expect(*semaphore, core.now, {transfer.id, time, amount, sender, flow});
    }
  };
  deliver(transfer.on_read, transfer.times.read_at, transfer.read_amount, flows.read);
  deliver(transfer.on_written, transfer.times.written_at, transfer.written_amount, flows.written);
}

void Tracer::CountBandwidth(Device& issuer, const Transfer& transfer) {
  const TransferTimes& times = transfer.times;
  for (const Buffer* buffer : {transfer.read.buffer, transfer.write.buffer}) {
    if (!buffer->LoadsHbm()) continue;
    if (Device* owner = DeviceAt(buffer->owner.device)) {
      BandwidthCounter& hbm = owner == &issuer && issuer.is_beside ? owner->hbm_beside : owner->hbm;
      hbm.Add(transfer.started_at, times.flows_at, times.read_at, transfer.bytes);
    }
  }
  if (times.links.empty()) return;
  const LinkUse& first = times.links.front();
  issuer.links.Add(transfer.started_at, first.begin, first.end, transfer.bytes);
}

void Tracer::DrawLinks(CoreTracks& issuer, const Transfer& transfer) {
  const Caption* caption = issuer.CaptionOf(transfer, Category::kLink);
  const std::array<Figure, 3> figures = {{{Figure::kBytes, transfer.bytes},
                                          {Figure::kFromDevice, transfer.issuer.device},
                                          {Figure::kToDevice, transfer.receiver.device}}};
  for (const auto& [link, begin, end] : transfer.times.links) {
    // A chip's links are shown with its first device that is kept.
    int device = link.from_chip * devices_per_chip_;
    const int next_chip = device + devices_per_chip_;
    while (device < next_chip && !timeline_.Keeps(device)) ++device;
    if (device == next_chip) continue;
    const Pen* in_order = links_[{link, false}];
    const bool overtakes = in_order != nullptr && begin < in_order->cursor();
    Pen*& pen = links_[{link, overtakes}];
    if (pen == nullptr) {
      const std::string name =
          absl::StrCat("link ", link.forward ? "+" : "-", std::string(1, "xyz"[link.axis]),
                       " to chip ", link.to_chip, overtakes ? ", overtaking" : "");
      pen = &timeline_.AddTrack(
          {.kind = TrackKind::kLink, .device = device, .link = link, .name = name});
    }
    pen->Slice({caption, begin, end, figures});
  }
}

void Tracer::OnWait(const Core& core, const Wait& wait) {
  Device* owner = DeviceAt(wait.semaphore->owner.device);
  if (owner == nullptr) return;
  CoreTracks* tracks = TracksOf(core, slot());
  owner->semaphores.AddWait(wait, core.now, tracks == nullptr ? nullptr : &tracks->program());
}

void Tracer::OnDeadlock(std::span<const Stall> stalls, std::span<const Absence> /*absent*/) {
  for (const Stall& stall : stalls) {
    CoreTracks* tracks = TracksOf(*stall.core, slot());
    if (tracks == nullptr || stall.semaphore->kind == SemaphoreKind::kLaunch) continue;
    DeviceAt(stall.core->id.device)
        ->deadlocks.push_back({tracks, {timeline_.captions().OfDeadlock(stall), stall.core->now}});
  }
}

}  // namespace pallas_sim::traces
