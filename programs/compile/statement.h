#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "memory/executed_op.h"
#include "programs/frame.h"
#include "programs/ir/ir.h"

// What a kernel that is compiled for a Stepper keeps of its IR.
namespace pallas_sim {

class OpBuilder;

// Finds one value in a frame. It keeps a copy of the type, since the IR is freed after compiling.
class ValueReader {
 public:
  // An op that has been compiled already must define the value, unless it is an argument.
  ValueReader(const ir::Value& value, OpBuilder& builder);

  OpValue Read(Frame& frame) const;
  // Empty for a ref, and for a value that the run does not compute.
  std::optional<Slot> slot() const { return slot_; }

 private:
  ir::Type type_;
  uint32_t all_bits_;
  ViewSlot view_{};
  std::optional<Slot> slot_;
};

// A place where the debugger can stop: where a line of the author's begins, or a function returns.
// A line that is traced several times, as in a Python loop, has a statement for each time.
struct Statement {
  // Its place in Program::statements.
  int index = 0;
  // The statement that has called this one's function, if there is one.
  const Statement* caller = nullptr;
  bool is_return = false;
  // The line and its variables, as the Python package has described them. In a kernel that was
  // lowered without such notes it is empty, and there is a site instead.
  std::string note;
  const Site* site = nullptr;
  // What the note's labels stand for. These can be read for as long as the core is in the
  // statement. A label whose value has been dropped is in neither, unless that was an integer.
  std::map<int64_t, ValueReader> values;
  std::map<int64_t, int64_t> constants;
};

struct SteppedOp {
  std::string_view name;
  Effect effect = Effect::kPure;
  const Site* site = nullptr;
  // What a reduction or a scan computes, such as "add".
  std::string kind;
  // The integers in each of them. A list within a list ends with -1.
  std::map<std::string, std::vector<int64_t>> attributes;
  std::vector<ValueReader> operands;
  std::vector<ValueReader> results;
};

}  // namespace pallas_sim
