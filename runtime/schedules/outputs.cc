#include "runtime/schedules/outputs.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>
#include <optional>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "checks/text/wording.h"
#include "host/numbers_in_words.h"
#include "programs/launch/rerun.h"
#include "programs/simd/elements.h"
#include "programs/simd/lanes.h"

namespace pallas_sim::schedules {
namespace {

using absl::StrCat;

uint32_t BitsOfElement(const std::vector<std::byte>& packed, ElementType type, int64_t element) {
  const int bits = BitsOf(type);
  if (bits >= 8) return simd::BitsAt(packed.data(), bits / 8, element);
  return static_cast<uint32_t>(packed[element * bits / 8]) >> element * bits % 8 &
         simd::LowBits(bits);
}

// Empty for an undefined element.
std::optional<uint32_t> ElementOf(const Output& output, int64_t element) {
  if (!output.undefined.empty() && BitsOfElement(output.undefined, output.type, element) != 0) {
    return std::nullopt;
  }
  return BitsOfElement(output.bytes, output.type, element);
}

double NumberOf(ElementType type, uint32_t bits) {
  const uint32_t lane = simd::Widen(type, simd::NaturalReadingOf(type), bits);
  if (IsFloat(type)) return std::bit_cast<float>(lane);
  return static_cast<int32_t>(lane);
}

std::string InWords(ElementType type, std::optional<uint32_t> bits) {
  if (!bits.has_value()) return "undefined";
  const double number = NumberOf(type, *bits);
  return IsFloat(type) ? absl::StrFormat("%.9g", number) : absl::StrFormat("%.0f", number);
}

void Widen(Witness::Change& change, const Shape& index) {
  if (change.elements++ == 0) {
    change.from.assign(index.begin(), index.end());
    change.to = change.from;
  }
  for (size_t d = 0; d < index.size(); ++d) {
    change.from[d] = std::min(change.from[d], index[d]);
    change.to[d] = std::max(change.to[d], index[d] + 1);
  }
}

Witness::Change ChangeOf(const Output& plain, const Output& other) {
  Witness::Change change{.output = plain.name, .device = plain.device};
  change.of = ElementCount(plain.shape);
  if (plain.bytes == other.bytes && plain.undefined == other.undefined) return change;
  double worst = -1;
  for (int64_t element = 0; element < change.of; ++element) {
    const std::optional<uint32_t> was = ElementOf(plain, element);
    const std::optional<uint32_t> is = ElementOf(other, element);
    if (was == is) continue;
    double difference = std::numeric_limits<double>::infinity();
    if (was.has_value() && is.has_value()) {
      const double before = NumberOf(plain.type, *was);
      const double after = NumberOf(plain.type, *is);
      if (std::isnan(before) && std::isnan(after)) continue;
      if (std::isfinite(after - before)) {
        difference = std::abs(after - before);
        change.largest_difference = std::max(change.largest_difference, difference);
      }
    } else {
      ++change.undefined;
    }
    const Shape index = IndexOfElement(plain.shape, element);
    Widen(change, index);
    if (difference <= worst) continue;
    worst = difference;
    change.index.assign(index.begin(), index.end());
    change.plain = InWords(plain.type, was);
    change.witnessed = InWords(plain.type, is);
  }
  return change;
}

}  // namespace

void AppendOutputs(DeviceLaunch& launch, std::vector<Output>& outputs) {
  const std::vector<Allocation*> buffers = launch.memory().Outputs();
  for (size_t result = 0; result < buffers.size(); ++result) {
    Allocation* const buffer = buffers[result];
    if (buffer == nullptr) continue;
    Output& output =
        outputs.emplace_back(Output{buffer->name, launch.device(), buffer->type, buffer->shape});
    // This also fills what is unwritten.
    output.undefined = ShadowOfOutput(launch, *buffer);
    const auto* data = static_cast<const std::byte*>(launch.memory().results()[result].data);
    output.bytes.assign(data, data + buffer->bytes());
  }
}

std::vector<Witness::Change> Changes(std::span<const Output> plain, std::span<const Output> other) {
  std::vector<Witness::Change> changes;
  for (size_t i = 0; i < std::min(plain.size(), other.size()); ++i) {
    Witness::Change change = ChangeOf(plain[i], other[i]);
    if (change.elements > 0) changes.push_back(std::move(change));
  }
  return changes;
}

std::string Describe(std::span<const Witness::Change> changes, bool names_devices) {
  const Witness::Change& first = changes.front();
  std::string text =
      StrCat(WithCommas(first.elements), " of ", WithCommas(first.of), " elements of ",
             Quoted(first.output), names_devices ? StrCat(" on device ", first.device) : "",
             first.elements == 1 ? " changes" : " change");
  if (first.elements > 1 && first.elements < first.of) {
    std::vector<std::string> ranges;
    ranges.reserve(first.from.size());
    for (size_t d = 0; d < first.from.size(); ++d) {
      ranges.push_back(StrCat(first.from[d], ":", first.to[d]));
    }
    absl::StrAppend(&text, ", within [", absl::StrJoin(ranges, ", "), "]");
  }
  if (first.elements > 1 && first.largest_difference > 0) {
    absl::StrAppendFormat(&text, ", by up to %.6g", first.largest_difference);
  }
  absl::StrAppend(&text, ": ", first.output, "[", absl::StrJoin(first.index, ", "), "] is ",
                  first.witnessed, ", not ", first.plain);
  if (changes.size() > 1) {
    absl::StrAppend(&text, ";\n", Counted(std::ssize(changes) - 1, "more output"),
                    changes.size() == 2 ? " changes" : " change", " too");
  }
  return text;
}

}  // namespace pallas_sim::schedules
