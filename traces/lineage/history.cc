#include "traces/lineage/history.h"

#include <algorithm>

namespace pallas_sim::traces {

int32_t History::LineOf(const Site* site) {
  if (site == nullptr) return 0;
  const auto [known, is_new_site] = by_site_.try_emplace(site);
  if (!is_new_site) return known->second;
  const auto [entry, is_new] = by_line_.try_emplace({site->file, site->line}, lines.size());
  if (is_new) lines.push_back({site->file, site->line});
  return known->second = entry->second;
}

uint32_t History::AddAct(const Act& act) {
  if (is_full()) return 0;
  acts.push_back(act);
  return acts.size() - 1;
}

History::Node History::AddNode(uint32_t act, std::span<const Node> parents) {
  if (is_full()) return 0;
  nodes_.push_back({act});
  AddParents(nodes_.size() - 1, parents);
  return nodes_.size() - 1;
}

void History::AddParents(Node node, std::span<const Node> parents) {
  if (node == 0 || node + 1 != nodes_.size()) return;
  parents_.insert(parents_.end(), parents.begin(), parents.end());
  nodes_[node].parents_end = parents_.size();
}

History::Node History::Join(std::vector<Node>& nodes) {
  std::erase(nodes, 0);
  std::ranges::sort(nodes);
  nodes.erase(std::ranges::unique(nodes).begin(), nodes.end());
  return nodes.empty() ? 0 : nodes.size() == 1 ? nodes[0] : AddNode(0, nodes);
}

std::span<const History::Node> History::ParentsOf(Node node) const {
  const uint32_t end = nodes_.at(node).parents_end;
  return std::span(parents_).first(end).subspan(node == 0 ? 0 : nodes_[node - 1].parents_end);
}

std::vector<uint32_t> History::ActsBehind(std::span<const Node> nodes) const {
  std::vector<bool> seen(nodes_.size());
  std::vector<Node> open(nodes.begin(), nodes.end());
  std::vector<uint32_t> found;
  while (!open.empty()) {
    const Node node = open.back();
    open.pop_back();
    if (seen.at(node)) continue;
    seen[node] = true;
    if (ActOf(node) != 0) found.push_back(ActOf(node));
    const std::span<const Node> parents = ParentsOf(node);
    open.insert(open.end(), parents.begin(), parents.end());
  }
  std::ranges::sort(found);
  found.erase(std::ranges::unique(found).begin(), found.end());
  return found;
}

}  // namespace pallas_sim::traces
