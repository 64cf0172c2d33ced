#pragma once

#include <cstdio>
#include <memory>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"

namespace pallas_sim::traces {

struct CloseFile {
  void operator()(std::FILE* file) const { std::fclose(file); }
};
using File = std::unique_ptr<std::FILE, CloseFile>;

// A file that is opened before the run. It keeps its first error for Close, since an observer has
// nobody to tell.
class OutputFile {
 public:
  static absl::StatusOr<OutputFile> Create(const std::string& path);

  const std::string& path() const { return path_; }
  void Write(std::string_view bytes);
  // Notes `errno`, unless something has failed before.
  void Fail();
  absl::Status Close();

 private:
  OutputFile(std::string path, File file) : path_(std::move(path)), file_(std::move(file)) {}

  std::string path_;
  File file_;
  absl::Status status_;
};

}  // namespace pallas_sim::traces
