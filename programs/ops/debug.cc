// Prints, checks, promises and the marks of a timeline.

#include <array>
#include <cstring>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "host/text.h"
#include "memory/bits.h"
#include "programs/ops/checked_comparisons.h"
#include "programs/ops/compute/host_values.h"
#include "programs/ops/families.h"
#include "programs/ops/operands.h"
#include "programs/ops/value_access.h"
#include "sim/flow.h"

namespace pallas_sim {
namespace {

// As XLA spells it.
std::string PrintedType(ElementType type, std::span<const int64_t> shape) {
  const std::string name =
      IsInteger(type) ? absl::StrCat("s", BitsOf(type)) : std::string(NameOf(type));
  return absl::StrCat(name, "[", absl::StrJoin(shape, ","), "]");
}

// One line for each row.
std::string PrintedArray(std::string_view tag, ElementType type, const Shape& shape,
                         const std::byte* elements) {
  std::string text =
      absl::StrCat(ToAbsl(tag), tag.empty() ? "" : ", ", "data: ", PrintedType(type, shape));
  const int64_t columns = shape.empty() ? 1 : shape.back();
  for (int64_t i = 0, count = ElementCount(shape); i < count; ++i) {
    absl::StrAppend(&text, i % columns == 0 ? "\n{ " : ", ",
                    ElementAsText(type, elements + i * ValueBytesOf(type)),
                    i % columns == columns - 1 ? " }" : "");
  }
  return text;
}

struct Printed {
  Slot slot;
  ir::Type type;
};

// JAX turns each `{}` into `$`, a letter for how to read the bits, and the operand's number.
std::string Format(const std::string& format, const std::vector<Printed>& inputs,
                   const Frame& frame) {
  std::vector<std::pair<std::string, std::string>> replacements;
  for (size_t i = 0; i < inputs.size(); ++i) {
    const Register& value = frame[inputs[i].slot];
    std::string text = ElementAsText(inputs[i].type.element, value.data);
    const bool looks_whole = text.find_first_not_of("-0123456789") == std::string::npos;
    if (IsFloat(inputs[i].type.element) && looks_whole) text += ".0";
    for (const char* letter : {"", "s", "f"})
      replacements.emplace_back(absl::StrCat("$", letter, i), text);
    replacements.emplace_back(absl::StrCat("$u", i), absl::StrCat(value.bits));
  }
  return absl::StrReplaceAll(format, replacements);
}

void Log(const ir::Op& op, OpBuilder& builder) {
  const bool formatted = op.Flag("formatted");
  std::vector<Printed> inputs;
  for (const ir::Value* input : op.operands) {
    op.Require(input->type.is_scalar() || !formatted, "scalars to format");
    inputs.push_back({builder.SlotOf(*input), input->type});
  }
  if (builder.options().timing_only) return;
  const bool as_arrays = builder.core_kind() != CoreKind::kTensorCore;
  builder.Emit([=, tag = std::string(op.Word("tag")), site = op.site](Frame& frame) {
    std::string text = formatted ? Format(tag, inputs, frame) : tag;
    for (const auto& [slot, type] : formatted ? std::span<const Printed>() : inputs) {
      if (as_arrays || type.is_vector()) {
        text = PrintedArray(text, type.element, type.is_vector() ? type.shape : Shape{1},
                            frame[slot].data);
      } else {
        absl::StrAppend(&text, text.ends_with(' ') ? "" : " ", PrintedType(type.element, {}), " ",
                        ElementAsText(type.element, frame[slot].data));
      }
    }
    frame.execution().Print(text, site);
  });
}

void LogBuffer(const ir::Op& op, OpBuilder& builder) {
  const ViewSlot ref = builder.ViewOf(op.Operand(0));
  op.Require(!IsSemaphore(op.Operand(0).type.element), "an array");
  const bool prints = !builder.options().timing_only;
  builder.Emit([=, tag = std::string(op.Word("tag")), site = op.site](Frame& frame) {
    const View& view = frame.view(ref);
    frame.execution().memory().CheckWholeArray(view, site);
    const ReadLease all = frame.execution().memory().Read(Footprint(view), site);
    if (!prints) return;
    const PooledBytes stream = frame.Scratch(view.bytes());
    all.CopyTo(stream.data());
    const bool packed = BitsOf(view.type) < 8;
    const PooledBytes elements = packed ? frame.Scratch(view.elements()) : stream;
    if (packed) UnpackElements(elements.data(), stream.data(), view.elements(), BitsOf(view.type));
    frame.execution().Print(PrintedArray(tag, view.type, view.shape(), elements.data()), site);
  });
}

// `pl.debug_check`, which halts the chip.
void Assert(const ir::Op& op, OpBuilder& builder) {
  const Slot holds = ConditionSlot(op.Operand(0), op, builder);
  if (!builder.IsNeeded(op.Operand(0))) return;
  builder.Emit([=, message = std::string(op.Word("msg")), site = op.site,
                comparisons = ComparisonsOfCheck(op, builder)](Frame& frame) {
    if (frame.execution().RequireDefined(frame[holds], "a check", site) != 0) return;
    std::vector<std::pair<const Site*, std::string>> blamed;
    for (const CheckedComparison& comparison : comparisons) {
      std::string blame = comparison.Blame(frame);
      if (!blame.empty()) blamed.emplace_back(comparison.site(), std::move(blame));
    }
    frame.execution().Fail(site, Violation::FailedCheck{message, blamed});
  });
}

// `pl.multiple_of`. A false promise does harm only where the compiler relies on it, so the value
// becomes undefined, and is reported once it is used. Kernels compute many addresses that they
// skip.
void AssumeMultiple(const ir::Op& op, OpBuilder& builder) {
  const Slot value = IntegerSlot(op.Operand(0), op, builder);
  const Slot result = IntegerSlot(op.Result(), op, builder);
  const int64_t multiple = op.Integer("multiple");
  op.Require(multiple > 0, "a positive multiple");
  builder.Emit([=, site = op.site](Frame& frame) {
    Origin origin = frame[value].origin;
    if (origin == kDefined && frame.Integer(value) % multiple != 0) {
      origin = frame.execution().memory().OriginOf(
          {.cause = UndefinedCause::kFalsePromise, .site = site, .multiple = multiple});
    }
    frame.SetScalar(result, frame[value].bits, origin);
  });
}

void TraceStart(const ir::Op& op, OpBuilder& builder) {
  builder.Emit([name = std::string(op.Word("message")), site = op.site](Frame& frame) {
    frame.execution().BeginNamedScope(name, site);
  });
}

void TraceStop(const ir::Op& /*op*/, OpBuilder& builder) {
  builder.Emit([](Frame& frame) { frame.execution().EndNamedScope(); });
}

void TraceValue(const ir::Op& op, OpBuilder& builder) {
  const ir::Value& value = op.Operand(0);
  op.Require(value.type.is_scalar(), "a scalar");
  if (!builder.IsNeeded(value)) return;
  builder.Emit([slot = builder.SlotOf(value), type = value.type.element,
                label = std::string(op.Word("label"))](Frame& frame) {
    const CoreExecution& execution = frame.execution();
    execution.Emit(&Observer::OnTraceValue, std::string_view(label),
                   ElementAsDouble(type, frame[slot].data));
  });
}

cost::Demand TraceValueCost(const ir::Op& op, const cost::Context& context) {
  return (op.Word("label") == kPipelineStepLabel ? cost::Free : cost::ScalarOp)(op, context);
}

using enum Effect;
using enum Trait;
constexpr auto kDebugOps = std::to_array<OpDefinition>({
    {"tpu.log", kLocal, Log, cost::ScalarOp},
    {"tpu.log_buffer", kLocal, LogBuffer, cost::ScalarOp, kLogBuffer},
    {"cf.assert", kLocal, Assert, cost::ScalarOp},
    {"tpu.assume_multiple", kPure, AssumeMultiple, cost::Free, kAssumeMultiple},
    {"tpu.trace_start", kLocal, TraceStart, cost::Free, kBeginsNamedScope},
    {"tpu.trace_stop", kLocal, TraceStop, cost::Free, kEndsNamedScope},
    {"tpu.trace_value", kLocal, TraceValue, TraceValueCost},
});

}  // namespace

std::span<const OpDefinition> DebugOps() { return kDebugOps; }

}  // namespace pallas_sim
