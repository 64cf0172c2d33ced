#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"

namespace pallas_sim::native {

struct Flags {
  std::string capture;
  std::string report;
  std::string trace;
  std::string html;
  std::optional<uint64_t> seed;
  // 0 means all cores.
  int threads = 0;
  bool numerics = false;
  bool witness = false;
  std::optional<int64_t> orders;
  bool label_prints = false;
  bool unfinished = false;
  bool quiet = false;
  bool help = false;
  bool version = false;
};

absl::StatusOr<Flags> ParseFlags(int count, char** arguments);
std::string_view Help();

}  // namespace pallas_sim::native
