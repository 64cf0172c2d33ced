#pragma once

#include <cstdint>
#include <span>
#include <string_view>

#include "programs/code.h"
#include "programs/ir/ir.h"
#include "programs/options.h"
#include "sim/chip.h"

namespace pallas_sim {

class FunctionCompiler;

// What an op's definition compiles it with. The definition verifies all that its instruction relies
// on, so that no IR can make it touch host memory outside its values.
class OpBuilder {
 public:
  OpBuilder(FunctionCompiler& compiler, Code& code) : compiler_(compiler), code_(code) {}

  const Chip& chip() const;
  const EngineOptions& options() const;
  CoreKind core_kind() const;

  // Each throws unless the value is of the kind: a scalar or a vector, or a memref.
  Slot SlotOf(const ir::Value& value);
  ViewSlot ViewOf(const ir::Value& value);

  // Appends an instruction, which must set each result of the op. An op may emit none or several.
  template <typename Closure>
  void Emit(Closure run) {
    code_.Append(std::move(run));
  }

  // Declares that the op reads its vectors' bytes only in jobs, or after Registers::Await.
  void AwaitsOperandsItself() { awaits_operands_itself_ = true; }
  bool awaits_operands_itself() const { return awaits_operands_itself_; }

  // Gives a scalar its value once, for the whole run.
  void Preset(const ir::Value& scalar, uint32_t bits);

  // For ops with regions or allocations.
  FunctionCompiler& compiler() const { return compiler_; }
  Code& code() const { return code_; }

 private:
  FunctionCompiler& compiler_;
  Code& code_;
  bool awaits_operands_itself_ = false;
};

enum class Effect : uint8_t {
  // Its results depend on its operands alone. It is dropped when nothing uses them.
  kPure,
  // It uses a UnitState, and no memory.
  kUnitState,
  // It reads memory, and is dropped when nothing uses its results.
  kLoad,
  kStore,
  // Anything else that stays within the core: an allocation, a check, a print.
  kLocal,
  // It meets other cores or transfers, so it ends a block of code.
  kStep,
  // It has regions, or ends one.
  kControl,
};

struct OpDefinition {
  std::string_view name;
  Effect effect;
  void (*compile)(const ir::Op& op, OpBuilder& builder);
};

// Null for an op that is not simulated. The families are listed in programs/ops/families.h.
const OpDefinition* FindOp(std::string_view name);
std::vector<std::string_view> SimulatedOpNames();

}  // namespace pallas_sim
