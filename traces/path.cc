#include "traces/path.h"

namespace pallas_sim::traces {
namespace {

// A longer chain is folded into one node, which bounds both memory and the depth of destructors.
constexpr int kMaxDepth = 64;

}  // namespace

struct Path::Node {
  std::shared_ptr<const Node> previous;
  int depth = 0;
  Entries entries;
};

void Path::Append(Entries entries) {
  if (entries.empty()) return;
  if (last_ != nullptr && last_->depth == kMaxDepth) {
    const std::vector<int64_t> counts = Counts();
    for (uint32_t step = 0; step < counts.size(); ++step) {
      if (counts[step] != 0) entries.push_back({step, counts[step]});
    }
    last_ = nullptr;
  }
  const int depth = last_ == nullptr ? 0 : last_->depth + 1;
  last_ = std::make_shared<const Node>(Node{std::move(last_), depth, std::move(entries)});
}

std::vector<int64_t> Path::Counts() const {
  std::vector<int64_t> counts;
  for (const Node* node = last_.get(); node != nullptr; node = node->previous.get()) {
    for (const Entry& entry : node->entries) {
      if (entry.step >= counts.size()) counts.resize(entry.step + 1);
      counts[entry.step] += entry.count;
    }
  }
  return counts;
}

}  // namespace pallas_sim::traces
