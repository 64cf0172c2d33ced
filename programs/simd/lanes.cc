#include "programs/simd/lanes.h"

#include "programs/simd/float_format.h"

namespace pallas_sim::simd {
namespace {

constexpr uint32_t kE8M0NaN = 0xFF;
// 2^-127, the least e8m0, is subnormal in f32.
constexpr uint32_t kLeastE8M0 = 0x0040'0000;

uint32_t DecodeE8M0(uint32_t code) {
  const uint32_t bits = code == 0 ? kLeastE8M0 : code << kF32MantissaBits;
  return code == kE8M0NaN ? kF32NaN : bits;
}

// The type has no zero, sign or infinity: each becomes NaN. Ties round up.
uint32_t EncodeE8M0(uint32_t bits) {
  const uint32_t code = bits < kLeastE8M0 * 3 / 2 ? 0 : (bits + kLeastE8M0) >> kF32MantissaBits;
  return bits - 1 >= kF32Infinity - 1 ? kE8M0NaN : code;
}

uint32_t EncodeE5M3(uint32_t bits) {
  constexpr FloatFormat kFormat = FormatOf(ElementType::kF8E5M3FNU);
  return bits > kF32Sign ? kFormat.nan : kFormat.Encode(bits);
}

template <typename Word>
Kernel IntegerWidening(int bits, Reading reading) {
  if (reading == Reading::kUnsigned) return Kernel::Map([](Word x) -> uint32_t { return x; });
  const auto extend = [unused = 32 - bits](uint32_t x) {
    return static_cast<int32_t>(x << unused) >> unused;
  };
  if (reading == Reading::kSigned) return Kernel::Map([extend](Word x) { return extend(x); });
  return Kernel::Map([extend](Word x) { return static_cast<float>(extend(x)); });
}

Kernel FloatWidening(ElementType type) {
  switch (type) {
    case ElementType::kF32:
      return {};
    case ElementType::kBF16:
      return Kernel::Map([](uint16_t x) { return uint32_t{x} << 16; });
    case ElementType::kF16:
      return Kernel::Map([](uint16_t x) { return FormatOf(ElementType::kF16).Decode(x); });
    case ElementType::kF8E8M0FNU:
      return Kernel::Map([](uint8_t x) { return DecodeE8M0(x); });
    default:
      return Kernel::Map([format = FormatOf(type)](uint8_t x) { return format.Decode(x); });
  }
}

Kernel FloatNarrowing(ElementType type) {
  switch (type) {
    case ElementType::kBF16:
      return Kernel::Map([](uint32_t x) -> uint16_t { return RoundedToBf16(x) >> 16; });
    case ElementType::kF16:
      return Kernel::Map(
          [](uint32_t x) -> uint16_t { return FormatOf(ElementType::kF16).Encode(x); });
    case ElementType::kF8E5M3FNU:
      return Kernel::Map([](uint32_t x) -> uint8_t { return EncodeE5M3(x); });
    case ElementType::kF8E8M0FNU:
      return Kernel::Map([](uint32_t x) -> uint8_t { return EncodeE8M0(x); });
    default:
      return Kernel::Map(
          [format = FormatOf(type)](uint32_t x) -> uint8_t { return format.Encode(x); });
  }
}

uint32_t ConvertOne(const Kernel& conversion, uint32_t input) {
  uint32_t output = 0;
  Convert(conversion, BytesOf(&input), BytesOf(&output), 1);
  return output;
}

}  // namespace

Kernel Widening(ElementType type, Reading reading) {
  if (reading == Reading::kFloat && IsFloat(type)) return FloatWidening(type);
  if (ValueBytesOf(type) == 1) return IntegerWidening<uint8_t>(BitsOf(type), reading);
  if (ValueBytesOf(type) == 2) return IntegerWidening<uint16_t>(BitsOf(type), reading);
  if (reading != Reading::kFloat) return {};
  return Kernel::Map([](int32_t x) { return static_cast<float>(x); });
}

Kernel Narrowing(ElementType type, Reading reading) {
  if (ValueBytesOf(type) == kLaneBytes) return {};
  if (reading == Reading::kFloat) return FloatNarrowing(type);
  if (ValueBytesOf(type) == 2) return Kernel::Map([](uint32_t x) -> uint16_t { return x; });
  return Kernel::Map([mask = AllBitsOf(type)](uint32_t x) -> uint8_t { return x & mask; });
}

uint32_t Widen(ElementType type, Reading reading, uint32_t bits) {
  return ConvertOne(Widening(type, reading), bits);
}

uint32_t Narrow(ElementType type, Reading reading, uint32_t lane) {
  return ConvertOne(Narrowing(type, reading), lane);
}

void Convert(const Kernel& conversion, const std::byte* input, std::byte* output, int64_t count) {
  if (conversion) {
    conversion({input}, output, count);
  } else {
    std::memcpy(output, input, count * kLaneBytes);
  }
}

}  // namespace pallas_sim::simd
