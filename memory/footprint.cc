#include "memory/footprint.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "memory/bits.h"
#include "memory/borrowing.h"
#include "memory/definedness.h"
#include "memory/loop_nest.h"
#include "memory/strided_copy.h"

namespace pallas_sim {
namespace {

// Visits the parts of `run` that are in `set`, which counts granules.
void ForEachIn(const BitSet& set, int granule, Run run, absl::FunctionRef<void(Run)> visit) {
  set.ForEachRange(run.begin / granule, CeilDiv(run.end, granule), [&](int64_t from, int64_t to) {
    visit({std::max(from * granule, run.begin), std::min(to * granule, run.end)});
  });
}

// The rows of a gather lie anywhere, so the host cannot guess the next.
constexpr size_t kRunsAhead = 8;

void Prefetch(const std::byte* data, Run run) {
  constexpr int64_t kLine = 64;
  const int64_t end = std::min(run.end / 8, run.begin / 8 + 8 * kLine);
  for (int64_t at = run.begin / 8; at < end; at += kLine) {
    __builtin_prefetch(data + at);
    // GCC takes a loop of prefetches for one without effect, and drops it.
    asm volatile("");
  }
}

bool SameShape(const View& a, const View& b) {
  return BitsOf(a.type) == BitsOf(b.type) &&
         std::equal(a.dims.begin(), a.dims.end(), b.dims.begin(), b.dims.end(),
                    [](const View::Dim& x, const View::Dim& y) { return x.size == y.size; });
}

// The widest unit, of at most a byte, that a run and its place in the stream are both made of.
int UnitOf(Run run, int64_t position, int granule) {
  const int64_t all = run.begin | run.end | position | granule;
  return static_cast<int>(all & -all);
}

}  // namespace

int64_t Footprint::bits() const {
  if (view_ != nullptr) return view_->bits();
  int64_t total = 0;
  for (const Run run : runs_) total += run.end - run.begin;
  return total;
}

HostBytes Footprint::Bounds(bool written) const {
  Run bounds{0, buffer_->bits()};
  if (view_ != nullptr && view_->base == nullptr) {
    const LoopNest nest(*view_);
    bounds = {nest.offset, nest.offset + nest.run};
    for (const LoopNest::Loop& loop : nest.loops) bounds.end += (loop.count - 1) * loop.stride;
    if (nest.run == 0) return {};
  }
  return {buffer_->data + bounds.begin / 8, buffer_->data + CeilDiv(bounds.end, 8), written};
}

void Footprint::ForEach(absl::FunctionRef<void(Run, int64_t)> visit) const {
  int64_t position = 0;
  const auto next = [&](Run run) {
    visit(run, position);
    position += run.end - run.begin;
  };
  if (view_ != nullptr) return ForEachRun(*view_, next);
  for (const Run run : runs_) next(run);
}

UndefinedParts Footprint::FindUndefined() const {
  const Definedness& undefined = *buffer_->undefined;
  const int granule = undefined.granule;
  UndefinedParts found;
  ForEach([&](Run run, int64_t) {
    ForEachIn(undefined.unwritten, granule, run, [&](Run part) {
      if (!std::exchange(found.unwritten, true)) AwaitJobs(/*writes=*/true);
      FillBits(buffer_->data, part.begin, part.end - part.begin, false);
    });
    if (undefined.tainted.Intersects(run.begin / granule, CeilDiv(run.end, granule))) {
      found.origin = undefined.origin;
    }
  });
  return found;
}

void Footprint::Read(std::byte* stream, ThreadPool* threads) const {
  AwaitJobs(/*writes=*/false);
  if (view_ != nullptr && (view_->elements() == 0 || GatherStrided(*view_, stream, threads)))
    return;
  size_t ahead = kRunsAhead;
  ForEach([&](Run run, int64_t position) {
    if (ahead < runs_.size()) Prefetch(buffer_->data, runs_[ahead++]);
    CopyBits(stream, position, buffer_->data, run.begin, run.end - run.begin);
  });
}

void Footprint::ReadShadow(std::byte* shadow) const {
  std::memset(shadow, 0, CeilDiv(bits(), 8));
  const Definedness* undefined = buffer_->undefined.get();
  if (undefined == nullptr) return;
  ForEach([&](Run run, int64_t position) {
    const auto mark = [&](Run part) {
      FillBits(shadow, position + part.begin - run.begin, part.end - part.begin, true);
    };
    ForEachIn(undefined->unwritten, undefined->granule, run, mark);
    ForEachIn(undefined->tainted, undefined->granule, run, mark);
  });
}

void Footprint::Write(const std::byte* stream, ThreadPool* threads) const {
  AwaitJobs(/*writes=*/true);
  MarkDefined();
  if (view_ != nullptr && (view_->elements() == 0 || ScatterStrided(stream, *view_, threads)))
    return;
  ForEach([&](Run run, int64_t position) {
    CopyBits(buffer_->data, run.begin, stream, position, run.end - run.begin);
  });
}

void Footprint::ClearUndefined() const {
  Definedness& undefined = *buffer_->undefined;
  const int granule = undefined.granule;
  ForEach([&](Run run, int64_t) {
    const int64_t first = run.begin / granule;
    const int64_t end = CeilDiv(run.end, granule);
    if ((run.begin | run.end) % granule != 0) {
      // The rest of a byte that is written in part counts as written too.
      ForEachIn(undefined.unwritten, granule, {first * granule, end * granule}, [&](Run part) {
        FillBits(buffer_->data, part.begin, part.end - part.begin, false);
      });
    }
    undefined.unwritten.Assign(first, end, false);
    undefined.tainted.Assign(first, end, false);
  });
  if (undefined.unwritten.empty() && undefined.tainted.empty()) buffer_->undefined.reset();
}

void Footprint::WriteShadow(const std::byte* shadow, uint32_t origin, const Site* site) const {
  if (buffer_->undefined == nullptr) {
    buffer_->undefined = std::make_unique<Definedness>(*buffer_, false);
  }
  Definedness& undefined = *buffer_->undefined;
  const int granule = undefined.granule;
  ForEach([&](Run run, int64_t position) {
    const int unit = UnitOf(run, position, granule);
    const auto is_set = [&](int64_t at) {
      return BitField(shadow, position + at - run.begin, unit) != 0;
    };
    for (int64_t at = run.begin; at < run.end; at += unit) {
      if (!is_set(at)) continue;
      const int64_t from = at;
      while (at + unit < run.end && is_set(at + unit)) at += unit;
      undefined.tainted.Assign(from / granule, CeilDiv(at + unit, granule), true);
      undefined.origin = origin;
      undefined.tainted_at = site;
    }
  });
}

std::vector<Run> Footprint::ChangesFrom(const std::byte* stream) const {
  AwaitJobs(/*writes=*/false);
  std::vector<Run> changes;
  const auto add = [&](Run run) {
    if (!changes.empty() && changes.back().end == run.begin) {
      changes.back().end = run.end;
    } else {
      changes.push_back(run);
    }
  };
  const Definedness* undefined = buffer_->undefined.get();
  ForEach([&](Run run, int64_t position) {
    const int unit = UnitOf(run, position, 8);
    for (int64_t at = run.begin; at < run.end; at += unit) {
      if (BitField(buffer_->data, at, unit) != BitField(stream, position + at - run.begin, unit)) {
        add({at, at + unit});
      }
    }
    if (undefined != nullptr) ForEachIn(undefined->unwritten, undefined->granule, run, add);
  });
  return changes;
}

void CopyValues(const Footprint& source, const Footprint& target, ThreadPool* threads) {
  const View* from = source.view();
  const View* to = target.view();
  source.AwaitJobs(/*writes=*/false);
  target.AwaitJobs(/*writes=*/true);
  target.MarkDefined();
  if (from != nullptr && to != nullptr && from->buffer->data != to->buffer->data &&
      SameShape(*from, *to) && (from->elements() == 0 || CopyStrided(*from, *to, threads))) {
    return;
  }
  if (source.buffer().data != target.buffer().data && source.bits() % 8 == 0) {
    if (std::byte* bytes = to != nullptr ? ContiguousBytes(*to) : nullptr) {
      return source.Read(bytes, threads);
    }
    if (const std::byte* bytes = from != nullptr ? ContiguousBytes(*from) : nullptr) {
      return target.Write(bytes, threads);
    }
  }
  std::vector<std::byte> stream(CeilDiv(source.bits(), 8));
  source.Read(stream.data(), threads);
  target.Write(stream.data(), threads);
}

std::byte* ContiguousBytes(const View& view) {
  const LoopNest nest(view);
  const bool contiguous = view.base == nullptr && nest.loops.empty() && nest.offset % 8 == 0;
  return contiguous ? view.buffer->data + nest.offset / 8 : nullptr;
}

void ForgetContents(Buffer& buffer) {
  if (buffer.data == nullptr || buffer.bits() == 0) return;
  EndBorrowing(buffer, /*keeps_contents=*/false);
  buffer.undefined = std::make_unique<Definedness>(buffer, true);
}

void ZeroUnwritten(Buffer& buffer) {
  const Run all{0, buffer.bits()};
  Footprint(buffer, {&all, 1}).PrepareRead();
}

}  // namespace pallas_sim
