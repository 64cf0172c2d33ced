#include "programs/compile/marks.h"

#include <algorithm>
#include <optional>

namespace pallas_sim {
namespace {

constexpr std::string_view kMark = "pallas_sim.mark";
constexpr std::string_view kNote = "pallas_sim.note";

std::optional<SourceMark> MarkOf(const ir::Op& op) {
  if (op.Find(kMark) == nullptr || op.effect() != Effect::kPure) return std::nullopt;
  const Shape numbers = op.Integers(kMark);
  if (numbers.size() < 2 || numbers[0] < 0 ||
      numbers[0] > static_cast<int>(SourceMark::Kind::kValue))
    return std::nullopt;
  return SourceMark{.kind = static_cast<SourceMark::Kind>(numbers[0]),
                    .number = numbers[1],
                    .labels = Shape(numbers.begin() + 2, numbers.end()),
                    .note = std::string(op.Word(kNote)),
                    .value = op.operands.empty() ? nullptr : op.operands.back()};
}

// Returns whether all of them are of this version.
bool ReadBlock(const ir::Block& block, SourceMarks& marks) {
  bool is_known = true;
  std::vector<MarkedOp> all;
  for (const ir::Op* op : block.ops) {
    for (const ir::Block& region : op->regions) is_known = ReadBlock(region, marks) && is_known;
    std::optional<SourceMark> mark = MarkOf(*op);
    if (mark && mark->kind == SourceMark::Kind::kEnter && mark->number != SourceMark::kVersion)
      is_known = false;
    all.push_back(mark ? MarkedOp{.mark = *std::move(mark)} : MarkedOp{.op = op});
  }
  marks[&block] = std::move(all);
  return is_known;
}

// The outermost comes first.
std::vector<const Site*> CallsOf(const Site* site) {
  std::vector<const Site*> calls;
  for (; site != nullptr; site = site->caller) calls.push_back(site);
  std::ranges::reverse(calls);
  return calls;
}

bool IsSameLine(const Site* a, const Site* b) { return a->line == b->line && a->file == b->file; }

}  // namespace

SourceMarks ReadMarks(const ir::Module& module, std::string_view text) {
  SourceMarks marks;
  if (text.find(kMark) == std::string_view::npos) return marks;
  bool is_known = true;
  for (const ir::Op* function : module.functions) {
    for (const ir::Block& body : function->regions) is_known = ReadBlock(body, marks) && is_known;
  }
  return is_known ? marks : SourceMarks();
}

std::vector<MarkedOp> MarksFromSites(const ir::Block& block, const Site* outer) {
  std::vector<MarkedOp> all;
  std::vector<const Site*> open;
  const auto add = [&](SourceMark::Kind kind, int64_t depth, const Site* site) {
    all.push_back({.mark = {.kind = kind, .number = depth, .site = site}});
  };
  for (const ir::Op* op : block.ops) {
    if (op->Has(Trait::kTerminator)) {
      if (!open.empty()) add(SourceMark::Kind::kReturn, 0, open.front());
    } else if (op->site != outer && !op->Has(Trait::kConstant)) {
      const std::vector<const Site*> calls = CallsOf(op->site);
      const int64_t shared = std::ranges::mismatch(open, calls, IsSameLine).in1 - open.begin();
      for (int64_t depth = shared; depth < std::ssize(calls); ++depth) {
        add(SourceMark::Kind::kLine, depth, calls[depth]);
      }
      if (shared == std::ssize(calls) && shared < std::ssize(open))
        add(SourceMark::Kind::kBack, shared, nullptr);
      open = calls;
    }
    all.push_back({.op = op});
  }
  return all;
}

}  // namespace pallas_sim
