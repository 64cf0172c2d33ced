#include "traces/words.h"

#include <algorithm>
#include <cmath>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"

namespace pallas_sim::traces {
namespace {

const char* NounOf(TransferKind kind) {
  switch (kind) {
    case TransferKind::kRemote:
      return "remote DMA";
    case TransferKind::kPush:
    case TransferKind::kPull:
      return "stream";
    case TransferKind::kGather:
      return "gather";
    case TransferKind::kScatter:
      return "scatter";
    default:
      return "DMA";
  }
}

}  // namespace

std::string Percent(double fraction) {
  if (fraction > 0 && fraction < 0.005) return "<1%";
  return absl::StrCat(std::lround(100 * fraction), "%");
}

std::string ByteSize(int64_t bytes) {
  auto size = static_cast<double>(bytes);
  for (const char* unit : {"B", "KiB", "MiB"}) {
    if (size < 999.5) return absl::StrFormat("%.3g %s", size, unit);
    size /= 1024;
  }
  return absl::StrFormat("%.2f GiB", size);
}

std::string Place(const Site* site) {
  return Printable(ToString(site == nullptr ? Site() : *site));
}

bool Computes(const Work& work) {
  return std::ranges::any_of(work.busy, [](double busy) { return busy > 0; });
}

const Buffer* TellingBuffer(const Transfer& transfer) {
  const Buffer* source = transfer.read.buffer;
  const Buffer* target = transfer.write.buffer;
  const bool leaves = transfer.kind == TransferKind::kRemote ||
                      (target->space == MemorySpace::kHbm && source->space != MemorySpace::kHbm);
  return leaves ? source : target;
}

std::string Describe(const Transfer& transfer) {
  const Buffer* buffer = TellingBuffer(transfer);
  const bool leaves = buffer != transfer.write.buffer || transfer.kind == TransferKind::kRemote;
  const std::string name = Printable(buffer->name);
  if (transfer.kind == TransferKind::kPipeline) {
    return absl::StrCat("the pipeline's ", leaves ? "write-back" : "fetch", " of `", name, "`");
  }
  return absl::StrCat("the ", NounOf(transfer.kind), " started at ", Place(transfer.site),
                      leaves ? " (from `" : " (into `", name, "`)");
}

std::string Describe(const Signal& signal) {
  const std::string place = Place(signal.arrival.site);
  switch (signal.semaphore->kind) {
    case SemaphoreKind::kLaunch:
      return "starting and joining the cores";
    case SemaphoreKind::kDeviceBarrier:
      return "the barrier at the kernel's entry";
    case SemaphoreKind::kSubcoreBarrier:
      return absl::StrCat("the subcore barrier at ", place);
    case SemaphoreKind::kAtomic:
      return absl::StrCat("the fetch_and_add at ", place);
    case SemaphoreKind::kBarrier:
      return absl::StrCat("the barrier signal sent at ", place);
    default:
      return absl::StrCat("the signal sent at ", place);
  }
}

}  // namespace pallas_sim::traces
