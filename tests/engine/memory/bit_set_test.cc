#include "memory/bit_set.h"

#include <algorithm>
#include <random>
#include <vector>

#include "gtest/gtest.h"

namespace pallas_sim {
namespace {

TEST(BitSet, AgreesWithAnArrayOfFlags) {
  std::mt19937 random(1);
  for (int trial = 0; trial < 60; ++trial) {
    const int64_t size = trial % 3 == 0 ? 8192 : 1 + random() % 9000;
    BitSet set(size, trial % 2 == 0);
    std::vector<char> flags(size, trial % 2 == 0 ? 1 : 0);
    // Half of the bounds fall on those of words, of pages and of the whole set.
    const auto bound = [&] {
      const int64_t unit = random() % 2 == 0 ? 1 : int64_t{64} << random() % 8;
      return std::min<int64_t>(size, random() % (size + unit) / unit * unit);
    };
    for (int step = 0; step < 40; ++step) {
      const auto [begin, end] = std::minmax({bound(), bound()});
      const bool member = random() % 2 == 0;
      set.Assign(begin, end, member);
      std::fill(flags.begin() + begin, flags.begin() + end, member);

      const auto [from, to] = std::minmax({bound(), bound()});
      std::vector<char> seen = flags;
      std::fill(seen.begin() + from, seen.begin() + to, 0);
      set.ForEachRange(from, to, [&](int64_t first, int64_t last) {
        std::fill(seen.begin() + first, seen.begin() + last, 1);
      });
      ASSERT_TRUE(seen == flags) << "trial " << trial << ", step " << step;
      ASSERT_EQ(set.empty(), std::ranges::count(flags, 1) == 0);
    }
  }
}

}  // namespace
}  // namespace pallas_sim
