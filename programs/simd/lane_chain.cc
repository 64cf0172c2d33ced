#include "programs/simd/lane_chain.h"

#include <algorithm>
#include <cstring>
#include <utility>

namespace pallas_sim::simd {
namespace {

template <typename T>
void RepeatLoop(Repetition repetition, const std::byte* source, int64_t begin, int64_t count,
                std::byte* __restrict target) {
  const auto [period, repeats, run] = repetition;
  const int64_t span = repeats * run;
  int64_t which = begin / span % period;
  int64_t within = begin % span;
  for (int64_t at = 0; at < count; within = 0, which = which + 1 == period ? 0 : which + 1) {
    const int64_t end = std::min(count, at + span - within);
    if (run == 1) {
      const T value = LoadAt<T>(source, which);
      for (; at < end; ++at) StoreAt(target, at, value);
      continue;
    }
    for (int64_t from = within % run; at < end; from = 0) {
      const int64_t length = std::min(end - at, run - from);
      std::memcpy(target + at * sizeof(T), source + (which * run + from) * sizeof(T),
                  length * sizeof(T));
      at += length;
    }
  }
}

}  // namespace

std::optional<Repetition> Repetition::Of(std::span<const int64_t> shape,
                                         std::span<const int64_t> strides) {
  Repetition found;
  size_t d = shape.size();
  const auto take = [&](int64_t& size, const auto& wanted_stride) {
    for (; d > 0 && (shape[d - 1] == 1 || strides[d - 1] == wanted_stride()); --d) {
      size *= shape[d - 1];
    }
  };
  int64_t cycles = 1;
  take(found.run, [&] { return found.run; });
  take(found.repeats, [] { return 0; });
  take(found.period, [&] { return found.run * found.period; });
  take(cycles, [] { return 0; });
  if (d > 0) return std::nullopt;
  return found;
}

LaneChain::Array LaneChain::Add(Node node) {
  nodes_.push_back(std::move(node));
  return Array(nodes_.size() - 1);
}

LaneChain::Array LaneChain::AddInput(int element_bytes) {
  return Add({.element_bytes = element_bytes, .input = inputs_++});
}

LaneChain::Array LaneChain::AddRepetition(Array input, const Repetition& repetition) {
  const int bytes = nodes_[static_cast<int>(input)].element_bytes;
  const int64_t cycle = repetition.period == 1
                            ? repetition.run
                            : repetition.period * repetition.repeats * repetition.run;
  return Add({.element_bytes = bytes,
              .operands = {static_cast<int>(input)},
              .repeat = WithWord(bytes, []<typename T>(T) { return ForHost<RepeatLoop<T>>(); }),
              .repetition = repetition,
              .invariant = kTile % cycle == 0});
}

LaneChain::Array LaneChain::AddMap(const TiledMap& map, std::span<const Array> operands,
                                   int element_bytes, int map_steps) {
  Node node{.element_bytes = element_bytes, .map = map, .map_steps = map_steps, .invariant = true};
  for (const Array operand : operands) {
    node.operands.push_back(static_cast<int>(operand));
    node.invariant = node.invariant && nodes_[node.operands.back()].invariant;
  }
  return Add(std::move(node));
}

void LaneChain::Finish() {
  nodes_.back().invariant = false;
  std::vector<size_t> last_use(nodes_.size());
  for (size_t n = 0; n < nodes_.size(); ++n) {
    for (const int operand : nodes_[n].operands) last_use[operand] = n;
  }
  std::vector<int> free;
  for (size_t n = 0; n + 1 < nodes_.size(); ++n) {
    Node& node = nodes_[n];
    if (node.input >= 0) continue;
    if (node.invariant || free.empty()) {
      node.tile = tiles_++;
    } else {
      node.tile = free.back();
      free.pop_back();
    }
    for (const int operand : node.operands) {
      const Node& used = nodes_[operand];
      if (used.input >= 0 || used.invariant || last_use[operand] != n) continue;
      free.push_back(used.tile);
      last_use[operand] = 0;
    }
  }
}

void LaneChain::Run(std::span<const std::byte* const> inputs, std::byte* output, int64_t begin,
                    int64_t end, std::byte* scratch) const {
  const auto tile_of = [&](const Node& node) { return scratch + node.tile * kTile * kLaneBytes; };
  for (int64_t at = begin; at < end; at += kTile) {
    const int64_t count = std::min(kTile, end - at);
    for (const Node& node : nodes_) {
      if (node.input >= 0 || (node.invariant && at != begin)) continue;
      std::byte* target =
          &node == &nodes_.back() ? output + at * node.element_bytes : tile_of(node);
      if (node.repeat != nullptr) {
        node.repeat(node.repetition, inputs[nodes_[node.operands[0]].input], at, count, target);
        continue;
      }
      Inputs operands = {};
      for (size_t i = 0; i < node.operands.size(); ++i) {
        const Node& used = nodes_[node.operands[i]];
        operands[i] = used.input < 0 ? tile_of(used) : inputs[used.input] + at * used.element_bytes;
      }
      node.map->Run(operands, target, 0, count * node.map_steps);
    }
  }
}

}  // namespace pallas_sim::simd
