#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>

#include "memory/element_type.h"

// Unaligned access to the elements of a value.
namespace pallas_sim::simd {

static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "a scalar's low bytes must come first");

template <typename T>
T LoadAt(const std::byte* data, int64_t index) {
  T value;
  std::memcpy(&value, data + index * static_cast<int64_t>(sizeof(T)), sizeof(T));
  return value;
}

template <typename T>
void StoreAt(std::byte* data, int64_t index, T value) {
  std::memcpy(data + index * static_cast<int64_t>(sizeof(T)), &value, sizeof(T));
}

template <typename T>
const std::byte* BytesOf(const T* data) {
  return reinterpret_cast<const std::byte*>(data);
}

template <typename T>
std::byte* BytesOf(T* data) {
  return reinterpret_cast<std::byte*>(data);
}

constexpr uint32_t LowBits(int count) { return count >= 32 ? ~0U : (1U << count) - 1; }
constexpr uint32_t AllBitsOf(ElementType type) { return LowBits(BitsOf(type)); }

// Calls `visit` with a zero of the unsigned type that is `bytes` wide.
template <typename Visit>
auto WithWord(int bytes, const Visit& visit) {
  if (bytes == 1) return visit(uint8_t{});
  if (bytes == 2) return visit(uint16_t{});
  return visit(uint32_t{});
}

// An element's bits, zero-extended. These two are for short or rare loops.
inline uint32_t BitsAt(const std::byte* data, int bytes, int64_t index) {
  return WithWord(bytes, [&]<typename T>(T) -> uint32_t { return LoadAt<T>(data, index); });
}

inline void SetBitsAt(std::byte* data, int bytes, int64_t index, uint32_t bits) {
  WithWord(bytes, [&]<typename T>(T) { StoreAt(data, index, static_cast<T>(bits)); });
}

}  // namespace pallas_sim::simd
