#include "dma/fabric.h"

#include <algorithm>
#include <cmath>
#include <span>
#include <vector>

#include "absl/container/inlined_vector.h"

namespace pallas_sim {
namespace {

// Something that serves one transfer at a time, in the order in which they were booked. Its time
// keeps fractions of a cycle, or many small transfers would each be rounded up.
class Port {
 public:
  // Returns when the transfer's turn comes.
  double Take(double ready_at, double cycles) {
    const double begin = std::max(ready_at, free_at_);
    free_at_ = begin + cycles;
    return begin;
  }

 private:
  double free_at_ = 0;
};

using LinkNumbers = absl::InlinedVector<int, 4>;

// One direction of a link, which serves transfers in the order in which they reach it. One from
// afar is booked long before that, and a near one can then overtake it. The far one's times have
// been given out by then, so what it loses delays those after it.
class LinkPort {
 public:
  Cycles TurnOf(Cycles arrival) const {
    return std::max(arrival, arrival < last_arrival_ ? free_before_last_ : free_at_);
  }

  // What a transfer that is booked already loses to a new one.
  struct Loss {
    Cycles cycles = 0;
    // The links on which it has come.
    LinkNumbers behind;
  };

  // Only a transfer that has `behind` links can lose anything, and only once.
  Loss Take(Cycles arrival, const LinkUse& use, std::span<const int> behind) {
    if (arrival < last_arrival_) {
      const Cycles delay = std::max<Cycles>(0, use.end - last_begin_);
      last_begin_ += delay;
      free_at_ += delay;
      free_before_last_ = use.end;
      return {delay, delay > 0 ? std::exchange(behind_last_, {}) : LinkNumbers()};
    }
    const Cycles shared = use.begin - std::max(arrival, last_begin_);
    free_before_last_ = std::exchange(free_at_, use.end);
    last_arrival_ = arrival;
    last_begin_ = use.begin;
    return {shared, std::exchange(behind_last_, {behind.begin(), behind.end()})};
  }

  // Returns when the link is free then.
  Cycles Postpone(Cycles delay) { return free_at_ += delay; }

 private:
  Cycles free_at_ = 0;
  // Of the transfer that reaches the link last, and of those before it.
  Cycles last_arrival_ = 0;
  Cycles last_begin_ = 0;
  Cycles free_before_last_ = 0;
  LinkNumbers behind_last_;
};

// HBM, which reads and writes share.
struct Hbm {
  Port port;
  // The bytes read less the bytes written, as far as they have yet to meet the other kind.
  double unmatched_bytes = 0;
  Cycles launch_begin = 0;
  // When the latest write's data moves.
  double write_begin = 0;
  double write_end = 0;
};

struct StreamEngine {
  Port inward;
  Port outward;
  Cycles last_write_at = 0;
};

struct DevicePorts {
  // Each device has its share of the chip's HBM to itself.
  Hbm hbm;
  Port on_chip;
  // This joins it to the other device of the chip.
  Port sibling;
  // By SparseCore, then subcore. Empty until the first stream.
  std::vector<StreamEngine> streams;
};

constexpr int kLinksPerChip = 6;

Cycles Ceil(double time) { return static_cast<Cycles>(std::ceil(time)); }

bool IsOffChip(const Access& access) {
  return access.buffer != nullptr &&
         (access.buffer->LoadsHbm() || access.buffer->space == MemorySpace::kHost);
}

// The chip keeps the rows of one tile together, so a window that is narrower than its array has
// longer runs there than it has in row-major order.
int64_t RowsPerRun(const Access& access, int64_t run_bytes) {
  if (access.view == nullptr || access.view->rank() < 2) return 1;
  const View& view = *access.view;
  const int64_t row_bytes = CeilDiv(view.dims.back().size * BitsOf(view.type), 8);
  if (run_bytes > row_bytes) return 1;
  return std::clamp<int64_t>(view.dims[view.rank() - 2].size, 1, access.buffer->tile.rows);
}

// A TensorCore's tiles move whole, so rows that do not fill the lanes bring their padding along.
double LanePadding(const Access& access) {
  if (access.view == nullptr || access.view->rank() < 2) return 1;
  const int64_t columns = std::max<int64_t>(1, access.view->dims.back().size);
  return static_cast<double>(RoundUp(columns, access.buffer->tile.columns)) /
         static_cast<double>(columns);
}

const Access& FarEnd(const Transfer& transfer) {
  return IsOffChip(transfer.write) ? transfer.write : transfer.read;
}

// The length of a transfer's contiguous runs, as the chip lays the array out.
int64_t RunBytes(const Transfer& transfer) {
  const int64_t run = transfer.run_bytes > 0 ? transfer.run_bytes : transfer.bytes;
  const bool strided = transfer.rows == 0 && run < transfer.bytes;
  return std::max<int64_t>(1, strided ? run * RowsPerRun(FarEnd(transfer), run) : run);
}

// What the transfer moves: its padding too, or each of its runs rounded up to whole granules.
double MovedBytes(const Transfer& transfer, int64_t granule) {
  const auto bytes = static_cast<double>(transfer.bytes);
  const double padding =
      transfer.issuer.kind == CoreKind::kTensorCore ? LanePadding(FarEnd(transfer)) : 1;
  const int64_t run = RunBytes(transfer);
  return bytes *
         std::max(padding, static_cast<double>(RoundUp(run, granule)) / static_cast<double>(run));
}

}  // namespace

struct Fabric::State {
  // From when data flows until the last of it has.
  struct Span {
    double begin = 0;
    double end = 0;
  };

  static Span Through(Port& port, double ready_at, double cycles) {
    const double begin = port.Take(ready_at, cycles);
    return {begin, begin + cycles};
  }

  Span ThroughHbm(int device, double ready_at, double bytes) {
    return Through(devices[device].hbm.port, ready_at, bytes / hbm_bytes_per_cycle);
  }

  static TransferTimes TimesOf(Span span) {
    return {.flows_at = Ceil(span.begin), .read_at = Ceil(span.end), .written_at = Ceil(span.end)};
  }

  TransferTimes BookLocal(const Transfer& transfer, Cycles start) {
    const Chip::Dma& dma = chip.dma;
    const int device = transfer.issuer.device;
    const double bytes = MovedBytes(transfer, dma.granule_bytes);
    const bool reads_hbm = IsOffChip(transfer.read);
    const bool writes_hbm = IsOffChip(transfer.write);
    // A pipeline reads the blocks of an array in VMEM where they lie.
    if (transfer.kind == TransferKind::kPipeline && transfer.read.buffer->is_kept_on_chip) {
      return {.flows_at = start, .read_at = start, .written_at = start};
    }
    if (!reads_hbm && !writes_hbm) {
      return TimesOf(Through(devices[device].on_chip,
                             static_cast<double>(start + dma.on_chip_latency),
                             bytes / dma.on_chip_bytes_per_cycle));
    }
    Hbm& hbm = devices[device].hbm;
    const double doublings =
        std::log2(std::max(1.0, bytes / static_cast<double>(dma.granule_bytes)));
    const double latency = static_cast<double>(reads_hbm ? dma.read_latency : dma.write_latency) +
                           doublings * dma.latency_per_doubling;
    auto ready_at = static_cast<double>(start) + latency;
    // A read makes no headway on its start while a write's data moves.
    if (reads_hbm && hbm.write_begin < ready_at) {
      const double since = std::max(hbm.write_begin, static_cast<double>(start));
      ready_at +=
          std::clamp(hbm.write_end - since, 0.0, static_cast<double>(dma.longest_read_delay));
    }
    const auto runs = static_cast<double>(CeilDiv(transfer.bytes, RunBytes(transfer)));
    double cycles = 0;
    if (reads_hbm) cycles += CyclesInHbm(hbm, bytes, 1) + runs * dma.run_cycles;
    if (writes_hbm) cycles += CyclesInHbm(hbm, -bytes, dma.write_speed) + runs * dma.run_cycles;
    const Span span = Through(hbm.port, ready_at, cycles);
    if (writes_hbm) {
      if (span.begin > hbm.write_end) hbm.write_begin = span.begin;
      hbm.write_end = span.end;
    }
    return TimesOf(span);
  }

  // Written bytes are negative.
  double CyclesInHbm(Hbm& hbm, double bytes, double speed) const {
    const double matched = bytes * hbm.unmatched_bytes < 0
                               ? std::min(std::abs(bytes), std::abs(hbm.unmatched_bytes))
                               : 0;
    hbm.unmatched_bytes += bytes;
    return (std::abs(bytes) / speed + matched * chip.dma.turnaround) / hbm_bytes_per_cycle;
  }

  TransferTimes BookStream(const Transfer& transfer, Cycles start) {
    const Chip::SparseCore& sparse = chip.sparse_core;
    const CoreId& core = transfer.issuer;
    std::vector<StreamEngine>& engines = devices[core.device].streams;
    engines.resize(static_cast<size_t>(sparse.per_device) * sparse.subcores);
    StreamEngine& engine = engines[core.core * sparse.subcores + core.subcore];

    const double bytes = MovedBytes(transfer, sparse.granule_bytes);
    const double cycles = std::max(bytes / sparse.stream_bytes_per_cycle,
                                   static_cast<double>(transfer.rows) * sparse.stream_row_cycles);
    const bool outward =
        transfer.kind == TransferKind::kPush || transfer.kind == TransferKind::kScatter;
    const bool uses_hbm = IsOffChip(transfer.read) || IsOffChip(transfer.write);
    const Cycles latency = uses_hbm ? sparse.stream_latency : sparse.stream_latency / 4;
    const auto ready_at = static_cast<double>(start + (outward ? 0 : latency));
    Span span = Through(outward ? engine.outward : engine.inward, ready_at, cycles);
    // HBM is booked from when the stream was ready, so that one subcore's queue delays no other.
    if (uses_hbm) span.end = std::max(span.end, ThroughHbm(core.device, ready_at, bytes).end);

    TransferTimes times = TimesOf(span);
    if (outward) {
      times.written_at = std::max(times.read_at + latency, engine.last_write_at);
      engine.last_write_at = times.written_at;
    }
    return times;
  }

  // A transfer's head moves on a hop at a time, and one that waits for a link keeps those behind.
  // Returns how late it ends in the place of others.
  Cycles BookRoute(const std::vector<Link>& route, Cycles ready_at, Cycles cycles,
                   TransferTimes& times) {
    const Cycles hop = chip.interconnect.signal_hop_latency;
    absl::InlinedVector<Cycles, 8> arrivals;
    LinkNumbers numbers;
    bool waits = false;
    times.links.reserve(route.size());
    for (const Link& link : route) {
      const LinkPort& port = links[numbers.emplace_back(NumberOf(link))];
      const Cycles begin = port.TurnOf(arrivals.emplace_back(ready_at));
      waits |= begin > ready_at;
      times.links.push_back({link, begin, 0});
      ready_at = begin + hop;
    }
    Cycles end = times.links.back().begin + cycles;
    Cycles late = 0;
    for (size_t i = route.size(); i-- > 0; end -= hop) {
      times.links[i].end = end;
      // Taking turns already costs a transfer that waits as much as sharing would.
      const std::span<const int> behind(numbers.data(), waits ? 0 : i);
      const LinkPort::Loss loss = links[numbers[i]].Take(arrivals[i], times.links[i], behind);
      late = std::max(late, Settle(loss, cycles, end));
    }
    return late;
  }

  // On the chip, two transfers that meet on a link advance side by side, and the one from afar
  // keeps the links behind it for longer. Its times and its followers' have been given out, so the
  // new one, which takes `cycles` and would leave at `end`, is late in their place. Whoever waits
  // for them all then waits as long as on the chip.
  Cycles Settle(const LinkPort::Loss& loss, Cycles cycles, Cycles end) {
    const Cycles lost = std::min(loss.cycles, cycles);
    Cycles others_end = end;
    for (const int link : loss.behind)
      others_end = std::max(others_end, links[link].Postpone(lost));
    // It answers for its own sharing and for one follower, and not for a long queue.
    return std::min(others_end - end, 2 * lost);
  }

  // A remote transfer leaves the receiver's HBM alone, which a link hardly loads: so what a device
  // does by itself never depends on how far the others have got.
  TransferTimes BookRemote(const Transfer& transfer, Cycles start) {
    const Chip::Interconnect& net = chip.interconnect;
    const int device = transfer.issuer.device;
    const double bytes = MovedBytes(transfer, chip.dma.granule_bytes);
    Cycles ready_at = start + net.latency / 2;
    if (IsOffChip(transfer.read)) {
      ready_at = Ceil(ThroughHbm(device, static_cast<double>(ready_at), bytes).begin);
    }
    const std::vector<Link> route = topology.Route(device, transfer.receiver.device);
    if (route.empty()) {
      // The two devices of a chip are joined by as much as all of its links together.
      return TimesOf(Through(devices[device].sibling, static_cast<double>(ready_at),
                             bytes / (kLinksPerChip * link_bytes_per_cycle)));
    }
    TransferTimes times;
    const Cycles late =
        BookRoute(route, ready_at, std::max<Cycles>(1, Ceil(bytes / link_bytes_per_cycle)), times);
    times.flows_at = times.links.front().begin;
    times.read_at = times.links.front().end;
    const auto hops = static_cast<Cycles>(route.size());
    times.written_at = late + std::max(times.links.back().end,
                                       times.read_at + net.latency / 2 + hops * net.hop_latency);
    return times;
  }

  static int NumberOf(const Link& link) {
    return link.from_chip * kLinksPerChip + link.axis * 2 + (link.forward ? 1 : 0);
  }

  const Chip& chip;
  const Topology& topology;
  double hbm_bytes_per_cycle = chip.DeviceHbmBytesPerCycle();
  double link_bytes_per_cycle = chip.link_bytes_per_second / chip.clock_hz;
  std::vector<DevicePorts> devices = std::vector<DevicePorts>(topology.device_count());
  std::vector<LinkPort> links = std::vector<LinkPort>(devices.size() * kLinksPerChip);
};

Fabric::Fabric(const Chip& chip, const Topology& topology) : state_(new State{chip, topology}) {}

Fabric::~Fabric() = default;

TransferTimes Fabric::Book(const Transfer& transfer, Cycles extra_latency) {
  const Cycles start = transfer.started_at + extra_latency;
  switch (transfer.kind) {
    case TransferKind::kRemote:
      if (transfer.receiver.device == transfer.issuer.device) break;
      return state_->BookRemote(transfer, start);
    case TransferKind::kPush:
    case TransferKind::kPull:
    case TransferKind::kGather:
    case TransferKind::kScatter:
      if (transfer.issuer.kind == CoreKind::kTensorCore) break;
      return state_->BookStream(transfer, start);
    case TransferKind::kDma:
    case TransferKind::kPipeline:
      break;
  }
  return state_->BookLocal(transfer, start);
}

void Fabric::NoteLaunch(int device, Cycles begin) {
  Hbm& hbm = state_->devices[device].hbm;
  if (std::exchange(hbm.launch_begin, begin) != begin) hbm.unmatched_bytes = 0;
}

void Fabric::SwapPorts(int device, Fabric& other) {
  std::swap(state_->devices[device], other.state_->devices[device]);
}

void Fabric::ContinueFrom(const Fabric& other) {
  state_->devices = other.state_->devices;
  state_->links = other.state_->links;
}

Cycles Fabric::SignalLatency(const CoreId& from, const CoreId& to) const {
  if (from == to) return 0;
  const Chip& chip = state_->chip;
  const auto hops = static_cast<Cycles>(state_->topology.Route(from.device, to.device).size());
  return chip.dma.signal_latency + hops * chip.interconnect.signal_hop_latency;
}

}  // namespace pallas_sim
