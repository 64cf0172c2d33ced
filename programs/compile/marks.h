#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "programs/ir/ir.h"

namespace pallas_sim {

// What the Python package has noted in a kernel for the debugger; see _jax/marks.py. A mark is an
// op that nothing uses, whose attribute lists its kind, its number and its labels.
struct SourceMark {
  enum class Kind : uint8_t {
    // These two enclose the ops of one jaxpr. The first has the format's version as its number.
    kEnter,
    kLeave,
    // The number of these three is how many of that jaxpr's statements stay open, as callers.
    kLine,
    kReturn,
    kBack,
    // Says which value of that jaxpr its labels stand for.
    kValue,
  };
  static constexpr int64_t kVersion = 1;

  Kind kind = Kind::kLeave;
  int64_t number = 0;
  Shape labels;
  std::string note;
  const Site* site = nullptr;
  ir::Value* value = nullptr;
};

// A block as it was read: each entry is an op, or else a mark.
struct MarkedOp {
  const ir::Op* op = nullptr;
  SourceMark mark;
};
// It has every block of the module, or none.
using SourceMarks = absl::flat_hash_map<const ir::Block*, std::vector<MarkedOp>>;

// Call it before Simplify, which drops the marks' ops. `text` is what the module was read from.
// Marks of another version count as none.
SourceMarks ReadMarks(const ir::Module& module, std::string_view text);

// Makes up the marks of a block from its ops' sites. Ops at `outer` have no line of their own.
std::vector<MarkedOp> MarksFromSites(const ir::Block& block, const Site* outer);

}  // namespace pallas_sim
