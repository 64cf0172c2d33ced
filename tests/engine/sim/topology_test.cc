#include "sim/topology.h"

#include <gmock/gmock.h>

#include <cstdlib>
#include <random>

namespace pallas_sim {
namespace {

using ::testing::HasSubstr;

// The shape, or the error.
std::string Formed(const char* chip, int devices, const char* shape = "") {
  const absl::StatusOr<Topology> topology = Topology::Create(*LoadChip(chip), devices, shape);
  return topology.ok() ? topology->ToString() : std::string(topology.status().message());
}

TEST(Topology, EveryChipFormsEachPowerOfTwo) {
  for (const std::string& name : BuiltInChipNames()) {
    const Chip chip = *LoadChip(name);
    for (int devices = 1; devices <= 256; devices *= 2) {
      const absl::StatusOr<Topology> topology = Topology::Create(chip, devices, "");
      ASSERT_TRUE(topology.ok()) << topology.status();
      EXPECT_EQ(topology->device_count(), devices);
    }
  }
}

TEST(Topology, TheShapeFollowsFromTheCount) {
  EXPECT_EQ(Formed("v6e", 8), "2x4");
  EXPECT_EQ(Formed("v6e", 256), "16x16");
  EXPECT_EQ(Formed("v4", 4), "2x2x1");
  EXPECT_EQ(Formed("v5p", 32), "2x4x4");
  EXPECT_EQ(Formed("v5p", 1024), "8x8x16");
  EXPECT_EQ(Formed("v5p", 8960), "16x20x28");
  EXPECT_EQ(Formed("7x", 8), "2x2x1");
}

TEST(Topology, WhatCannotBeFormedListsTheNearestThatCan) {
  EXPECT_THAT(Formed("v6e", 6), HasSubstr("counts are 4 and 8"));
  EXPECT_THAT(Formed("7x", 3), HasSubstr("counts are 2 and 4"));
  EXPECT_THAT(Formed("v6e", 512), HasSubstr("count is 256"));
  EXPECT_THAT(Formed("v6e", -1), HasSubstr("count is 1"));
  EXPECT_THAT(Formed("v6e", 0, "4x4x4"), HasSubstr("8x8"));
  EXPECT_THAT(Formed("v5p", 0, "4x4x6"), HasSubstr("4x4x4 and 4x4x8"));
  EXPECT_THAT(Formed("v5p", 8, "2x2x1"), HasSubstr("has 4 devices, not 8"));
  EXPECT_THAT(Formed("v5p", 0, "4x"), HasSubstr("is not a topology"));
}

TEST(Topology, OnlyWholeCubesAndFullAxesWrapAround) {
  EXPECT_TRUE(Topology::Create(*LoadChip("v4"), 0, "4x4x8")->Wraps(0));
  EXPECT_FALSE(Topology::Create(*LoadChip("v4"), 0, "2x4x4")->Wraps(2));
  const Topology half_pod = *Topology::Create(*LoadChip("v5e"), 0, "8x16");
  EXPECT_FALSE(half_pod.Wraps(0));
  EXPECT_TRUE(half_pod.Wraps(1));
}

TEST(Topology, ARouteIsAShortestChainOfLinksInTheOrderOfTheAxes) {
  std::mt19937 random(1);
  for (const auto& [chip, shape] : {std::pair("v5e", "8x16"), {"v5p", "4x8x12"}, {"7x", "2x2x4"}}) {
    const Topology topology = *Topology::Create(*LoadChip(chip), 0, shape);
    for (int trial = 0; trial < 200; ++trial) {
      const int from = static_cast<int>(random() % topology.device_count());
      const int to = static_cast<int>(random() % topology.device_count());
      int at = topology.ChipOf(from);
      int distance = 0;
      for (int axis = 0; axis < 3; ++axis) {
        const int apart =
            std::abs(topology.CoordsOf(at)[axis] - topology.CoordsOf(topology.ChipOf(to))[axis]);
        distance += topology.Wraps(axis) ? std::min(apart, topology.shape()[axis] - apart) : apart;
      }
      const std::vector<Link> route = topology.Route(from, to);
      EXPECT_EQ(route.size(), distance);
      EXPECT_TRUE(std::ranges::is_sorted(route, {}, &Link::axis));
      for (const Link& link : route) EXPECT_EQ(link.from_chip, std::exchange(at, link.to_chip));
      EXPECT_EQ(at, topology.ChipOf(to));
    }
  }
}

}  // namespace
}  // namespace pallas_sim
