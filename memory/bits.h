#pragma once

#include <cstddef>
#include <cstdint>

// Streams of bits, lowest first within each byte. Positions and counts are in bits.
namespace pallas_sim {

void CopyBits(std::byte* target, int64_t target_at, const std::byte* source, int64_t source_at,
              int64_t count);
void FillBits(std::byte* target, int64_t at, int64_t count, bool value);
// `width` bits, which lie within one byte.
inline unsigned BitField(const std::byte* source, int64_t at, int width) {
  return (static_cast<unsigned>(source[at / 8]) >> (at % 8)) & ((1U << width) - 1);
}

// Between packed elements of `width` bits, which is under 8, and one element in each byte.
void PackElements(std::byte* packed, const std::byte* elements, int64_t count, int width);
void UnpackElements(std::byte* elements, const std::byte* packed, int64_t count, int width);

}  // namespace pallas_sim
