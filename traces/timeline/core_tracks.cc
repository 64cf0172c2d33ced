#include "traces/timeline/core_tracks.h"

#include <algorithm>

#include "host/printable.h"
#include "host/text.h"
#include "memory/region.h"

namespace pallas_sim::traces {
namespace {

// Copies overlap, so each is drawn on a track that is free, called a lane. If this many lanes are
// busy, a copy is drawn from the time at which one becomes free.
constexpr size_t kMostLanes = 16;

void AddSlice(Figure::Key key, const Access& access, std::vector<Figure>& figures) {
  const Reach reach = Reach::Of(access);
  if (reach.bits == 0) return;
  const Region region = Region::Of(access.buffer->shape, access.buffer->type, reach);
  figures.push_back({key, region.is_exact ? 1 : 0});
  for (size_t d = 0; d < region.begin.size(); ++d) {
    figures.push_back({key, region.begin[d]});
    figures.push_back({key, region.end[d]});
  }
}

}  // namespace

CoreTracks::CoreTracks(Timeline& timeline, const CoreId& core, Pen* program)
    : timeline_(timeline),
      core_(core),
      program_(program != nullptr ? *program : AddTrack(TrackKind::kProgram, "")),
      matrix_(AddTrack(TrackKind::kMatrix, "MXU")),
      vector_(AddTrack(TrackKind::kVector, "vector units")) {}

Pen& CoreTracks::AddTrack(TrackKind kind, std::string name) {
  return timeline_.AddTrack(
      {.kind = kind, .device = core_.device, .core = core_, .name = std::move(name)});
}

void CoreTracks::EndRun() {
  if (run_.cycles == 0) return;
  const Run run = std::exchange(run_, {});
  const auto [entry, is_new] = of_work_.try_emplace(run.leader);
  WorkCaptions& captions = entry->second;
  if (is_new) captions.program = timeline_.captions().OfWork(*run.leader, Category::kCompute);
  program_.Slice({captions.program, run.begin, run.begin + run.cycles});

  // The model knows for how long a unit works during a block, but not when.
  const auto draw_unit = [&](Pen& unit, double busy) {
    const Cycles cycles = std::min(run.cycles, static_cast<Cycles>(busy));
    if (cycles == 0) return;
    if (captions.unit == nullptr)
      captions.unit = timeline_.captions().OfWork(*run.leader, Category::kUnit);
    unit.Slice({captions.unit, run.begin, run.begin + cycles});
  };
  draw_unit(matrix_, run.matrix);
  draw_unit(vector_, run.vector);
}

Pen& CoreTracks::LaneAt(Cycles time) {
  for (Pen* lane : lanes_) {
    if (lane->cursor() <= time) return *lane;
  }
  if (lanes_.size() == kMostLanes) return **std::ranges::min_element(lanes_, {}, &Pen::cursor);
  const bool streams = core_.kind == CoreKind::kVectorSubcore;
  return *lanes_.emplace_back(&AddTrack(TrackKind::kCopies, streams ? "streams" : "DMAs"));
}

const Caption* CoreTracks::CaptionOf(const Transfer& transfer, Category category) {
  const Caption*& caption =
      of_transfer_[{transfer.site, transfer.read.buffer, transfer.write.buffer, category}];
  if (caption == nullptr) caption = timeline_.captions().OfTransfer(transfer, category);
  return caption;
}

CoreTracks::Flows CoreTracks::AddCopy(const Transfer& transfer, const Caption& caption) {
  const TransferTimes& times = transfer.times;
  const TimeWindow& window = timeline_.window();
  Pen& lane = LaneAt(transfer.started_at);
  const Cycles begin = std::max(transfer.started_at, lane.cursor());
  const Cycles end = std::max({begin, times.read_at, times.written_at});
  const Cycles shown_from = std::max(begin, window.from);

  std::vector<Figure>& figures = figures_of_copy_;
  figures = {{Figure::kBytes, transfer.bytes},
             {Figure::kLatency, std::max<Cycles>(0, times.flows_at - shown_from)}};
  if (begin > transfer.started_at)
    figures.push_back({Figure::kQueued, begin - transfer.started_at});
  if (const Cycles travel = std::min(end, window.to) - times.read_at; travel > 0) {
    figures.push_back({Figure::kTravel, travel});
  }
  if (transfer.receiver.device != core_.device) {
    figures.push_back({Figure::kToDevice, transfer.receiver.device});
  }
  const auto start_flow = [&](const Semaphore* semaphore, Cycles arrives_at) -> int64_t {
    if (semaphore == nullptr || !timeline_.Keeps(semaphore->owner.device)) return 0;
    if (arrives_at <= shown_from || !window.Holds(arrives_at)) return 0;
    return figures.emplace_back(Figure{Figure::kFlowOut, timeline_.NewFlow(core_.device)}).value;
  };
  const Flows flows = {start_flow(transfer.on_read, times.read_at),
                       start_flow(transfer.on_written, times.written_at)};
  AddSlice(Figure::kSourceSlice, transfer.read, figures);
  AddSlice(Figure::kTargetSlice, transfer.write, figures);
  lane.Slice({&caption, begin, end, figures});
  return flows;
}

void CoreTracks::OpenScope(Cycles now, std::string_view name, const Site* site) {
  const Caption*& caption = of_scope_[ToAbsl(name)][site];
  if (caption == nullptr) caption = timeline_.captions().Named(Category::kScope, name, site);
  program().Open({caption, now});
}

void CoreTracks::OpenGridStep(const Core& core) {
  if (of_grid_step_ == nullptr) {
    of_grid_step_ = timeline_.captions().Named(Category::kGridStep, "step", core.launch->site);
  }
  Figures indices;
  for (const int32_t index : core.grid_step) indices.push_back({Figure::kGridIndex, index});
  program().Open({.caption = of_grid_step_, .begin = core.now, .figures = indices});
}

void CoreTracks::AddValue(Cycles now, std::string_view label, double value) {
  Pen*& pen = values_[ToAbsl(label)];
  if (pen == nullptr) pen = &AddTrack(TrackKind::kValue, Printable(label));
  pen->Sample(now, value);
}

void CoreTracks::EndLaunch(Cycles end) {
  program().CloseAll(end);
  of_work_.clear();
  of_transfer_.clear();
  of_grid_step_ = nullptr;
}

}  // namespace pallas_sim::traces
