#include "programs/compile/op_hook.h"

#include <vector>

#include "absl/container/inlined_vector.h"
#include "programs/launch/core_execution.h"
#include "programs/launch/stepper.h"
#include "programs/simd/elements.h"

namespace pallas_sim {
namespace {

std::vector<ValueReader> ReadersOf(std::span<ir::Value* const> values, OpBuilder& builder) {
  std::vector<ValueReader> readers;
  for (const ir::Value* value : values) readers.emplace_back(*value, builder);
  return readers;
}

void AppendIntegers(const ir::Attribute& attribute, std::vector<int64_t>& integers) {
  if (attribute.kind == ir::Attribute::Kind::kInteger) integers.push_back(attribute.integer);
  if (attribute.kind == ir::Attribute::Kind::kDense) return;
  for (const ir::Attribute& item : attribute.items) {
    AppendIntegers(item, integers);
    if (item.kind == ir::Attribute::Kind::kList) integers.push_back(-1);
  }
}

}  // namespace

ValueReader::ValueReader(const ir::Value& value, OpBuilder& builder)
    : type_(value.type), all_bits_(simd::AllBitsOf(type_.element)) {
  if (type_.is_memref()) {
    view_ = builder.ViewOf(value);
  } else if (builder.IsNeeded(value)) {
    slot_ = builder.SlotOf(value);
  }
}

OpValue ValueReader::Read(Frame& frame) const {
  using enum OpValue::Kind;
  if (type_.is_memref()) return {.kind = kRef, .type = type_.element, .view = &frame.view(view_)};
  OpValue value = {
      .kind = type_.is_scalar() ? kScalar : kVector, .type = type_.element, .shape = type_.shape};
  if (!slot_.has_value()) return value;
  if (type_.is_vector()) frame.Await(*slot_);
  const Register& held = frame[*slot_];
  value.data = held.data;
  // A scalar is undefined as a whole, and has no shadow of its own.
  if (held.origin != kDefined)
    value.undefined = type_.is_scalar() ? simd::BytesOf(&all_bits_) : held.shadow;
  return value;
}

void EmitOpHook(const ir::Op& op, const Events& events, OpBuilder& builder) {
  builder.Emit([&events, operands = ReadersOf(op.operands, builder),
                results = ReadersOf(op.results, builder), name = op.row->name,
                site = op.site](Frame& frame) {
    absl::InlinedVector<OpValue, 8> values;
    for (const auto* readers : {&operands, &results}) {
      for (const ValueReader& reader : *readers) values.push_back(reader.Read(frame));
    }
    const std::span<const OpValue> all = values;
    events.EmitOp(frame.execution().core(),
                  {name, site, all.first(operands.size()), all.subspan(operands.size())});
  });
}

Code CompileStatementHook(const StatementPlan::Turn& turn, OpBuilder& builder) {
  Code code;
  if (turn.begun == nullptr) {
    code.Append([resumed = turn.resumed](Frame& frame) {
      if (Stepper* stepper = frame.execution().stepper())
        stepper->OnReturnTo(frame.execution(), resumed);
    });
    return code;
  }
  for (const auto& [label, value] : turn.values) {
    turn.begun->values.emplace(label, ValueReader(*value, builder));
  }
  code.Append([begun = turn.begun](Frame& frame) {
    if (Stepper* stepper = frame.execution().stepper())
      stepper->OnStatement(frame.execution(), *begun);
  });
  return code;
}

void EmitStepperOpHook(const ir::Op& op, OpBuilder& builder) {
  SteppedOp stepped{.name = op.row->name,
                    .effect = op.effect(),
                    .site = op.site,
                    .kind = std::string(op.Word("kind")),
                    .operands = ReadersOf(op.operands, builder),
                    .results = ReadersOf(op.results, builder)};
  for (const auto& [name, attribute] : op.attributes.entries) {
    AppendIntegers(attribute, stepped.attributes[name]);
  }
  builder.Emit([stepped = std::move(stepped)](Frame& frame) {
    if (Stepper* stepper = frame.execution().stepper()) stepper->OnOpDone(frame, stepped);
  });
}

void AppendStepperMoveHook(Slot source, Slot target, Code& code) {
  code.Append([=](Frame& frame) {
    if (Stepper* stepper = frame.execution().stepper()) stepper->OnMove(frame, source, target);
  });
}

}  // namespace pallas_sim
