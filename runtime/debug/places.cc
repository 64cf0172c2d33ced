#include "runtime/debug/places.h"

#include <algorithm>
#include <cstring>
#include <limits>

#include "memory/bits.h"
#include "memory/gate.h"
#include "programs/launch/allocation.h"

namespace pallas_sim::debug {
namespace {

void ForEachRunOf(const Access& access, absl::FunctionRef<void(BitRange)> visit) {
  if (access.view != nullptr) return ForEachRun(*access.view, visit);
  std::ranges::for_each(access.runs, visit);
}

// A gate of the debugger's own, which tells nobody and numbers no origin.
struct QuietGate {
  explicit QuietGate(bool fills_with_ones)
      : gate(core, events, origins, pool, jobs,
             {.track_undefined = false, .fills_with_ones = fills_with_ones}) {}

  Launch launch;
  Core core{.launch = &launch};
  Events events;
  Origins origins;
  ThreadPool threads{1};
  DeferredHostJobs jobs{threads};
  BytePool pool;
  MemoryGate gate;
};

std::byte* BytesIn(std::string& text) { return reinterpret_cast<std::byte*>(text.data()); }

ValueCopy CountsOf(const View& view, Cycles now) {
  ValueCopy counts{.shape = view.shape()};
  const std::vector<Semaphore>& all = *static_cast<const Allocation*>(view.buffer)->semaphores;
  constexpr int kBits = BitsOf(ElementType::kSemaphore);
  ForEachRun(view, [&](BitRange run) {
    for (int64_t bit = run.begin; bit < run.end; bit += kBits) {
      const auto count = static_cast<int32_t>(CountOf(all.at(bit / kBits), now));
      counts.data.append(reinterpret_cast<const char*>(&count), sizeof(count));
    }
  });
  return counts;
}

}  // namespace

View DetachedRef::On(Buffer& its_buffer) const {
  View attached = view;
  attached.buffer = &its_buffer;
  if (view.base != nullptr)
    attached.base = std::make_shared<const View>(DetachedRef{.view = *view.base}.On(its_buffer));
  return attached;
}

std::vector<BitRange> DetachedRef::BitsOfElements(std::span<const int64_t> elements) const {
  const int width = BitsOf(view.type);
  std::vector<BitRange> bits;
  auto next = elements.begin();
  int64_t position = 0;
  ForEachRun(view, [&](BitRange run) {
    const int64_t end = position + run.end - run.begin;
    for (; next != elements.end() && *next * width < end; ++next) {
      const int64_t shift = run.begin - position;
      const BitRange part{std::max(*next * width, position) + shift,
                          std::min((*next + 1) * width, end) + shift};
      if (!bits.empty() && bits.back().end == part.begin) {
        bits.back().end = part.end;
      } else {
        bits.push_back(part);
      }
      // After a bitcast, the rest of the element can be in another run.
      if ((*next + 1) * width > end) break;
    }
    position = end;
  });
  return bits;
}

std::optional<int64_t> DetachedRef::ElementAt(int64_t bit) const {
  const BitRange wanted{bit, bit + 1};
  const std::optional<Overlap> overlap = FindOverlap({.view = &view}, {&wanted, 1});
  return overlap ? std::optional(overlap->position / BitsOf(view.type)) : std::nullopt;
}

ValueCopy ValueCopy::Of(const OpValue& value) {
  const auto copy = [&](const std::byte* bytes) {
    const size_t size = ElementCount(value.shape) * ValueBytesOf(value.type);
    return bytes != nullptr ? std::string(reinterpret_cast<const char*>(bytes), size) : "";
  };
  return {value.type, Shape(value.shape.begin(), value.shape.end()), copy(value.data),
          copy(value.undefined)};
}

ValueCopy ValuesOf(const View& view, Cycles now, bool fills_with_ones) {
  View inside = view;
  inside.Clip();
  if (IsSemaphore(view.type)) return CountsOf(inside, now);
  ValueCopy copy{.type = view.type, .shape = view.shape()};
  if (!view.buffer->has_values() || view.elements() == 0) return copy;

  // Where the elements that exist go, in an array of the whole view's shape.
  const int bytes = ValueBytesOf(view.type);
  View in_copy = View::RowMajor(copy.shape, bytes == 4   ? ElementType::kI32
                                            : bytes == 2 ? ElementType::kI16
                                                         : ElementType::kI8);
  for (int d = 0; d < view.rank(); ++d) in_copy.dims[d].size = inside.dims[d].size;
  const Footprint source(inside);
  const auto spread = [&](std::string packed, char padding) {
    if (BitsOf(view.type) < 8) {
      std::string unpacked(inside.elements(), 0);
      UnpackElements(BytesIn(unpacked), BytesIn(packed), inside.elements(), BitsOf(view.type));
      packed = std::move(unpacked);
    }
    if (!view.ReachesIntoPadding()) return packed;
    std::string all(view.elements() * bytes, padding);
    if (inside.elements() > 0) Footprint(in_copy).Scatter(BytesIn(packed), BytesIn(all));
    return all;
  };
  std::string data(source.bytes(), 0);
  std::string shadow(source.bytes(), 0);
  if (inside.elements() > 0) {
    const QuietGate quiet(fills_with_ones);
    const ReadLease lease = quiet.gate.ReadUnannounced(source, nullptr);
    lease.CopyTo(BytesIn(data));
    lease.CopyShadowTo(BytesIn(shadow));
  }
  copy.data = spread(std::move(data), 0);
  if (view.ReachesIntoPadding() || shadow.find_first_not_of('\0') != std::string::npos)
    copy.undefined = spread(std::move(shadow), 1);
  return copy;
}

bool IsUnwritten(Buffer& buffer, int64_t bit, bool fills_with_ones) {
  if (!buffer.has_values()) return false;
  const View element{
      .buffer = &buffer, .type = buffer.type, .offset = bit - bit % BitsOf(buffer.type)};
  const QuietGate quiet(fills_with_ones);
  const ReadLease lease = quiet.gate.ReadUnannounced(Footprint(element), nullptr);
  uint32_t shadow = 0;
  lease.CopyShadowTo(reinterpret_cast<std::byte*>(&shadow));
  // Undefined data that was stored there has an origin, even for this gate.
  return shadow != 0 && lease.origin() == kDefined;
}

int64_t CountOf(const Semaphore& semaphore, Cycles now) {
  int64_t count = semaphore.arrived - semaphore.consumed;
  for (const Arrival& arrival : semaphore.under_way) {
    if (arrival.arrives_at <= now) count += arrival.amount;
  }
  return count;
}

std::optional<Overlap> FindOverlap(const Access& access, std::span<const BitRange> bits) {
  std::optional<Overlap> overlap;
  int64_t position = 0;
  // Where several runs have the bit, as in a scatter, the last one stays.
  ForEachRunOf(access, [&](BitRange run) {
    const auto met = std::ranges::upper_bound(bits, run.begin, {}, &BitRange::end);
    if (met != bits.end() && met->begin < run.end) {
      const int64_t bit = std::max(met->begin, run.begin);
      if (!overlap || bit <= overlap->bit) overlap = Overlap{bit, position + bit - run.begin};
    }
    position += run.end - run.begin;
  });
  return overlap;
}

int64_t BitAtPosition(const Access& access, int64_t position) {
  int64_t bit = 0;
  ForEachRunOf(access, [&](BitRange run) {
    if (position >= 0) bit = run.begin + position;
    position -= run.end - run.begin;
  });
  return bit;
}

Extent Extent::Of(const Access& access) {
  BitRange bounds{std::numeric_limits<int64_t>::max(), 0};
  int64_t bits = 0;
  if (access.view != nullptr && access.view->elements() > 0) {
    bounds = Footprint(*access.view).Bounds();
    bits = access.view->bits();
  }
  for (const BitRange run : access.runs) {
    bounds = {std::min(bounds.begin, run.begin), std::max(bounds.end, run.end)};
    bits += run.end - run.begin;
  }
  if (bits == 0) return {};
  const int width = BitsOf(access.buffer->type);
  return {bounds.begin / width, (bounds.end - 1) / width, CeilDiv(bits, width)};
}

}  // namespace pallas_sim::debug
