#include "host/numbers_in_words.h"

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"

namespace pallas_sim {

std::string WithCommas(int64_t number) {
  std::string text = absl::StrCat(number);
  const size_t sign = number < 0 ? 1 : 0;
  for (size_t end = text.size(); end > 3 + sign; end -= 3) text.insert(end - 3, 1, ',');
  return text;
}

std::string Duration(double seconds) {
  if (seconds < 999.5e-9) return absl::StrFormat("%.3g ns", seconds * 1e9);
  if (seconds < 999.5e-6) return absl::StrFormat("%.3g us", seconds * 1e6);
  if (seconds < 999.5e-3) return absl::StrFormat("%.3g ms", seconds * 1e3);
  return absl::StrFormat("%.2f s", seconds);
}

}  // namespace pallas_sim
