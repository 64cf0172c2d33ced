#include "memory/bits.h"

#include <algorithm>
#include <cstring>

namespace pallas_sim {
namespace {

void SetBitField(std::byte* target, int64_t at, int width, unsigned value) {
  const unsigned mask = ((1U << width) - 1) << (at % 8);
  const auto old = static_cast<unsigned>(target[at / 8]);
  target[at / 8] = static_cast<std::byte>((old & ~mask) | ((value << (at % 8)) & mask));
}

}  // namespace

void CopyBits(std::byte* target, int64_t target_at, const std::byte* source, int64_t source_at,
              int64_t count) {
  int64_t done = 0;
  if (count >= 8 && (target_at | source_at) % 8 == 0) {
    std::memmove(target + target_at / 8, source + source_at / 8, count / 8);
    done = count / 8 * 8;
  }
  while (done < count) {
    const int64_t to = target_at + done;
    const int64_t from = source_at + done;
    const auto width = static_cast<int>(std::min({count - done, 8 - to % 8, 8 - from % 8}));
    SetBitField(target, to, width, BitField(source, from, width));
    done += width;
  }
}

void FillBits(std::byte* target, int64_t at, int64_t count, bool value) {
  const int64_t end = at + count;
  while (at < end) {
    if (at % 8 == 0 && end - at >= 8) {
      std::memset(target + at / 8, value ? 0xFF : 0, (end - at) / 8);
      at += (end - at) / 8 * 8;
    } else {
      const auto width = static_cast<int>(std::min(end - at, 8 - at % 8));
      SetBitField(target, at, width, value ? 0xFF : 0);
      at += width;
    }
  }
}

void PackElements(std::byte* packed, const std::byte* elements, int64_t count, int width) {
  const int64_t per_byte = 8 / width;
  const auto mask = static_cast<std::byte>((1U << width) - 1);
  for (int64_t first = 0; first < count; first += per_byte) {
    std::byte byte{0};
    for (int64_t i = 0; i < std::min(per_byte, count - first); ++i) {
      byte |= (elements[first + i] & mask) << (i * width);
    }
    *packed++ = byte;
  }
}

void UnpackElements(std::byte* elements, const std::byte* packed, int64_t count, int width) {
  for (int64_t i = 0; i < count; ++i) {
    elements[i] = static_cast<std::byte>(BitField(packed, i * width, width));
  }
}

}  // namespace pallas_sim
