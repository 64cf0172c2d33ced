#include "traces/output_file.h"

#include <cerrno>
#include <system_error>

#include "absl/strings/str_cat.h"
#include "sim/printable.h"

namespace pallas_sim::traces {
namespace {

absl::Status CannotWrite(const std::string& path) {
  const std::string reason = std::generic_category().message(errno);
  return absl::InvalidArgumentError(absl::StrCat("cannot write ", Printable(path), ": ", reason));
}

}  // namespace

absl::StatusOr<OutputFile> OutputFile::Create(const std::string& path) {
  File file(std::fopen(path.c_str(), "we"));
  if (file == nullptr) return CannotWrite(path);
  // Writes are large, and a process that the program forks must have nothing to flush.
  std::setvbuf(file.get(), nullptr, _IONBF, 0);
  return OutputFile(path, std::move(file));
}

void OutputFile::Write(std::string_view bytes) {
  if (!status_.ok() || bytes.empty()) return;
  if (std::fwrite(bytes.data(), 1, bytes.size(), file_.get()) != bytes.size()) Fail();
}

void OutputFile::Fail() { status_.Update(CannotWrite(path_)); }

absl::Status OutputFile::Close() {
  if (std::fclose(file_.release()) != 0) Fail();
  return status_;
}

}  // namespace pallas_sim::traces
