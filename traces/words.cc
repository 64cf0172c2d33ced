#include "traces/words.h"

#include <cmath>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"

namespace pallas_sim::traces {
namespace {

// The length of the character that `text` starts with, or 0 if it is malformed or a control.
size_t PrintableLength(std::string_view text) {
  const auto lead = static_cast<uint8_t>(text[0]);
  if (lead < 0x80) return lead >= 0x20 && lead != 0x7f ? 1 : 0;
  if (lead < 0xc2 || lead > 0xf4) return 0;
  const size_t length = 2 + (lead >= 0xe0 ? 1 : 0) + (lead >= 0xf0 ? 1 : 0);
  if (text.size() < length) return 0;
  uint32_t code = lead & (0x7fU >> length);
  for (const char next : text.substr(1, length - 1)) {
    if ((next & 0xc0) != 0x80) return 0;
    code = code << 6 | (next & 0x3f);
  }
  constexpr uint32_t kLowestOfLength[] = {0, 0, 0xa0, 0x800, 0x10000};
  const bool is_surrogate = code >= 0xd800 && code < 0xe000;
  return code >= kLowestOfLength[length] && code <= 0x10ffff && !is_surrogate ? length : 0;
}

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

std::string Printable(std::string_view text) {
  std::string result;
  while (!text.empty()) {
    const size_t length = PrintableLength(text);
    if (length == 0) absl::StrAppendFormat(&result, "\\x%02x", static_cast<uint8_t>(text[0]));
    result += text.substr(0, length);
    text.remove_prefix(std::max<size_t>(length, 1));
  }
  return result;
}

std::string Percent(double fraction) {
  if (fraction > 0 && fraction < 0.005) return "<1%";
  return absl::StrCat(std::lround(100 * fraction), "%");
}

std::string WithCommas(int64_t number) {
  std::string text = absl::StrCat(number);
  const size_t sign = number < 0 ? 1 : 0;
  for (size_t end = text.size(); end > 3 + sign; end -= 3) text.insert(end - 3, ",");
  return text;
}

std::string Duration(double seconds) {
  if (seconds < 999.5e-9) return absl::StrFormat("%.3g ns", seconds * 1e9);
  if (seconds < 999.5e-6) return absl::StrFormat("%.3g us", seconds * 1e6);
  if (seconds < 999.5e-3) return absl::StrFormat("%.3g ms", seconds * 1e3);
  return absl::StrFormat("%.2f s", seconds);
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
