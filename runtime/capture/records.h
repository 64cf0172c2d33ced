#pragma once

#include <cstdint>
#include <functional>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"

// The frame of a capture file, which docs/reference.md describes: a line with the version, then
// records. Each ends in the CRC-32 of the file so far, so every whole record can be trusted even
// where the process died before the last.
namespace pallas_sim::capture {

struct Record {
  enum class Kind : char { kEvent = 'J', kBlob = 'B', kEnd = 'E' };

  Kind kind = Kind::kEnd;
  std::string_view payload;
};

class RecordWriter {
 public:
  // Writes the first line.
  explicit RecordWriter(std::function<void(std::string_view)> sink);
  void Write(Record record);

 private:
  void Put(std::string_view bytes);

  std::function<void(std::string_view)> sink_;
  uint32_t checksum_ = 0;
};

enum class Ending : uint8_t { kRequired, kMayBeMissing };

// The records before the end, which point into `file`.
absl::StatusOr<std::vector<Record>> ReadRecords(std::string_view file, Ending ending);

}  // namespace pallas_sim::capture
