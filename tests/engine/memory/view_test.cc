#include "memory/view.h"

#include <gmock/gmock.h>

#include <numeric>
#include <random>
#include <vector>

#include "memory/footprint.h"

namespace pallas_sim {
namespace {

using testing::ElementsAre;

// The oracle: for each element in row-major order, the buffer's bits that it is made of.
struct PlainRef {
  Shape shape;
  std::vector<std::vector<int64_t>> elements;

  int64_t Inner(int dim) const { return ElementCount(Shape(shape.begin() + dim + 1, shape.end())); }

  // Keeps the element at `index` of `dim` for each of `indices`.
  PlainRef Taken(int dim, const std::vector<int64_t>& indices) const {
    PlainRef result{.shape = shape};
    result.shape[dim] = std::ssize(indices);
    const int64_t inner = Inner(dim);
    for (auto outer = elements.begin(); outer != elements.end(); outer += shape[dim] * inner) {
      for (const int64_t index : indices) {
        result.elements.insert(result.elements.end(), outer + index * inner,
                               outer + (index + 1) * inner);
      }
    }
    return result;
  }

  PlainRef Sliced(int dim, int64_t start, int64_t size, int64_t step) const {
    std::vector<int64_t> indices(size);
    for (int64_t i = 0; i < size; ++i) indices[i] = start + i * step;
    return Taken(dim, indices);
  }

  // Row 2i has the low half, and row 2i + 1 the high half.
  PlainRef Widened(int dim) const {
    PlainRef result = Sliced(dim, 0, shape[dim] / 2, 2);
    const PlainRef high = Sliced(dim, 1, shape[dim] / 2, 2);
    for (size_t i = 0; i < high.elements.size(); ++i) {
      std::ranges::copy(high.elements[i], std::back_inserter(result.elements[i]));
    }
    return result;
  }

  PlainRef Narrowed(int dim) const {
    std::vector<int64_t> twice(2 * shape[dim]);
    for (size_t i = 0; i < twice.size(); ++i) twice[i] = static_cast<int64_t>(i / 2);
    PlainRef result = Taken(dim, twice);
    for (int64_t i = 0; i < std::ssize(result.elements); ++i) {
      std::vector<int64_t>& bits = result.elements[i];
      const auto middle = bits.begin() + std::ssize(bits) / 2;
      const bool is_high = i / Inner(dim) % 2 == 1;
      bits = is_high ? std::vector(middle, bits.end()) : std::vector(bits.begin(), middle);
    }
    return result;
  }

  std::vector<int64_t> Bits() const {
    std::vector<int64_t> all;
    for (const auto& element : elements) std::ranges::copy(element, std::back_inserter(all));
    return all;
  }
};

constexpr auto kTypes =
    std::to_array({ElementType::kI4, ElementType::kI8, ElementType::kI16, ElementType::kI32});

// A view and its oracle, changed alike.
class RandomChain {
 public:
  explicit RandomChain(uint64_t seed) : random_(seed), type_(Below(kTypes.size())) {
    buffer_.type = kTypes.at(type_);
    buffer_.shape = {1 + Below(3), int64_t{4} << Below(2), 2 + 2 * Below(3)};
    bytes_.resize(buffer_.bytes());
    for (std::byte& byte : bytes_) byte = static_cast<std::byte>(Below(256));
    buffer_.data = bytes_.data();
    view = View::Of(buffer_);
    plain.shape = buffer_.shape;
    const int width = BitsOf(buffer_.type);
    for (int64_t bit = 0; bit < buffer_.bits(); bit += width) {
      std::vector<int64_t>& bits = plain.elements.emplace_back(width);
      std::iota(bits.begin(), bits.end(), bit);
    }
    for (int64_t steps = Below(7); steps > 0; --steps) Step();
  }

  int64_t Below(int64_t limit) { return static_cast<int64_t>(random_() % limit); }
  const std::vector<std::byte>& bytes() const { return bytes_; }

  View view;
  PlainRef plain;

 private:
  void Step() {
    const int rows = view.rank() - 2;
    const int64_t choice = Below(4);
    if (choice == 0) {
      Slice(static_cast<int>(Below(view.rank())));
    } else if (choice == 1) {
      Reshape();
    } else if (choice == 2 && type_ + 1 < std::ssize(kTypes) && plain.shape[rows] % 2 == 0) {
      view = view.Bitcast(kTypes.at(++type_), rows);
      plain = plain.Widened(rows);
    } else if (choice == 3 && type_ > 0) {
      view = view.Bitcast(kTypes.at(--type_), rows);
      plain = plain.Narrowed(rows);
    }
  }

  void Slice(int dim) {
    const int64_t start = Below(plain.shape[dim]);
    const int64_t step = 1 + Below(3);
    const int64_t most = CeilDiv(plain.shape[dim] - start, step);
    const int64_t size = most - Below(most) / 2;
    view.Slice(dim, start, size, step, nullptr);
    plain = plain.Sliced(dim, start, size, step);
  }

  void Reshape() {
    int64_t left = std::ssize(plain.elements);
    plain.shape.clear();
    for (int64_t dims = 1 + Below(3); dims > 0; --dims) {
      plain.shape.push_back(std::gcd(left, 1 + Below(12)));
      left /= plain.shape.back();
    }
    plain.shape.push_back(left);
    view = view.Reshaped(plain.shape);
  }

  std::mt19937_64 random_;
  int64_t type_;
  Buffer buffer_;
  std::vector<std::byte> bytes_;
};

bool BitAt(const std::vector<std::byte>& bytes, int64_t bit) {
  return (bytes[bit / 8] >> (bit % 8) & std::byte{1}) != std::byte{0};
}

constexpr uint64_t kChains = 3000;

TEST(ChainOfViews, VisitsTheBitsThatAPlainTableNames) {
  for (uint64_t seed = 0; seed < kChains; ++seed) {
    RandomChain chain(seed);
    std::vector<int64_t> bits;
    const auto collect = [&](pallas_sim::Run run) {
      for (int64_t bit = run.begin; bit < run.end; ++bit) bits.push_back(bit);
    };
    const std::vector<int64_t> expected = chain.plain.Bits();
    ForEachRun(chain.view, collect);
    ASSERT_EQ(bits, expected) << "seed " << seed;
    bits.clear();
    const int64_t begin = chain.Below(std::ssize(expected));
    ForEachRun(chain.view, {begin, std::ssize(expected)}, collect);
    ASSERT_EQ(bits, std::vector(expected.begin() + begin, expected.end())) << "seed " << seed;
  }
}

TEST(ChainOfViews, ReadsAndWritesThoseBitsAndNoOthers) {
  for (uint64_t seed = 0; seed < kChains; ++seed) {
    const RandomChain chain(seed);
    const std::vector<int64_t> bits = chain.plain.Bits();
    std::vector<std::byte> expected = chain.bytes();
    std::vector<std::byte> stream(chain.view.bytes());
    Footprint(chain.view).Read(stream.data());
    for (int64_t i = 0; i < std::ssize(bits); ++i) {
      ASSERT_EQ(BitAt(stream, i), BitAt(chain.bytes(), bits[i])) << "seed " << seed;
      expected[bits[i] / 8] ^= std::byte{1} << (bits[i] % 8);
    }
    for (std::byte& byte : stream) byte = ~byte;
    Footprint(chain.view).Write(stream.data());
    ASSERT_EQ(chain.bytes(), expected) << "seed " << seed;
  }
}

class TwelveRows : public testing::Test {
 protected:
  View Rows(int64_t start, int64_t size) {
    buffer_.shape = {12, 128};
    buffer_.tile = {8, 128};
    View view = View::Of(buffer_);
    view.Slice(0, start, size, 1, nullptr);
    return view;
  }

 private:
  Buffer buffer_;
};

TEST_F(TwelveRows, ASliceThatFillsTheLastTileReachesIntoPadding) {
  View view = Rows(8, 8);
  EXPECT_FALSE(view.overrun.has_value());
  EXPECT_TRUE(view.ReachesIntoPadding());
  view.Clip();
  EXPECT_THAT(view.shape(), ElementsAre(4, 128));
}

TEST_F(TwelveRows, AnyOtherSliceThatLeavesThemIsOutOfBounds) {
  EXPECT_TRUE(Rows(8, 9).overrun.has_value());
  EXPECT_TRUE(Rows(6, 8).overrun.has_value());
  EXPECT_TRUE(Rows(12, 4).overrun.has_value());
  EXPECT_TRUE(Rows(-1, 2).overrun.has_value());
}

TEST_F(TwelveRows, AnEmptySliceMayStartAnywhere) { EXPECT_FALSE(Rows(99, 0).overrun.has_value()); }

}  // namespace
}  // namespace pallas_sim
