#include "sim/source_files.h"

#include <filesystem>
#include <fstream>

namespace pallas_sim {
namespace {

std::vector<std::string> ReadLines(const std::string& file) {
  // The name comes from the kernel's IR, so it may be that of a pipe or of a huge file.
  constexpr uintmax_t kMostBytes = 16 << 20;
  std::error_code error;
  if (!std::filesystem::is_regular_file(file, error)) return {};
  if (std::filesystem::file_size(file, error) > kMostBytes) return {};
  std::vector<std::string> lines;
  std::ifstream stream(file);
  for (std::string line; std::getline(stream, line);) {
    if (line.ends_with('\r')) line.pop_back();
    lines.push_back(std::move(line));
  }
  return lines;
}

}  // namespace

const std::string* SourceFiles::Line(const std::string& file, int line) {
  auto found = lines_.find(file);
  if (found == lines_.end()) found = lines_.emplace(file, ReadLines(file)).first;
  return line >= 1 && line <= found->second.size() ? &found->second[line - 1] : nullptr;
}

}  // namespace pallas_sim
