#include "checks/violations/violation_check.h"

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "checks/violations/hazard_finding.h"
#include "host/text.h"
#include "sim/violation.h"

namespace pallas_sim {
namespace {

using enum FindingKind;

std::string ArrayText(std::string_view type, std::span<const int64_t> shape) {
  return absl::StrCat(ToAbsl(type), "[", absl::StrJoin(shape, ", "), "]");
}

// Words each kind of violation, so that a kind without words does not compile.
struct ViolationWording {
  Finding At(FindingKind kind, std::string message, std::string label = "",
             std::string help = "") const {
    return {.kind = kind,
            .message = std::move(message),
            .labels = {{.site = site, .text = std::move(label)}},
            .help = std::move(help)};
  }

  Finding operator()(const Violation::OutOfBounds& access) const {
    const Buffer& buffer = *access.buffer;
    Finding finding =
        At(kOutOfBounds, absl::StrCat("`", buffer.name, "` is accessed out of bounds"),
           OverrunText(*access.overrun), "clamp the index, or skip the access with `pl.when`");
    finding.notes = {BufferText(buffer.name, buffer.type, buffer.shape, buffer.space)};
    return finding;
  }

  Finding operator()(const Violation::StrayCopy& copy) const {
    Finding finding = (*this)(Violation::OutOfBounds{copy.target->buffer, &*copy.target->overrun});
    finding.severity = Severity::kWarning;
    finding.notes.push_back(absl::StrCat(
        "the source is past the end of `", copy.source->buffer->name,
        "` too, so the copy carries none of the kernel's data, and is left out here; a SparseCore "
        "would make it, over whatever lies there"));
    return finding;
  }

  Finding operator()(const Violation::WritePastTile& write) const {
    const Buffer& buffer = *write.target->buffer;
    int64_t rows = 0;
    for (const View::Dim& dim : write.target->dims) {
      if (rows == 0 && dim.size > dim.valid_size) rows = dim.size - dim.valid_size;
    }
    Finding finding =
        At(kOutOfBounds, absl::StrCat("`", buffer.name, "` is written past its last tile"),
           absl::StrCat("writes ", rows, " rows past the end"),
           "write no further than the next multiple of 8 rows, or pad the array");
    finding.severity = Severity::kWarning;
    finding.notes = {BufferText(buffer.name, buffer.type, buffer.shape, buffer.space),
                     "JAX expects tiles of at most 8 rows here, and fewer for a lower array;\n"
                     "the chip would write the rest over whatever lies behind it"};
    return finding;
  }

  Finding operator()(const Violation::LeftInMxu& left) const {
    Finding finding =
        At(kInvalidKernel,
           absl::StrCat("the kernel ends with data in ", ToAbsl(left.part), " of MXU ", left.mxu),
           "puts it there", "load each right operand that is pushed, and pop each result");
    finding.severity = Severity::kWarning;
    finding.notes = {"JAX forbids that: the next matmul on the chip would find it there"};
    return finding;
  }

  Finding operator()(const Violation::UnseededBits& /*bits*/) const {
    Finding finding =
        At(kUninitializedRead, "random bits are drawn before `pltpu.prng_seed`",
           "this core's generator has no seed yet", "call `pltpu.prng_seed` first, on each core");
    finding.severity = Severity::kWarning;
    finding.notes = {
        "a chip goes on from the state that the kernel before left; here each launch\n"
        "draws the same bits"};
    return finding;
  }

  Finding operator()(const Violation::Numeric& numeric) const {
    return HazardFinding(*numeric.hazard);
  }

  Finding operator()(const Violation::BlockOutsideArray& block) const {
    Finding finding = At(
        kOutOfBounds, absl::StrCat("a block of `", block.array->name, "` lies outside its array"),
        absl::StrCat("block (", absl::StrJoin(block.index, ", "), ") starts at ", block.start,
                     " in dimension ", block.dim, ", which has ", block.array->shape[block.dim]),
        block.index[block.dim] < 0
            ? "keep the index at 0 or above in the index map: it does not count from the end"
            : "shrink the grid, or clamp the index in the index map");
    const std::string step = absl::StrCat("grid step (", absl::StrJoin(block.step, ", "), ")");
    if (block.index_map != nullptr) {
      finding.labels.push_back({block.index_map, {}, "its index map gives that for " + step});
    }
    finding.notes = {"the pipeline copies the block of every step, even one that `pl.when` skips"};
    return finding;
  }

  Finding operator()(const Violation::DeviceOutsideMesh& id) const {
    return At(
        kOutOfBounds, absl::StrCat("a device id is outside the mesh of ", id.mesh_size),
        absl::StrCat("names device ", id.device, " of the mesh, whose last is ", id.mesh_size - 1),
        "if the id comes from data, mend what computes it: padding or an unused entry may have\n"
        "been picked, and wrapping the id would only hide that;\n"
        "if it is a neighbour's, wrap it around, or leave the step out at the edge of the mesh");
  }

  Finding operator()(const Violation::CoreOutsideChip& id) const {
    return At(kOutOfBounds, absl::StrCat("a core id names no core of ", ToAbsl(id.chip)),
              "names " + NameOnDevice(id.core));
  }

  Finding operator()(const Violation::CoreOutsideMesh& id) const {
    return At(kOutOfBounds,
              absl::StrCat("a core id is outside the mesh that has `", id.buffer->name, "`"),
              "names " + NameOnDevice(id.core));
  }

  Finding operator()(const Violation::FailedCheck& check) const {
    Finding finding =
        At(kCheckFailed, absl::StrCat("a check fails: ", ToAbsl(check.message)), "this is false");
    for (const auto& [where, text] : check.comparisons) {
      finding.labels.push_back({.site = where, .text = text});
    }
    return finding;
  }

  Finding operator()(const Violation::BadLoopStep& loop) const {
    return At(kCheckFailed, absl::StrCat("a loop has a step of ", loop.step));
  }

  Finding operator()(const Violation::EndlessLoop& loop) const {
    return At(
        kDeadlock, absl::StrCat("a core spins: its loop has gone round ", loop.rounds, " times"),
        "this loop does not end", "if it does need that many iterations, raise `--spin-budget`");
  }

  Finding operator()(const Violation::CopyOfOtherShape& copy) const {
    return At(kCheckFailed,
              absl::StrCat("a copy takes ", ArrayText("", copy.source->shape()), " of `",
                           copy.source->buffer->name, "` to ", ArrayText("", copy.target->shape()),
                           " of `", copy.target->buffer->name, "`"));
  }

  Finding operator()(const Violation::WrongRowCount& /*copy*/) const {
    return At(kInvalidKernel, "an indexed copy needs one row for each offset");
  }

  Finding operator()(const Violation::BadGridBound& /*bound*/) const {
    return At(kInvalidKernel, "a dynamic grid bound is no s32 value");
  }

  Finding operator()(const Violation::BlockOfOtherRank& block) const {
    return At(kInvalidKernel, absl::StrCat("the blocks of `", block.array->name,
                                           "` have another rank than its array"));
  }

  Finding operator()(const Violation::WrongArrayCount& count) const {
    return At(kInvalidKernel, absl::StrCat("the kernel takes ", count.operands, " operands and ",
                                           count.results, " results, but is given ",
                                           count.given_operands, " and ", count.given_results));
  }

  Finding operator()(const Violation::WrongArray& array) const {
    return At(kInvalidKernel,
              absl::StrCat("`", ToAbsl(array.name), "` is ", ArrayText(array.type, array.shape),
                           " in the kernel, but its array is ",
                           ArrayText(array.given_type, array.given_shape)));
  }

  const Site* site;
};

class ViolationCheck : public Observer {
 public:
  explicit ViolationCheck(const Events& events) : events_(events) {}

  void OnViolation(const Core& core, const Violation& violation) override {
    Finding finding = std::visit(ViolationWording{violation.site}, violation.facts);
    // A hazard says itself when and where it arose, which was before it was found.
    if (finding.kind == kNumeric) return events_.Report(finding);
    finding.kernel = violation.kernel;
    finding.DoneBy(core);
    if (const auto* block = std::get_if<Violation::BlockOutsideArray>(&violation.facts)) {
      finding.grid_step.assign(block->step.begin(), block->step.end());
    }
    events_.Report(finding);
  }

 private:
  const Events& events_;
};

}  // namespace

std::unique_ptr<Observer> MakeViolationCheck(const Events& events) {
  return std::make_unique<ViolationCheck>(events);
}

std::string OverrunText(const Overrun& overrun) {
  const std::string range = overrun.size == 1 ? absl::StrCat("index ", overrun.start)
                                              : absl::StrCat("elements ", overrun.start, ":",
                                                             overrun.start + overrun.size);
  return absl::StrCat("takes ", range, " of dimension ", overrun.dim, ", which has ",
                      overrun.extent);
}

std::string BufferText(std::string_view name, ElementType type, std::span<const int64_t> shape,
                       MemorySpace space) {
  return absl::StrCat("`", ToAbsl(name), "` is ", ArrayText(NameOf(type), shape), " in ",
                      ToAbsl(NameOf(space)));
}

}  // namespace pallas_sim
