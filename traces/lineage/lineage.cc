#include "traces/lineage/lineage.h"

#include <algorithm>
#include <bit>
#include <ranges>
#include <utility>

#include "dma/output_block.h"
#include "dma/transfer.h"
#include "sim/flow.h"

namespace pallas_sim::traces {
namespace {

using Node = History::Node;
using Act = History::Act;

constexpr size_t kMostBytesKept = size_t{1} << 31;

struct BufferNote : Note {
  std::shared_ptr<Lineage::Contents> contents;
};

std::vector<BitRange> RunsOf(const Access& access) {
  std::vector<BitRange> runs(access.runs.begin(), access.runs.end());
  if (access.view != nullptr) ForEachRun(*access.view, [&](BitRange run) { runs.push_back(run); });
  return runs;
}

// The nodes of the elements that have a bit of the run.
std::span<Node> NodesIn(std::vector<Node>& nodes, const Buffer& buffer, BitRange run) {
  const int bits = BitsOf(buffer.type);
  return std::span(nodes).first(CeilDiv(run.end, bits)).subspan(run.begin / bits);
}

// Visits the stretches that are contiguous at both ends of a copy.
template <typename Visit>
void ForEachStretch(std::vector<BitRange> sources, std::vector<BitRange> targets, Visit visit) {
  auto source = sources.begin();
  for (auto target = targets.begin(); source != sources.end() && target != targets.end();) {
    const int64_t bits = std::min(source->end - source->begin, target->end - target->begin);
    visit(BitRange{source->begin, source->begin + bits},
          BitRange{target->begin, target->begin + bits});
    source->begin += bits;
    target->begin += bits;
    if (source->begin == source->end) ++source;
    if (target->begin == target->end) ++target;
  }
}

size_t BytesOf(const Lineage::KnownLaunch& launch) {
  size_t bytes = 0;
  for (const Lineage::Result& result : launch.results) {
    // Nodes take four bytes for an element, which seldom has under two.
    bytes += 3 * result.values.size();
  }
  return bytes;
}

}  // namespace

struct Lineage::CoreState : Note {
  // A loop that the core is in, or the step of an `emit_pipeline`, which follows that one's loop.
  struct Level {
    static constexpr int kPipeline = -1;

    int cell = kPipeline;
    History::Indices indices;
  };

  // Leaves a loop, if the core is in it, and all inside it.
  void Leave(int cell) {
    levels.erase(std::ranges::find(levels, cell, &Level::cell), levels.end());
    position = 0;
  }

  Node& Cell(int cell) {
    if (cell >= std::ssize(cells)) cells.resize(cell + 1);
    return cells[cell];
  }

  std::vector<Node> cells;
  std::vector<Level> levels;
  // How many indices of a pipeline's step are still to come.
  int indices_to_come = 0;
  // It is 0 once `levels` have changed.
  int32_t position = 0;
  // The node of its latest load or store, until the Flow that follows.
  Node accessed = 0;
  // What its latest transfer has read.
  const Buffer* sent_from = nullptr;
  std::vector<BitRange> sent;
};

Lineage::CoreState& Lineage::StateOf(const Core& core) const {
  return core.notes.FindOrAdd<CoreState>(slot());
}

const std::shared_ptr<Lineage::Contents>& Lineage::ContentsOf(const Buffer& buffer) {
  std::shared_ptr<Contents>& contents = buffer.notes.FindOrAdd<BufferNote>(slot()).contents;
  if (contents == nullptr) {
    contents = std::make_shared<Contents>(Contents{static_cast<int32_t>(history_.arrays.size())});
    history_.arrays.push_back({buffer.name, buffer.shape, buffer.type, buffer.owner.device});
  }
  return contents;
}

std::vector<Node>& Lineage::NodesToWrite(const Buffer& buffer) {
  std::vector<Node>& nodes = ContentsOf(buffer)->nodes;
  nodes.resize(ElementCount(buffer.shape));
  return nodes;
}

int32_t Lineage::PositionOf(const Core& core) {
  CoreState& state = StateOf(core);
  const bool is_known =
      state.position != 0 &&
      std::ranges::equal(history_.positions[state.position].grid_step, core.grid_step);
  if (is_known || history_.is_full()) return state.position;
  History::Position position{core.id, {core.grid_step.begin(), core.grid_step.end()}};
  for (const CoreState::Level& level : state.levels) {
    if (level.cell != CoreState::Level::kPipeline) {
      position.loops.push_back(level.indices[0]);
      continue;
    }
    position.pipeline_step = level.indices;
    if (!position.loops.empty()) position.loops.pop_back();
  }
  history_.positions.push_back(std::move(position));
  return state.position = static_cast<int32_t>(history_.positions.size() - 1);
}

void Lineage::OnLaunchBegin(const Core& /*launcher*/, const Launch& launch) {
  const std::lock_guard lock(mutex_);
  launches_.push_back(
      {launch.name, history_.LineOf(launch.site), launch.device, launch.call, launch.mesh});
}

// It follows OnLaunchBegin at once.
void Lineage::OnArray(const Core& /*launcher*/, const Buffer& buffer, int operand, int result) {
  const std::lock_guard lock(mutex_);
  const std::shared_ptr<Contents>& contents = ContentsOf(buffer);
  history_.arrays[contents->array].launch = operand >= 0 ? std::ssize(launches_) - 1 : -1;
  history_.arrays[contents->array].operand = operand;
  if (result < 0) return;
  std::vector<Result>& results = launches_.back().results;
  if (result >= std::ssize(results)) results.resize(result + 1);
  results[result].contents = contents;
}

void Lineage::KeepValues(int device, std::span<const std::string_view> values) {
  const std::lock_guard lock(mutex_);
  KnownLaunch& launch =
      *std::ranges::find(std::views::reverse(launches_), device, &KnownLaunch::device);
  launch.results.resize(values.size());
  for (size_t i = 0; i < values.size(); ++i) launch.results[i].values = values[i];
  bytes_kept_ += BytesOf(launch);
  while (bytes_kept_ > kMostBytesKept && &launches_[launches_dropped_] != &launch &&
         launches_dropped_ + 1 < launches_.size()) {
    bytes_kept_ -= BytesOf(launches_[launches_dropped_]);
    launches_[launches_dropped_++].results.clear();
  }
}

void Lineage::OnCoreBegin(const Core& core) {
  CoreState& state = StateOf(core);
  state.cells.clear();
  state.levels.clear();
  state.sent_from = nullptr;
  state.position = 0;
}

void Lineage::OnEnterScope(const Core& /*core*/, const Buffer& buffer) {
  ContentsOf(buffer)->nodes.clear();
}

void Lineage::Collect(const Access& access) {
  std::vector<Node>& nodes = ContentsOf(*access.buffer)->nodes;
  if (nodes.empty()) return found_.push_back(0);
  for (const BitRange run : RunsOf(access)) {
    for (const Node node : NodesIn(nodes, *access.buffer, run)) {
      if (found_.empty() || found_.back() != node) found_.push_back(node);
    }
  }
}

// A pipeline copies an input without blocks whole, and a load then tells more than that copy does.
int32_t Lineage::InputCopiedWhole(Node node) const {
  const Act& act = history_.acts[history_.ActOf(node)];
  const bool is_whole = act.kind == Act::Kind::kPipelineCopy && history_.ParentsOf(node)[0] == 0 &&
                        history_.arrays[act.source].shape == history_.arrays[act.target].shape;
  return is_whole && history_.arrays[act.source].operand >= 0 ? act.source : 0;
}

Node Lineage::Read(const Core& core, const Access& access) {
  Collect(access);
  int32_t array = ContentsOf(*access.buffer)->array;
  if (const int32_t input = found_.size() == 1 ? InputCopiedWhole(found_[0]) : 0; input != 0) {
    array = input;
    found_ = {0};
  }
  if (history_.arrays[array].operand >= 0 && std::ranges::count(found_, 0) > 0 &&
      Reach::Of(access).bits > 0) {
    const uint32_t act = history_.AddAct({.kind = Act::Kind::kRead,
                                          .line = history_.LineOf(access.site),
                                          .position = PositionOf(core),
                                          .source = array,
                                          .in_source = Reach::Of(access)});
    found_.push_back(history_.AddNode(act, {}));
  }
  return history_.Join(found_);
}

Node Lineage::Store(const Core& core, const Access& access) {
  const Node before = access.kind == AccessKind::kAdd ? Read(core, access) : 0;
  const uint32_t act = history_.AddAct({.kind = Act::Kind::kStore,
                                        .line = history_.LineOf(access.site),
                                        .position = PositionOf(core),
                                        .target = ContentsOf(*access.buffer)->array,
                                        .in_target = Reach::Of(access)});
  const Node node = history_.AddNode(act, std::span(&before, before != 0 ? 1 : 0));
  std::vector<Node>& nodes = NodesToWrite(*access.buffer);
  for (const BitRange run : RunsOf(access)) {
    std::ranges::fill(NodesIn(nodes, *access.buffer, run), node);
  }
  return node;
}

void Lineage::OnAccess(const Core& core, const Access& access) {
  found_.clear();
  StateOf(core).accessed =
      access.kind == AccessKind::kRead ? Read(core, access) : Store(core, access);
}

void Lineage::Copy(const Core& core, const Transfer& transfer, Act act) {
  const Buffer& source = *transfer.read.buffer;
  const Buffer& target = *transfer.write.buffer;
  // A gather or a scatter is an act for each row.
  const bool goes_by_row = transfer.read.view == nullptr || transfer.write.view == nullptr;
  uint32_t number = goes_by_row ? 0 : history_.AddAct(act);

  found_.clear();
  const Node rows = transfer.offsets.has_value() ? Read(core, *transfer.offsets) : 0;
  std::vector<Node>& written = NodesToWrite(target);
  const std::vector<Node>& read = ContentsOf(source)->nodes;
  const bool adds = transfer.write.kind == AccessKind::kAdd;
  const int source_shift = std::countr_zero(static_cast<unsigned>(BitsOf(source.type)));
  absl::flat_hash_map<std::pair<Node, Node>, Node> made;
  CoreState& state = StateOf(core);
  state.sent_from = &source;
  state.sent = RunsOf(transfer.read);
  ForEachStretch(state.sent, RunsOf(transfer.write), [&](BitRange from, BitRange to) {
    if (goes_by_row) {
      act.in_source = Reach::Of(from);
      act.in_target = Reach::Of(to);
      number = history_.AddAct(act);
      made.clear();
    }
    std::pair<Node, Node> last;
    Node node = 0;
    int64_t bit = from.begin;
    for (Node& element : NodesIn(written, target, to)) {
      const std::pair<Node, Node> parents(
          read.empty() ? 0 : read[std::min(bit, from.end - 1) >> source_shift], adds ? element : 0);
      if (node == 0 || parents != last) {
        Node& known = made[last = parents];
        if (known == 0)
          known = history_.AddNode(number, std::array{parents.first, parents.second, rows});
        node = known;
      }
      element = node;
      bit += BitsOf(target.type);
    }
  });
}

void Lineage::OnTransfer(const Core& core, const Transfer& transfer) {
  const Buffer& source = *transfer.read.buffer;
  const Buffer& target = *transfer.write.buffer;
  const bool is_pipeline = transfer.kind == TransferKind::kPipeline;
  const bool writes_back = is_pipeline && source.space != MemorySpace::kHbm;
  // A pipeline's buffers know the line of their index map.
  const Site* index_map = is_pipeline ? (writes_back ? source : target).unwritten_by : nullptr;
  const Act act{.kind = is_pipeline ? Act::Kind::kPipelineCopy : Act::Kind::kCopy,
                .line = history_.LineOf(index_map != nullptr ? index_map : transfer.site),
                .position = PositionOf(core),
                .source = ContentsOf(source)->array,
                .target = ContentsOf(target)->array,
                .in_source = Reach::Of(transfer.read),
                .in_target = Reach::Of(transfer.write)};
  if (act.in_target.bits == 0) return;
  // A pipeline's buffer holds nothing of the block before, whether in its padding or unwritten.
  if (is_pipeline && !writes_back) ContentsOf(target)->nodes.clear();
  Copy(core, transfer, act);
  if (writes_back) ContentsOf(source)->nodes.clear();
}

// What an `emit_pipeline` has just written back is no value of the next block in its buffer.
void Lineage::OnOutputBlock(const Core& core, const OutputBlock& block) {
  const CoreState& state = StateOf(core);
  std::vector<Node>& nodes = ContentsOf(*block.buffer)->nodes;
  if (state.sent_from != block.buffer || nodes.empty()) return;
  for (const BitRange run : state.sent) std::ranges::fill(NodesIn(nodes, *block.buffer, run), 0);
}

void Lineage::OnFlow(const Core& core, const Flow& flow) {
  CoreState& state = StateOf(core);
  found_.clear();
  for (const int cell : flow.sources) found_.push_back(state.Cell(cell));
  switch (flow.kind) {
    case Flow::Kind::kLoad:
      state.Cell(flow.cell) = std::exchange(state.accessed, 0);
      return;
    case Flow::Kind::kStore:
      std::erase(found_, 0);
      return history_.AddParents(std::exchange(state.accessed, 0), found_);
    case Flow::Kind::kMove:
      state.Cell(flow.cell) = history_.Join(found_);
      return;
    case Flow::Kind::kIteration:
      state.Leave(flow.cell);
      return state.levels.push_back({flow.cell, {flow.index}});
    case Flow::Kind::kLoopEnd:
      return state.Leave(flow.cell);
  }
}

void Lineage::OnTraceValue(const Core& core, std::string_view label, double value) {
  if (label != kPipelineStepLabel) return;
  CoreState& state = StateOf(core);
  state.position = 0;
  if (state.indices_to_come > 0) {
    --state.indices_to_come;
    return state.levels.back().indices.push_back(static_cast<int32_t>(value));
  }
  state.indices_to_come = static_cast<int>(value);
  // A pipeline of one step may have no loop, whose next iteration would end that step.
  if (!state.levels.empty() && state.levels.back().cell == CoreState::Level::kPipeline) {
    state.levels.pop_back();
  }
  state.levels.emplace_back();
}

}  // namespace pallas_sim::traces
