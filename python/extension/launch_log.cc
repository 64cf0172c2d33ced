#include "extension/launch_log.h"

#include <cstring>
#include <future>
#include <memory>
#include <utility>

namespace pallas_sim {
namespace {

std::vector<LaunchLog::Array> Copied(std::span<const HostArray> arrays) {
  std::vector<LaunchLog::Array> copies;
  for (const HostArray& array : arrays) {
    std::optional<std::vector<uint64_t>> words;
    if (array.data != nullptr) {
      const int64_t bits = ElementCount(array.shape) * BitsOf(array.type);
      words.emplace(CeilDiv(bits, 64));
      std::memcpy(words->data(), array.data, CeilDiv(bits, 8));
    }
    copies.emplace_back(static_cast<int>(array.type),
                        std::vector(array.shape.begin(), array.shape.end()), std::move(words));
  }
  return copies;
}

std::vector<HostArray> Borrowed(std::vector<LaunchLog::Array>& copies) {
  std::vector<HostArray> arrays;
  arrays.reserve(copies.size());
  for (auto& [type, shape, words] : copies) {
    arrays.push_back({.data = words ? words->data() : nullptr,
                      .type = static_cast<ElementType>(type),
                      .shape = Shape(shape.begin(), shape.end())});
  }
  return arrays;
}

}  // namespace

void LaunchLog::Start() {
  const std::lock_guard lock(mutex_);
  started_ = true;
}

void LaunchLog::Add(int64_t call, int device, std::span<const HostArray> operands,
                    std::span<const HostArray> results) {
  const std::lock_guard lock(mutex_);
  if (started_) entries_.emplace_back(call, device, Copied(operands), Copied(results));
}

std::vector<LaunchLog::Entry> LaunchLog::Take() {
  const std::lock_guard lock(mutex_);
  return std::exchange(entries_, {});
}

void LaunchLog::Replay(Session& session, std::vector<Entry> entries) {
  std::vector<std::future<void>> ends;
  for (auto& [call, device, operands, results] : entries) {
    const auto end = std::make_shared<std::promise<void>>();
    ends.push_back(end->get_future());
    session.Launch(call, device, Borrowed(operands), Borrowed(results),
                   [end](const absl::Status&) { end->set_value(); });
  }
  for (const std::future<void>& end : ends) end.wait();
}

}  // namespace pallas_sim
