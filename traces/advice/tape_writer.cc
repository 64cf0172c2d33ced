#include "traces/advice/tape_writer.h"

#include <algorithm>
#include <optional>

#include "absl/strings/str_cat.h"
#include "memory/region.h"
#include "traces/words.h"

namespace pallas_sim::traces::advice {
namespace {

// A buffer that is used this often before any copy touches it is most likely plain scratch.
constexpr int64_t kMostAccessesBeforeCopy = 20'000;
// Between two actions, each line has its own touch of a buffer, up to this many.
constexpr size_t kMostTouchesInARow = 8;

Extent ExtentOf(const Access& access) {
  const View* view = access.view;
  if (view == nullptr || view->base != nullptr) return {Reach::Of(access).bounds};
  const Buffer& buffer = *access.buffer;
  const int64_t row =
      std::max<int64_t>(1, (buffer.shape.empty() ? 1 : buffer.shape.back()) * BitsOf(buffer.type));
  int64_t length = BitsOf(view->type) / view->parts;
  int64_t width = length;
  const auto add = [&](int64_t size, int64_t stride) {
    length += (size - 1) * stride;
    if (stride < row || stride % row != 0) width += (size - 1) * stride;
  };
  add(view->parts, view->part_stride);
  for (const View::Dim& dim : view->dims) {
    if (dim.size == 0) return {{0, 0}};
    add(dim.size, dim.stride);
  }
  const int64_t column = view->offset % row;
  Extent extent = {{view->offset, view->offset + length}};
  if (column + width <= row) extent.columns = {column, column + width};
  return extent;
}

void Widen(BitRange& range, BitRange more) {
  range = {std::min(range.begin, more.begin), std::max(range.end, more.end)};
}

bool IsWithinLine(const Site* site, const Site& line) {
  for (; site != nullptr; site = site->caller) {
    if (site->line == line.line && site->file == line.file) return true;
  }
  return false;
}

// The cycles of a block that come before and after the line of an access.
std::pair<Cycles, Cycles> CyclesAround(const Site* access, const Work& work) {
  // A loop over a short block gains nothing by knowing, and would spend long on finding out.
  constexpr Cycles kShortestSplit = 64;
  if (access == nullptr || work.cycles < kShortestSplit) return {0, 0};
  std::optional<Cycles> before;
  Cycles end = work.cycles;
  Cycles clock = 0;
  for (const Work::Line& line : work.lines) {
    clock += line.cycles;
    if (!IsWithinLine(line.site, *access)) continue;
    before = before.value_or(clock - line.cycles);
    end = clock;
  }
  return {before.value_or(0), work.cycles - end};
}

Access Modelled(const Access& access, Buffer& buffer, View& view) {
  if (access.view == nullptr) return {&buffer, access.kind};
  view = *access.view;
  view.buffer = &buffer;
  view.base = nullptr;
  return {&buffer, access.kind, nullptr, &view};
}

}  // namespace

struct TapeWriter::BufferNote : Note {
  std::shared_ptr<const char> seal;
  int index = 0;
  int64_t accesses = 0;
  bool is_copied = false;
  // Where the track that touched it last keeps its touches.
  const Track* track = nullptr;
  std::vector<Touch>* touches = nullptr;
};

struct TapeWriter::SemaphoreNote : Note {
  std::shared_ptr<const char> seal;
  size_t ledger = 0;
};

void TapeWriter::Refuse(std::string reason) {
  if (refusal_.empty()) refusal_ = std::move(reason);
}

void TapeWriter::CountEvent() {
  if (++events_ <= effort_.events && tape_.actions <= effort_.actions) return;
  Refuse(effort_ == kFullEffort ? absl::StrCat("it has over ", WithCommas(effort_.actions),
                                               " copies, signals and waits")
                                : "it is too long for a plain run to replay; --advise tries it");
}

TapeWriter::TrackState& TapeWriter::StateOf(const Core& core) {
  if (core.index >= std::ssize(states_)) states_.resize(core.index + 1);
  TrackState& state = states_[core.index];
  if (state.track == nullptr) {
    state.index = static_cast<int>(tape_.tracks.size());
    state.track = &tape_.tracks.emplace_back(Track{.core = core.id, .begin = core.launch->begin});
  }
  return state;
}

TapeWriter::BufferNote& TapeWriter::NoteOf(const Buffer& buffer) {
  auto& note = buffer.notes.FindOrAdd<BufferNote>(slot_);
  if (note.seal == seal_) return note;
  note.seal = seal_;
  note.accesses = 0;
  note.is_copied = false;
  note.index = static_cast<int>(tape_.buffers.size());
  note.track = nullptr;
  Buffer& model = tape_.buffers.emplace_back().model;
  model.space = buffer.space;
  model.is_kept_on_chip = buffer.is_kept_on_chip;
  model.owner = buffer.owner;
  model.index = buffer.index;
  model.type = buffer.type;
  model.shape = buffer.shape;
  model.tile = buffer.tile;
  model.read_only = buffer.read_only;
  model.private_to_owner = buffer.private_to_owner;
  return note;
}

TapeWriter::Ledger& TapeWriter::LedgerOf(const Semaphore& semaphore, int64_t change) {
  auto& note = semaphore.notes.FindOrAdd<SemaphoreNote>(slot_);
  if (note.seal != seal_) {
    note.seal = seal_;
    note.ledger = ledgers_.size();
    ledgers_.push_back({.opening = semaphore.issued - semaphore.consumed - change});
  }
  return ledgers_[note.ledger];
}

void TapeWriter::CloseTouches(TrackState& state, const Work* work) {
  const Moment now = state.track->Now();
  for (const auto& [touches, index] : state.open_touches) {
    Touch& touch = (*touches)[index];
    touch.last = now;
    if (work == nullptr || state.repeats_a_line) continue;
    const auto [before, after] = CyclesAround(touch.site, *work);
    if (touch.first.clock == now.clock - work->cycles) touch.first.clock += before;
    touch.last.clock -= after;
  }
  state.open_touches.clear();
  state.repeats_a_line = false;
}

ActionId TapeWriter::AddAction(TrackState& state, Action action) {
  CloseTouches(state);
  action.clock = state.track->busy;
  state.track->actions.push_back(action);
  ++tape_.actions;
  CountEvent();
  return {state.index, static_cast<int>(state.track->actions.size()) - 1};
}

void TapeWriter::OnWork(const Core& core, const Work& work) {
  TrackState& state = StateOf(core);
  Track& track = *state.track;
  const int64_t order = track.Now().order;
  if (track.busy == 0 && order == 0) track.entry = work.cycles;
  if (track.steps.size() == 1 && track.steps[0].begin == track.Now() && !Computes(work)) {
    track.step_overhead = work.cycles;
  }
  track.busy += work.cycles;
  CloseTouches(state, &work);
  const auto [block, is_new] = state.blocks.try_emplace(&work);
  auto& [number, stretch] = block->second;
  if (is_new) {
    number = static_cast<int>(tape_.works.size());
    tape_.works.push_back(work);
  }
  if (is_new || track.stretches[stretch].order != order) {
    stretch = track.stretches.size();
    track.stretches.push_back({order, number});
  }
  ++track.stretches[stretch].count;
  CountEvent();
}

void TapeWriter::OnAccess(const Core& core, const Access& access) {
  BufferNote& note = NoteOf(*access.buffer);
  if (++note.accesses > kMostAccessesBeforeCopy && !note.is_copied) {
    tape_.buffers[note.index].is_opaque = true;
    return access.buffer->watchers.Set(slot_, false);
  }
  TrackState& state = StateOf(core);
  if (std::exchange(note.track, state.track) != state.track) {
    note.touches = &state.track->touches[note.index];
  }
  std::vector<Touch>& touches = *note.touches;
  const Moment now = state.track->Now();
  const bool writes = access.kind != AccessKind::kRead;
  const Extent extent = ExtentOf(access);
  size_t index = touches.size();
  size_t alike = index;
  size_t i = index;
  for (; i > 0 && touches[i - 1].first.order == now.order; --i) {
    if (touches[i - 1].writes != writes) continue;
    alike = std::min(alike, i - 1);
    if (touches[i - 1].site == access.site) index = i - 1;
  }
  if (index == touches.size() && touches.size() - i >= kMostTouchesInARow) index = alike;
  if (index == touches.size()) touches.push_back({now, now, extent, access.site, writes});
  Touch& touch = touches[index];
  Widen(touch.extent.bits, extent.bits);
  Widen(touch.extent.columns, extent.columns);
  const bool was_open = std::exchange(touch.last, Moment::End()) == Moment::End();
  state.repeats_a_line = state.repeats_a_line || was_open || touch.site != access.site;
  if (!was_open) state.open_touches.emplace_back(&touches, index);
  CountEvent();
}

void TapeWriter::OnScopeEdge(const Core& core, const Buffer& buffer) {
  Track& track = *StateOf(core).track;
  track.scope_edges[NoteOf(buffer).index].push_back(track.Now());
  CountEvent();
}

void TapeWriter::OnGridStepBegin(const Core& core) {
  TrackState& state = StateOf(core);
  Track& track = *state.track;
  const std::vector<int32_t>& step = core.grid_step;
  if (track.steps.empty()) state.first_step = step;
  const auto axis = std::ranges::mismatch(step, state.first_step).in1 - step.begin();
  if (track.steps.size() == 1) track.inner_axis = static_cast<int>(axis);
  if (track.steps.empty() || axis == track.inner_axis) ++track.inner_steps;
  track.steps.push_back({track.Now(), Moment::End()});
  CountEvent();
}

void TapeWriter::OnGridStepEnd(const Core& core) {
  Track& track = *StateOf(core).track;
  track.steps.back().end = track.Now();
}

void TapeWriter::OnSignal(const Core& core, const Signal& signal) {
  const Arrival& arrival = signal.arrival;
  if (arrival.amount < 0) return Refuse("it sends a negative signal");
  const int number = static_cast<int>(tape_.sends.size());
  const ActionId start = AddAction(
      StateOf(core), {.site = arrival.site, .send = number, .semaphore = signal.semaphore->kind});
  tape_.sends.push_back({.start = start, .latency = arrival.arrives_at - arrival.issued_at});
  LedgerOf(*signal.semaphore, arrival.amount)
      .credits.push_back({arrival.arrives_at, arrival.amount, {number}});
}

Send::Side TapeWriter::SideOf(const Access& access) {
  BufferNote& note = NoteOf(*access.buffer);
  note.is_copied = true;
  // Nothing can conflict with the rows that a gather reads from an input, and they are many.
  const bool matters = access.view != nullptr || !access.buffer->read_only;
  return {note.index, matters ? ExtentOf(access) : Extent()};
}

int TapeWriter::StreamOf(const Transfer& transfer) {
  const Buffer& buffer = *TellingBuffer(transfer);
  Direction direction = &buffer == transfer.write.buffer ? Direction::kIn : Direction::kOut;
  if (transfer.kind == TransferKind::kRemote) direction = Direction::kRemote;
  Author author = transfer.kind == TransferKind::kPipeline ? Author::kBlockSpec : Author::kKernel;
  // See RecognizePipelineCopy, which names the buffers of an `emit_pipeline`.
  if (buffer.name.starts_with("blocks(")) author = Author::kEmitPipeline;
  const auto [entry, is_new] = streams_.try_emplace(
      {buffer.index, transfer.issuer.kind, direction, author}, tape_.streams.size());
  if (is_new) {
    tape_.streams.push_back(
        {buffer.name, direction, author, transfer.issuer.kind, buffer.space, buffer.index});
  }
  tape_.streams[entry->second].is_double |= buffer.copy > 0;
  return entry->second;
}

int TapeWriter::ShapeOf(const Transfer& transfer, const Send& send) {
  const int source = send.sides[kSource].buffer;
  const int target = send.sides[kTarget].buffer;
  const auto [entry, is_new] =
      shapes_.try_emplace({transfer.site, send.start.track, transfer.receiver.device, source,
                           target, transfer.bytes, transfer.run_bytes, transfer.rows},
                          tape_.shapes.size());
  if (!is_new) return entry->second;
  CopyShape& shape = tape_.shapes.emplace_back(CopyShape{transfer});
  shape.transfer.read = Modelled(transfer.read, tape_.buffers[source].model, shape.source);
  shape.transfer.write = Modelled(transfer.write, tape_.buffers[target].model, shape.target);
  shape.transfer.offsets.reset();
  shape.transfer.on_read = shape.transfer.on_written = nullptr;
  shape.transfer.times = {};
  return entry->second;
}

void TapeWriter::OnTransfer(const Core& core, const Transfer& transfer) {
  const int number = static_cast<int>(tape_.sends.size());
  Send send = {.start = AddAction(
                   StateOf(core),
                   {.site = transfer.site, .send = number, .semaphore = transfer.on_written->kind}),
               .stream = StreamOf(transfer),
               .sides = {SideOf(transfer.read), SideOf(transfer.write)}};
  if (transfer.offsets.has_value()) send.rows = SideOf(*transfer.offsets);
  send.shape = ShapeOf(transfer, send);
  tape_.sends.push_back(send);
  if (transfer.on_read != nullptr) {
    const int64_t also = transfer.on_read == transfer.on_written ? transfer.written_amount : 0;
    LedgerOf(*transfer.on_read, transfer.read_amount + also)
        .credits.push_back({transfer.times.read_at, transfer.read_amount, {number, kSource}});
  }
  LedgerOf(*transfer.on_written, transfer.written_amount)
      .credits.push_back({transfer.times.written_at, transfer.written_amount, {number, kTarget}});
}

void TapeWriter::OnWait(const Core& core, const Wait& wait) {
  const ActionId action =
      AddAction(StateOf(core), {.site = wait.site, .semaphore = wait.semaphore->kind});
  LedgerOf(*wait.semaphore, -wait.amount).waits.emplace_back(action, wait.amount);
}

// Each wait needs the sends whose units it took. What came from another launch is there at once.
void TapeWriter::Settle(Ledger& ledger) {
  std::ranges::stable_sort(ledger.credits, {}, &Ledger::Credit::at);
  auto credit = ledger.credits.begin();
  for (auto [id, amount] : ledger.waits) {
    Action& wait = tape_.tracks[id.track].actions[id.action];
    wait.first_need = static_cast<int>(tape_.needs.size());
    const int64_t held = std::clamp<int64_t>(ledger.opening, 0, std::max<int64_t>(amount, 0));
    ledger.opening -= held;
    for (amount -= held; amount > 0 && credit != ledger.credits.end(); ++wait.needs) {
      tape_.needs.push_back(credit->from);
      tape_.sends[credit->from.send].sides[credit->from.end].wait = id;
      const int64_t taken = std::min(amount, credit->amount);
      amount -= taken;
      credit->amount -= taken;
      if (credit->amount == 0) ++credit;
    }
  }
}

const Tape& TapeWriter::Finish() {
  for (TrackState& state : states_) {
    if (state.track != nullptr) CloseTouches(state);
  }
  for (Ledger& ledger : ledgers_) Settle(ledger);
  return tape_;
}

}  // namespace pallas_sim::traces::advice
