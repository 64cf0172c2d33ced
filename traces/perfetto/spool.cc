#include "traces/perfetto/spool.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <filesystem>

#include "absl/strings/str_cat.h"

namespace pallas_sim::traces {
namespace {

constexpr size_t kBytesOfAllBuffers = size_t{64} << 20;
constexpr size_t kSmallestChunk = size_t{8} << 10;
// It should stay in the processor's cache.
constexpr size_t kLargestChunk = size_t{256} << 10;

// Beside the output if that can be done, because the usual folder may be in memory.
std::FILE* NamelessFileBeside(const std::string& path) {
  std::error_code error;
  const std::filesystem::path folder = std::filesystem::absolute(path, error).parent_path();
  const bool is_device = std::filesystem::is_other(path, error);
  const int descriptor =
      is_device ? -1 : open(folder.c_str(), O_TMPFILE | O_RDWR | O_CLOEXEC, 0600);
  std::FILE* file = descriptor >= 0 ? fdopen(descriptor, "w+") : std::tmpfile();
  // Writes are large, and a process that the program forks must have nothing to flush.
  if (file != nullptr) std::setvbuf(file, nullptr, _IONBF, 0);
  return file;
}

}  // namespace

Spool::Spool(OutputFile& output, std::string path, int streams)
    : output_(output),
      path_(std::move(path)),
      streams_(streams),
      chunk_bytes_(std::clamp(kBytesOfAllBuffers / streams, kSmallestChunk, kLargestChunk)) {}

void Spool::Append(int stream, std::string_view bytes) {
  Commit(stream, std::ranges::copy(bytes, Room(stream, bytes.size())).out);
}

void Spool::MakeRoom(int stream, size_t bytes) {
  Stream& target = streams_[stream];
  if (target.used + bytes > chunk_bytes_) Flush(stream);
  const size_t grown = std::min(2 * target.buffer.size(), chunk_bytes_);
  target.buffer.resize(std::max(target.used + bytes, grown));
}

void Spool::Flush(int stream) {
  Stream& source = streams_[stream];
  const size_t size = std::exchange(source.used, 0);
  if (stream == 0) return output_.Write({source.buffer.data(), size});
  if (size == 0 || !status_.ok()) return;
  if (waiting_ == nullptr) waiting_ = {NamelessFileBeside(path_), &std::fclose};
  if (waiting_ == nullptr || std::fwrite(source.buffer.data(), 1, size, waiting_.get()) != size) {
    return Fail();
  }
  source.chunks.emplace_back(waiting_bytes_, size);
  waiting_bytes_ += static_cast<int64_t>(size);
}

void Spool::Fail() {
  const std::string reason = std::generic_category().message(errno);
  status_.Update(absl::UnavailableError(absl::StrCat("cannot write ", path_, ": ", reason)));
}

absl::Status Spool::Finish() {
  std::string chunk;
  for (const Stream& stream : streams_) {
    for (const auto& [offset, size] : stream.chunks) {
      chunk.resize(size);
      if (pread(fileno(waiting_.get()), chunk.data(), size, offset) != std::ssize(chunk)) {
        Fail();
      }
      output_.Write(chunk);
    }
    output_.Write({stream.buffer.data(), stream.used});
  }
  waiting_.reset();
  return status_.ok() ? output_.Commit() : status_;
}

}  // namespace pallas_sim::traces
