#include "checks/text/source_files.h"

#include <filesystem>

namespace pallas_sim {

std::string ShortPath(const std::string& file) {
  std::error_code error;
  const std::string folder = std::filesystem::current_path(error).string() + "/";
  return !error && file.starts_with(folder) ? file.substr(folder.size()) : file;
}

}  // namespace pallas_sim
