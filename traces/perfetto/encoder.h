#pragma once

#include <bit>
#include <charconv>
#include <cstdint>
#include <cstring>
#include <string_view>

#include "protozero/types.hpp"
#include "protozero/varint.hpp"

namespace pallas_sim::traces::perfetto {

// Writes protobuf into memory that is known to be large enough. It serves the packets that come by
// the million: protozero's writer checks its room for each byte, and moves each nested message.
class Encoder {
 public:
  explicit Encoder(char* at) : at_(at) {}

  char* end() const { return at_; }

  void Varint(uint32_t field, uint64_t value) {
    Tag(field, protozero::pbf_wire_type::varint);
    Number(value);
  }

  void Fixed64(uint32_t field, uint64_t value) {
    static_assert(std::endian::native == std::endian::little);
    Tag(field, protozero::pbf_wire_type::fixed64);
    std::memcpy(at_, &value, sizeof(value));
    at_ += sizeof(value);
  }

  void Raw(std::string_view bytes) {
    std::memcpy(at_, bytes.data(), bytes.size());
    at_ += bytes.size();
  }

  // Within a string.
  void Decimal(int64_t value) {
    constexpr int kMostDigits = 20;
    at_ = std::to_chars(at_, at_ + kMostDigits, value).ptr;
  }

  // Begins a message or a string. End takes what this returns.
  char* Begin(uint32_t field) {
    Tag(field, protozero::pbf_wire_type::length_delimited);
    return ++at_;
  }

  void End(char* content) {
    const size_t size = at_ - content;
    if (size >= 0x80) [[unlikely]] {
      const int extra = protozero::length_of_varint(size) - 1;
      std::memmove(content + extra, content, size);
      at_ += extra;
    }
    protozero::add_varint_to_buffer(content - 1, size);
  }

 private:
  void Number(uint64_t value) { at_ += protozero::add_varint_to_buffer(at_, value); }
  void Tag(uint32_t field, protozero::pbf_wire_type type) {
    Number(field << 3 | static_cast<uint32_t>(type));
  }

  char* at_;
};

}  // namespace pallas_sim::traces::perfetto
