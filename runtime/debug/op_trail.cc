#include "runtime/debug/op_trail.h"

namespace pallas_sim::debug {
namespace {

constexpr size_t kMostBytes = size_t{32} << 20;
constexpr size_t kSmallBytes = size_t{16} << 10;
// However large they are, so many ops stay.
constexpr size_t kLeastOps = 16;

}  // namespace

DetachedRef Detach(const View& view, const Cursor& cursor) {
  DetachedRef ref{cursor.FactsOf(*view.buffer), view};
  ref.view.buffer = nullptr;
  return ref;
}

OpRecord::Operand OpTrail::OperandIn(Frame& frame, const ValueReader& reader,
                                     const Cursor& cursor) {
  const OpValue value = reader.Read(frame);
  if (value.kind == OpValue::Kind::kRef) return {.ref = Detach(*value.view, cursor)};
  OpRecord::Operand operand;
  if (value.kind == OpValue::Kind::kScalar) operand.scalar = ValueCopy::Of(value);
  if (const std::optional<Slot> slot = reader.slot()) {
    const Holder& holder = holders_[*slot];
    operand.maker = holder.maker;
    operand.result = holder.result;
  }
  return operand;
}

std::shared_ptr<const OpRecord> OpTrail::Add(Frame& frame, const SteppedOp& op,
                                             const Cursor& cursor, const Progress& progress) {
  auto record = std::make_shared<OpRecord>(OpRecord{&op, progress.moment, progress.accesses});
  size_t bytes = sizeof(OpRecord) + op.operands.size() * sizeof(OpRecord::Operand);
  record->operands.reserve(op.operands.size());
  for (const ValueReader& reader : op.operands) {
    record->operands.push_back(OperandIn(frame, reader, cursor));
  }
  for (const ValueReader& reader : op.results) {
    const ValueCopy& copy = record->results.emplace_back(ValueCopy::Of(reader.Read(frame)));
    bytes += sizeof(copy) + copy.data.size() + copy.undefined.size();
  }
  for (int result = 0; result < std::ssize(op.results); ++result) {
    const std::optional<Slot> slot = op.results[result].slot();
    // A cast that does nothing shares its operand's slot, whose maker stays.
    if (!slot.has_value() || (!op.operands.empty() && op.operands[0].slot() == slot)) continue;
    holders_[*slot] = {record, result, bytes <= kSmallBytes ? record : nullptr};
  }
  bytes_ += latest_.emplace_back(record, bytes).second;
  for (; bytes_ > kMostBytes && latest_.size() > kLeastOps; latest_.pop_front()) {
    bytes_ -= latest_.front().second;
  }
  return record;
}

}  // namespace pallas_sim::debug
