#include "runtime/schedules/slowdown.h"

#include "sim/access_times.h"

namespace pallas_sim::schedules {

std::unique_ptr<Slowdown> MakeSlowdown(const Brake& brake) {
  return brake.late.transfer.has_value() ? MakeSlowCopies(brake) : MakeSlowCore(brake);
}

bool Touches(const Access& access, const std::optional<Box>& box) {
  bool touches = !box.has_value();
  if (!touches)
    ForEachBox(access, [&](const Box& own) { touches = touches || Overlaps(own, *box); });
  return touches;
}

bool RaceSlowdown::IsLike(const RacePair::Side& side, const Access& access) const {
  return access.site == side.site && access.kind == side.kind &&
         access.buffer->name == brake_.buffer;
}

void RaceSlowdown::OnAllocate(const Core& /*launcher*/, const Buffer& buffer) {
  buffer.watchers.Set(slot(), buffer.name == brake_.buffer);
}

void RaceSlowdown::OnAccess(const Core& core, const Access& access) {
  if (!IsLike(brake_.other, access)) return;
  OnOther(core, access, core.now + core.launch->access_times->OffsetOf(access.site));
}

void RaceSlowdown::OnTransfer(const Core& core, const Transfer& transfer) {
  if (brake_.other.transfer != transfer.kind) return;
  const auto offer = [&](const Access& access) {
    if (IsLike(brake_.other, access))
      OnOther(core, access, MomentOf(core, transfer, access.kind).end);
  };
  offer(transfer.read);
  if (transfer.offsets.has_value()) offer(*transfer.offsets);
  offer(transfer.write);
}

}  // namespace pallas_sim::schedules
