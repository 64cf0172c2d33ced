#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/container/inlined_vector.h"
#include "memory/region.h"

namespace pallas_sim::traces {

// The stores and copies of a run, and which of them each has its data from. It keeps no values.
//
// The data in an element or a register is known by a *node*. A node has an *act*, which is one
// store, copy or read, and parents, which are the nodes of the data that went in. A node without an
// act only joins its parents. Entry 0 of every table stands for none.
class History {
 public:
  using Node = uint32_t;
  using Indices = absl::InlinedVector<int32_t, 4>;

  struct Array {
    std::string name;
    Shape shape;
    ElementType type = ElementType::kI32;
    int device = 0;
    // The number of the latest launch that has it as an operand, and its place among those, or -1.
    int64_t launch = -1;
    int operand = -1;
  };

  // Where a core stands in its kernel.
  struct Position {
    CoreId core;
    Indices grid_step;
    // The step of the innermost `emit_pipeline`.
    Indices pipeline_step;
    // The counters of the loops around it, but for a pipeline's own.
    Indices loops;
  };

  struct Act {
    enum class Kind : int32_t {
      kNone,
      kStore,
      kCopy,
      // A fetch or a write-back of a BlockSpec's block. Its line is that of the index map.
      kPipelineCopy,
      // A load straight from an operand.
      kRead,
    };

    Kind kind = Kind::kNone;
    int32_t line = 0;
    int32_t position = 0;
    // These two are arrays.
    int32_t source = 0;
    int32_t target = 0;
    Reach in_source;
    Reach in_target;
  };

  struct Line {
    std::string file;
    int number = 0;
  };

  // A full history, which takes about a gigabyte, takes no more acts or nodes, and gives 0 for
  // them.
  bool is_full() const { return acts.size() >= kMostActs || parents_.size() >= kMostParents; }

  int32_t LineOf(const Site* site);
  uint32_t AddAct(const Act& act);
  Node AddNode(uint32_t act, std::span<const Node> parents);
  // Only the newest node takes any.
  void AddParents(Node node, std::span<const Node> parents);
  // Returns a node for the data of all of them. It sorts them, and drops repeats and zeros.
  Node Join(std::vector<Node>& nodes);

  uint32_t ActOf(Node node) const { return nodes_.at(node).act; }
  // A copy's first parent is the data that it moved, or 0 if nothing had written that.
  std::span<const Node> ParentsOf(Node node) const;
  // The acts of the nodes and of all that they have their data from, in the order of time.
  std::vector<uint32_t> ActsBehind(std::span<const Node> nodes) const;

  std::vector<Array> arrays = {{}};
  std::vector<Position> positions = {{}};
  std::vector<Line> lines = {{}};
  std::vector<Act> acts = {{}};

 private:
  static constexpr size_t kMostActs = 1 << 22;
  static constexpr size_t kMostParents = 1 << 25;

  struct Entry {
    uint32_t act = 0;
    // Its parents begin where those of the node before it end.
    uint32_t parents_end = 0;
  };

  std::vector<Entry> nodes_ = {{}};
  std::vector<Node> parents_;
  absl::flat_hash_map<const Site*, int32_t> by_site_;
  absl::flat_hash_map<std::pair<std::string, int>, int32_t> by_line_;
};

}  // namespace pallas_sim::traces
