#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

namespace pallas_sim {

// Integers are signless, as in the IR: the op says how to read them. MLIR's `index` is kI32.
enum class ElementType : uint8_t {
  kI1,
  kI2,
  kI4,
  kI8,
  kI16,
  kI32,
  kF4E2M1FN,
  kF8E3M4,
  kF8E4M3,
  kF8E4M3FN,
  kF8E4M3FNUZ,
  kF8E4M3B11FNUZ,
  kF8E5M2,
  kF8E5M2FNUZ,
  kF8E5M3FNU,
  kF8E8M0FNU,
  kBF16,
  kF16,
  kF32,
  kSemaphore,
  kDmaSemaphore,
};

constexpr bool IsInteger(ElementType type) { return type <= ElementType::kI32; }
constexpr bool IsSemaphore(ElementType type) { return type >= ElementType::kSemaphore; }
constexpr bool IsFloat(ElementType type) { return !IsInteger(type) && !IsSemaphore(type); }

// The width in memory, where types under 8 bits are packed, lowest bits first.
constexpr int BitsOf(ElementType type) {
  using enum ElementType;
  switch (type) {
    case kI1:
      return 1;
    case kI2:
      return 2;
    case kI4:
    case kF4E2M1FN:
      return 4;
    case kI16:
    case kBF16:
    case kF16:
      return 16;
    case kI32:
    case kF32:
    case kSemaphore:
    case kDmaSemaphore:
      return 32;
    default:
      return 8;
  }
}

// The width in a value, where a type under 8 bits takes the low bits of a byte and the rest are 0.
constexpr int ValueBytesOf(ElementType type) { return (BitsOf(type) + 7) / 8; }

// As the IR spells it: "bf16", "f8E4M3FN".
std::string_view NameOf(ElementType type);
std::optional<ElementType> ElementTypeNamed(std::string_view name);

}  // namespace pallas_sim
