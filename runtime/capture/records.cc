#include "runtime/capture/records.h"

#include <array>
#include <bit>
#include <boost/crc.hpp>
#include <cstring>
#include <string>
#include <utility>

#include "absl/strings/str_cat.h"

namespace pallas_sim::capture {
namespace {

static_assert(std::endian::native == std::endian::little, "arrays are stored as they lie");

constexpr std::string_view kMagic = "pallas-sim capture ";
constexpr std::string_view kVersion = "1\n";
constexpr size_t kHeadBytes = 1 + sizeof(uint64_t);

// Continues a CRC-32, as zlib's `crc32` does.
uint32_t Extend(uint32_t checksum, std::string_view bytes) {
  // Boost starts from a remainder that is neither inverted nor reflected.
  uint32_t remainder = 0;
  for (int bit = 0; bit < 32; ++bit) remainder = remainder << 1 | (~checksum >> bit & 1);
  boost::crc_32_type crc(remainder);
  crc.process_bytes(bytes.data(), bytes.size());
  return crc.checksum();
}

template <typename Number>
std::string BytesOf(Number number) {
  const auto bytes = std::bit_cast<std::array<char, sizeof(Number)>>(number);
  return {bytes.begin(), bytes.end()};
}

template <typename Number>
Number NumberAt(std::string_view bytes, size_t at) {
  Number number = 0;
  std::memcpy(&number, bytes.data() + at, sizeof(number));
  return number;
}

absl::Status Damaged(size_t at, const char* why) {
  return absl::DataLossError(absl::StrCat("the capture is damaged at byte ", at, ": ", why));
}

}  // namespace

RecordWriter::RecordWriter(std::function<void(std::string_view)> sink) : sink_(std::move(sink)) {
  Put(kMagic);
  Put(kVersion);
}

void RecordWriter::Put(std::string_view bytes) {
  checksum_ = Extend(checksum_, bytes);
  sink_(bytes);
}

void RecordWriter::Write(Record record) {
  Put(static_cast<char>(record.kind) + BytesOf<uint64_t>(record.payload.size()));
  Put(record.payload);
  // It is left out of later ones: the CRC of some bytes and their CRC is a constant.
  sink_(BytesOf(checksum_));
}

absl::StatusOr<std::vector<Record>> ReadRecords(std::string_view file, Ending ending) {
  if (!file.starts_with(kMagic)) {
    return absl::InvalidArgumentError("not a capture; make one with `pallas-sim run --capture`");
  }
  if (!file.substr(kMagic.size()).starts_with(kVersion)) {
    return absl::InvalidArgumentError("this release reads only captures of version 1");
  }
  size_t at = kMagic.size() + kVersion.size();
  uint32_t checksum = Extend(0, file.substr(0, at));
  std::vector<Record> records;
  while (file.size() - at >= kHeadBytes + sizeof(checksum)) {
    const auto size = NumberAt<uint64_t>(file, at + 1);
    if (size > file.size() - at - kHeadBytes - sizeof(checksum)) break;
    const Record record{static_cast<Record::Kind>(file[at]), file.substr(at + kHeadBytes, size)};
    checksum = Extend(checksum, file.substr(at, kHeadBytes + size));
    if (checksum != NumberAt<uint32_t>(file, at + kHeadBytes + size)) {
      return Damaged(at, "a checksum is wrong");
    }
    at += kHeadBytes + size + sizeof(checksum);
    if (record.kind == Record::Kind::kEnd) {
      if (at != file.size()) return Damaged(at, "it goes on after its end");
      return records;
    }
    records.push_back(record);
  }
  if (ending == Ending::kMayBeMissing) return records;
  return absl::DataLossError(absl::StrCat("the capture is cut short after byte ", at,
                                          "; --unfinished replays what is there"));
}

}  // namespace pallas_sim::capture
