#include "sim/host_memory.h"

#include <algorithm>
#include <fstream>
#include <limits>
#include <optional>
#include <string>
#include <string_view>

namespace pallas_sim {
namespace {

// The number after the word `key`, or with no key the one at the start of the file.
std::optional<size_t> NumberIn(const char* path, std::string_view key = "") {
  std::ifstream file(path);
  for (std::string word; word != key && file >> word;) {
  }
  size_t number = 0;
  return file >> number ? std::optional(number) : std::nullopt;
}

}  // namespace

size_t AvailableHostMemory() {
  size_t available = std::numeric_limits<size_t>::max();
  if (const auto kib = NumberIn("/proc/meminfo", "MemAvailable:")) {
    available = (*kib + NumberIn("/proc/meminfo", "SwapFree:").value_or(0)) << 10;
  }
  if (const auto limit = NumberIn("/sys/fs/cgroup/memory.max")) {
    // The rest of a container's memory is cached files, which give way.
    const size_t used = NumberIn("/sys/fs/cgroup/memory.stat", "anon").value_or(0);
    available = std::min(available, *limit - std::min(*limit, used));
  }
  return available;
}

}  // namespace pallas_sim
