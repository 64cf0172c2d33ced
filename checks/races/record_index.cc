#include "checks/races/record_index.h"

#include <algorithm>
#include <bit>

namespace pallas_sim {
namespace {

bool HaveSameMagnitude(int64_t a, int64_t b) {
  return std::bit_width(static_cast<uint64_t>(a)) == std::bit_width(static_cast<uint64_t>(b));
}

bool AreKin(const Box& a, const Box& b) {
  return HaveSameMagnitude(a.run, b.run) &&
         std::ranges::equal(a.loops, b.loops, [](const Box::Loop& x, const Box::Loop& y) {
           return x.stride == y.stride && HaveSameMagnitude(x.count, y.count);
         });
}

// Returns how wide the box is once addresses are taken modulo `period`.
int64_t WidthModulo(const Box& box, int64_t period) {
  int64_t width = box.run;
  for (int i = 0; i < box.depth; ++i) {
    const Box::Loop& loop = box.loops[i];
    if (loop.stride % period != 0) width += (loop.count - 1) * loop.stride;
  }
  return width;
}

// Returns the next offset from `offset` on at which `hull` might overlap `box`. Offsets are skipped
// where the two are apart modulo one of their strides. Their bounds must overlap at `offset`.
int64_t NextCandidate(const Box& hull, int64_t offset, const Box& box) {
  for (const Box* owner : {&hull, &box}) {
    for (int i = 0; i < owner->depth; ++i) {
      const int64_t period = owner->loops[i].stride;
      const int64_t hull_width = WidthModulo(hull, period);
      const int64_t phase = ((offset - box.offset + hull_width - 1) % period + period) % period;
      if (phase >= WidthModulo(box, period) + hull_width - 1) offset += period - phase;
    }
  }
  return offset;
}

bool DifferOnlyInBox(const Record& a, const Record& b) {
  return a.by == b.by && a.repeats_bytes == b.repeats_bytes &&
         (a.by.transfer ? a.batches == b.batches : a.next_step == b.next_step);
}

}  // namespace

void RecordIndex::Family::FilterOverlapping(const Box& box, Filter filter) {
  const int64_t end = box.end();
  auto member = by_offset.upper_bound(box.offset - hull.end());
  while (member != by_offset.end() && member->first < end) {
    if (Overlaps(member->second.box, box)) {
      member = filter(member->second) ? by_offset.erase(member) : std::next(member);
    } else {
      const int64_t candidate = NextCandidate(hull, member->first, box);
      member = candidate > member->first ? by_offset.lower_bound(candidate) : std::next(member);
    }
  }
}

void RecordIndex::FilterOverlapping(const Box& box, Filter filter, const Accessor* by) {
  if (rows_ != nullptr) rows_->FilterOverlapping(box, by, filter);
  const int64_t end = box.end();
  const auto removes = [&](Record& record) {
    return record.box.offset < end && Overlaps(record.box, box) && filter(record);
  };
  recent_.erase(std::remove_if(recent_.begin(), recent_.end(), removes), recent_.end());
  if (families_.empty()) return;
  for (Family& family : families_) family.FilterOverlapping(box, filter);
  RecountOlder();
}

RowTable* RecordIndex::TableFor(int64_t row_bits, int64_t buffer_bits) {
  constexpr size_t kLeastRecords = 64;
  const int64_t rows = buffer_bits / row_bits;
  if (rows_ == nullptr && size() >= kLeastRecords && rows <= RowTable::kMostRows) {
    rows_ = std::make_unique<RowTable>(rows, row_bits);
  }
  return rows_.get();
}

void RecordIndex::FilterAll(Filter filter) {
  if (rows_ != nullptr) rows_->FilterAll(filter);
  if (rows_ != nullptr && rows_->size() == 0) rows_.reset();
  for (Family& family : families_) {
    for (auto member = family.by_offset.begin(); member != family.by_offset.end();) {
      member = filter(member->second) ? family.by_offset.erase(member) : std::next(member);
    }
  }
  RecountOlder();
  recent_.erase(std::remove_if(recent_.begin(), recent_.end(), filter), recent_.end());
}

void RecordIndex::RecountOlder() {
  std::erase_if(families_, [](const Family& family) { return family.by_offset.empty(); });
  older_count_ = 0;
  for (const Family& family : families_) older_count_ += family.by_offset.size();
}

bool RecordIndex::AbsorbRecent(Record& record) {
  for (auto other = recent_.end(); other != recent_.begin();) {
    if (!DifferOnlyInBox(*--other, record)) continue;
    const std::optional<Box> joined =
        Covers(other->box, record.box) ? other->box : Joined(other->box, record.box);
    if (!joined) continue;
    record.box = *joined;
    record.moment.step = other->moment.step;
    record.moment.begin = other->moment.begin;
    record.moment.end = std::max(record.moment.end, other->moment.end);
    recent_.erase(other);
    return true;
  }
  return false;
}

const Record& RecordIndex::Add(Record record) {
  while (AbsorbRecent(record)) {
  }
  if (recent_.size() == kMostRecent) {
    File(std::move(recent_.front()));
    recent_.erase(recent_.begin());
  }
  return recent_.emplace_back(std::move(record));
}

void RecordIndex::File(Record record) {
  const Box& box = record.box;
  auto family =
      std::ranges::find_if(families_, [&](const Family& known) { return AreKin(known.hull, box); });
  if (family == families_.end()) {
    family = families_.insert(family, {.hull = {.depth = box.depth, .loops = box.loops}});
  }
  Box& hull = family->hull;
  hull.run = std::max(hull.run, box.run);
  for (int i = 0; i < box.depth; ++i) {
    hull.loops[i].count = std::max(hull.loops[i].count, box.loops[i].count);
  }
  const int64_t offset = box.offset;
  family->by_offset.emplace(offset, std::move(record));
  ++older_count_;
}

}  // namespace pallas_sim
