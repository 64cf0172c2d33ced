#include "dma/fabric.h"

#include <gmock/gmock.h>

#include <map>
#include <random>
#include <ranges>

namespace pallas_sim {
namespace {

constexpr int64_t kKiB = 1024;

class Slice {
 public:
  Slice(const char* name, int devices)
      : chip_(*LoadChip(name)),
        topology_(*Topology::Create(chip_, devices, "")),
        fabric_(chip_, topology_) {
    vmem_.space = MemorySpace::kVmem;
  }

  const Chip& chip() const { return chip_; }
  TransferTimes Book(const Transfer& transfer, Cycles delay = 0) {
    return fabric_.Book(transfer, delay);
  }

  Transfer Fetch(int64_t bytes, int device = 0) const {
    return {.issuer = {.device = device},
            .receiver = {.device = device},
            .read = {.buffer = &hbm_},
            .write = {.buffer = &vmem_},
            .bytes = bytes,
            .run_bytes = bytes};
  }

  Transfer Send(int64_t bytes, int from, int to) const {
    Transfer transfer = Fetch(bytes, from);
    transfer.kind = TransferKind::kRemote;
    transfer.receiver.device = to;
    transfer.read.buffer = &vmem_;
    return transfer;
  }

  Transfer Stream(TransferKind kind, int64_t bytes, int subcore = 0) const {
    Transfer transfer = Fetch(bytes);
    transfer.kind = kind;
    transfer.issuer = transfer.receiver = {.kind = CoreKind::kVectorSubcore, .subcore = subcore};
    if (kind == TransferKind::kPush) std::swap(transfer.read, transfer.write);
    return transfer;
  }

 private:
  Chip chip_;
  Topology topology_;
  Fabric fabric_;
  Buffer hbm_;
  Buffer vmem_;
};

// The figures are those of github.com/ayaka14732/tpu-v4-latency-numbers. Its fixed part of a remote
// copy is left out: the same author's collectives take less than that allows.
TEST(Fabric, V4TakesThePublishedTimes) {
  Slice slice("v4", 4);
  EXPECT_NEAR(slice.Book(slice.Fetch(256 * kKiB)).written_at, 483.6 + 1.105 * 256, 10);
  const Cycles small = slice.Book(slice.Send(64 * kKiB, 0, 1)).written_at;
  EXPECT_NEAR(slice.Book(slice.Send(128 * kKiB, 1, 0)).written_at - small, 24.77 * 64, 10);
  EXPECT_EQ(slice.Book(slice.Send(64 * kKiB, 2, 1)).written_at - small,
            slice.chip().interconnect.hop_latency);
}

TEST(Fabric, CopiesStartedTogetherShareTheBandwidthAndPayTheLatencyOnce) {
  Slice halves("v6e", 1);
  Slice whole("v6e", 1);
  halves.Book(halves.Fetch(512 * kKiB));
  EXPECT_NEAR(halves.Book(halves.Fetch(512 * kKiB)).written_at,
              whole.Book(whole.Fetch(1024 * kKiB)).written_at,
              whole.chip().dma.run_cycles + whole.chip().dma.latency_per_doubling + 1);
}

TEST(Fabric, ShortRunsCostWholeGranules) {
  Slice strided("v6e", 1);
  Slice dense("v6e", 1);
  Transfer transfer = strided.Fetch(256 * kKiB);
  transfer.run_bytes = strided.chip().dma.granule_bytes / 4;
  Transfer whole_granules = dense.Fetch(1024 * kKiB);
  whole_granules.run_bytes = dense.chip().dma.granule_bytes;
  EXPECT_EQ(strided.Book(transfer).written_at, dense.Book(whole_granules).written_at);
}

TEST(Fabric, EachRunHasItsPrice) {
  Slice strided("7x", 1);
  Slice dense("7x", 1);
  Transfer transfer = strided.Fetch(4096 * kKiB);
  transfer.run_bytes = kKiB;
  EXPECT_NEAR(strided.Book(transfer).written_at - dense.Book(dense.Fetch(4096 * kKiB)).written_at,
              4095 * dense.chip().dma.run_cycles, 1);
}

TEST(Fabric, TheTwoDevicesOfAChipDoNotDelayEachOther) {
  Slice slice("7x", 2);
  const Cycles first = slice.Book(slice.Fetch(1024 * kKiB, 0)).written_at;
  EXPECT_EQ(slice.Book(slice.Fetch(1024 * kKiB, 1)).written_at, first);
}

TEST(Fabric, ATransferThatWaitsForItsSecondLinkKeepsItsFirst) {
  Slice slice("v4", 4);
  const TransferTimes in_the_way = slice.Book(slice.Send(1024 * kKiB, 1, 3));
  EXPECT_EQ(slice.Book(slice.Send(1024 * kKiB, 3, 1)).written_at, in_the_way.written_at);
  slice.Book(slice.Send(1024 * kKiB, 0, 3));
  const Cycles one = in_the_way.read_at - in_the_way.flows_at;
  EXPECT_GT(slice.Book(slice.Send(1024 * kKiB, 0, 1)).written_at, 3 * one);
}

TEST(Fabric, ANearTransferOvertakesAFarOneThatIsStillOnItsWay) {
  Slice alone("v4", 4);
  Slice slice("v4", 4);
  slice.Book(slice.Send(1024 * kKiB, 0, 1));
  slice.Book(slice.Send(1024 * kKiB, 0, 3));
  EXPECT_EQ(slice.Book(slice.Send(1024 * kKiB, 1, 3)).written_at,
            alone.Book(alone.Send(1024 * kKiB, 1, 3)).written_at);
}

TEST(Fabric, AFarTransferThatIsOvertakenKeepsItsFirstLinkLonger) {
  Slice slice("v4", 4);
  const TransferTimes far = slice.Book(slice.Send(1024 * kKiB, 0, 3));
  slice.Book(slice.Send(1024 * kKiB, 1, 3));
  const auto one = static_cast<double>(far.read_at - far.flows_at);
  const TransferTimes next = slice.Book(slice.Send(1024 * kKiB, 0, 1));
  EXPECT_NEAR(static_cast<double>(next.flows_at - far.flows_at) / one, 2, 0.05);
}

TEST(Fabric, ANearTransferEndsLateForThoseThatItDelaysAfterTheyWereBooked) {
  Slice slice("v4", 4);
  const TransferTimes far = slice.Book(slice.Send(1024 * kKiB, 0, 3));
  slice.Book(slice.Send(1024 * kKiB, 0, 1));
  const auto one = static_cast<double>(far.read_at - far.flows_at);
  const TransferTimes near = slice.Book(slice.Send(1024 * kKiB, 1, 3));
  EXPECT_NEAR(static_cast<double>(near.written_at - far.flows_at) / one, 3, 0.1);
}

TEST(Fabric, DelaysDoNotFeedOneAnotherInACrowdedSlice) {
  constexpr int kDevices = 64;
  Slice slice("v5p", kDevices);
  std::map<Link, Cycles> carried;
  Cycles end = 0;
  for (int offset = 1; offset < kDevices; ++offset) {
    for (int from = 0; from < kDevices; ++from) {
      const TransferTimes times =
          slice.Book(slice.Send(1024 * kKiB, from, (from + offset) % kDevices));
      end = std::max(end, times.written_at);
      for (const LinkUse& use : times.links) {
        carried[use.link] += times.links.back().end - times.links.back().begin;
      }
    }
  }
  EXPECT_LT(end, 4 * std::ranges::max(carried | std::views::values));
}

TEST(Fabric, NoLinkCarriesMoreThanItsRate) {
  Slice slice("v5p", 64);
  std::mt19937 random(2);
  std::map<Link, Cycles> carried;
  for (Cycles now = 0; now < 100'000; now += 100) {
    Transfer transfer = slice.Send(1 + random() % (256 * kKiB), random() % 64, random() % 64);
    transfer.started_at = now;
    const TransferTimes times = slice.Book(transfer);
    ASSERT_TRUE(now < times.flows_at && times.flows_at <= times.read_at &&
                times.read_at <= times.written_at);
    for (const LinkUse& use : times.links) {
      ASSERT_TRUE(use.begin < use.end && use.end <= times.written_at);
      carried[use.link] += times.links.back().end - times.links.back().begin;
    }
  }
  EXPECT_GT(carried.size(), 64 * 5) << "the transfers should use most of the links";
  for (const auto& [link, cycles] : carried) {
    EXPECT_GE(slice.Book(slice.Send(1, link.from_chip, link.to_chip), 100'000).flows_at, cycles);
  }
}

TEST(Fabric, V5eStreamsAtThePublishedRates) {
  const auto gigabytes_a_second = [](int reads, int writes) {
    Slice slice("v5e", 1);
    Transfer write = slice.Fetch(2048 * kKiB);
    std::swap(write.read, write.write);
    Cycles end = 0;
    for (int round = 0; round < 100; ++round) {
      for (int i = 0; i < reads; ++i) end = slice.Book(slice.Fetch(write.bytes)).written_at;
      for (int i = 0; i < writes; ++i) end = slice.Book(write).written_at;
    }
    return 100e-9 * static_cast<double>(write.bytes * (reads + writes)) / slice.chip().Seconds(end);
  };
  // The figures are those of github.com/RKKatakam/tpu-model.
  EXPECT_NEAR(gigabytes_a_second(1, 0), 751, 8);
  EXPECT_NEAR(gigabytes_a_second(0, 1), 655, 8);
  EXPECT_NEAR(gigabytes_a_second(1, 1), 654, 8);
  EXPECT_NEAR(gigabytes_a_second(2, 1), 680, 8);
}

TEST(Fabric, ASubcoresPushesLandInOrderHoweverTheyAreDelayed) {
  Slice slice("v6e", 1);
  const Cycles first = slice.Book(slice.Stream(TransferKind::kPush, 64 * kKiB), 5000).written_at;
  EXPECT_GE(slice.Book(slice.Stream(TransferKind::kPush, 32)).written_at, first);
  EXPECT_LT(slice.Book(slice.Stream(TransferKind::kPush, 32, 1)).written_at, first);
}

TEST(Fabric, AGatherOfShortRowsPaysForEachRow) {
  Slice slice("v6e", 1);
  Transfer gather = slice.Stream(TransferKind::kGather, 1000 * 4);
  gather.rows = 1000;
  gather.run_bytes = 4;
  const TransferTimes times = slice.Book(gather);
  EXPECT_GE(times.written_at - times.flows_at, 1000 * slice.chip().sparse_core.stream_row_cycles);
}

}  // namespace
}  // namespace pallas_sim
