#include "checks/promises/overwrite_check.h"

#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "checks/promises/touches.h"
#include "checks/races/race_pair.h"
#include "checks/races/region_text.h"
#include "checks/text/wording.h"

namespace pallas_sim {
namespace {

// What has happened to a block of an input since it was fetched.
struct Block : Note {
  std::vector<int32_t> step;
  Touches stored_before;
  Touches stored_now;
  // This step's loads of what earlier ones stored.
  Touches stale_loads;
};

struct Reported : Note {
  bool already = false;
};

class OverwriteCheck : public Observer {
 public:
  explicit OverwriteCheck(const Events& events) : events_(events) {}

  bool WantsAccesses() const override { return true; }

  void OnAllocate(const Core& /*launcher*/, const Buffer& buffer) override {
    buffer.watchers.Set(slot(), buffer.usage.is_written_block);
  }

  void OnTransfer(const Core& core, const Transfer& transfer) override {
    const Buffer& target = *transfer.write.buffer;
    if (transfer.read.buffer == &target) CheckOverlap(core, transfer);
    if (target.usage.is_written_input && transfer.bytes > 0) ReportInput(core, transfer);
    if (!target.usage.is_written_block) return;
    auto& block = target.notes.FindOrAdd<Block>(slot());
    for (Touches* touches : {&block.stored_before, &block.stored_now, &block.stale_loads})
      touches->Clear();
  }

  // Kernels that work use a block as scratch, or mask it in place. The fault is a change that is
  // made again to data that has had it.
  void OnAccess(const Core& core, const Access& access) override {
    if (!access.buffer->usage.is_written_block) return;
    auto& block = access.buffer->notes.FindOrAdd<Block>(slot());
    if (block.step != core.grid_step) {
      block.step = core.grid_step;
      block.stored_before.AddAll(block.stored_now);
      block.stored_now.Clear();
      block.stale_loads.Clear();
    }
    if (access.kind == AccessKind::kRead) {
      if (block.stored_before.Under(access) && !block.stored_now.Under(access))
        block.stale_loads.Add(access);
      return;
    }
    const auto load = block.stale_loads.Under(access);
    if (load.has_value() && access.changes != nullptr && !(*access.changes)().empty()) {
      return ReportBlock(core, access, load->site);
    }
    block.stored_now.Add(access);
  }

 private:
  // A copy onto just its own source changes nothing.
  void CheckOverlap(const Core& core, const Transfer& transfer) const {
    std::vector<Box> sources;
    ForEachBox(transfer.read, [&](const Box& box) { sources.push_back(box); });
    std::optional<std::pair<Box, Box>> found;
    ForEachBox(transfer.write, [&](const Box& target) {
      for (const Box& source : sources) {
        const bool is_same = source.offset == target.offset && source.run == target.run &&
                             source.loops == target.loops;
        if (!is_same && Overlaps(source, target)) found.emplace(source, target);
      }
    });
    if (!found.has_value()) return;
    const Subject subject(*transfer.write.buffer, core);
    Report(core,
           {.kind = FindingKind::kRace,
            .message =
                absl::StrCat("a copy within ", Quoted(subject.name), " overlaps its own source"),
            .labels = {{.site = transfer.site,
                        .text = absl::StrCat("copies ", RegionText(subject, found->first), " to ",
                                             RegionText(subject, found->second))}},
            .notes = {"here it reads all before it writes; a DMA moves its parts in any order"},
            .help = "copy through another buffer, or load and store",
            .race = std::make_shared<const RacePair>(RacePair::WithinCopy(core, transfer))});
  }

  void ReportInput(const Core& core, const Transfer& transfer) const {
    const Buffer& input = *transfer.write.buffer;
    if (std::exchange(input.notes.FindOrAdd<Reported>(slot()).already, true)) return;
    Report(core,
           {.kind = FindingKind::kInvalidKernel,
            .message = absl::StrCat("the input ", Quoted(input.name),
                                    " is written, but no output is aliased to it"),
            .labels = {{.site = transfer.site, .text = "copies into it"}},
            .notes =
                {"here the write is lost after the kernel; on a TPU it changes an array that XLA\n"
                 "takes to be constant, or a copy of it"},
            .help = "return the array, with `input_output_aliases`"});
  }

  void ReportBlock(const Core& core, const Access& store, const Site* load) const {
    Report(
        core,
        {.kind = FindingKind::kInvalidKernel,
         .message = absl::StrCat("a block of the input ", Quoted(store.buffer->name),
                                 " is changed again by the next step that has it"),
         .labels = {{.site = store.site, .text = "changes the block"},
                    {.site = load, .text = "reads what an earlier step stored, not the input"}},
         .notes = {"the pipeline fetches a block only when its index changes"},
         .help = "leave the block as it is, and keep the new value in a variable or in scratch"});
    store.buffer->watchers.Set(slot(), false);
  }

  void Report(const Core& core, Finding finding) const {
    finding.severity = Severity::kWarning;
    events_.Report(finding.DoneBy(core));
  }

  const Events& events_;
};

}  // namespace

std::unique_ptr<Observer> MakeOverwriteCheck(const Events& events) {
  return std::make_unique<OverwriteCheck>(events);
}

}  // namespace pallas_sim
