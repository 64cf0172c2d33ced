#pragma once

#include <map>
#include <string>
#include <vector>

namespace pallas_sim {

// The authors' source files, each read once.
class SourceFiles {
 public:
  // Null if there is no such file or line, as for a kernel that was typed at a prompt.
  const std::string* Line(const std::string& file, int line);

 private:
  std::map<std::string, std::vector<std::string>> lines_;
};

}  // namespace pallas_sim
