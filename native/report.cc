#include "report.h"

#include <algorithm>
#include <map>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"

namespace pallas_sim::native {
namespace {

constexpr int kReportVersion = 1;
constexpr size_t kKernelsShown = 8;
constexpr const char* kTimingOnly =
    "pallas-sim: timing only: outputs are NOT RESULTS. Not checked, unless it decides control flow "
    "or an address: uninitialized-read, check-failed, out-of-bounds for a load, output-revisited "
    "as an error, and whether racing writes differ\n";

std::string Paragraph(std::string text) {
  absl::StripTrailingAsciiWhitespace(&text);
  return text + "\n\n";
}

std::string Counted(int64_t count, const char* one, const char* many) {
  return absl::StrCat(count, " ", count == 1 ? one : many);
}

}  // namespace

Report::Report(Session& session, bool timing_only) : timing_only_(timing_only) {
  Json all;
  session.Inspect([&](FindingLog& log, const Recorder& recorder) {
    all = Json::parse(log.ToJson());
    kernels_ = Json::parse(recorder.KernelsJson());
  });
  for (Json& finding : all) {
    if (finding["allowed"].get<bool>()) {
      ++allowed_;
      continue;
    }
    const std::optional<FindingKind> kind = FindingKindNamed(finding["kind"].get<std::string>());
    if (kind == FindingKind::kInterrupted) {
      interrupted_ = true;
    } else if (kind == FindingKind::kNotSimulated) {
      ++not_simulated_;
    } else {
      ++(finding["severity"] == "error" ? errors_ : warnings_);
    }
    findings_.push_back(std::move(finding));
  }
}

std::string Report::ToJson() const {
  Json findings = findings_;
  for (Json& finding : findings) {
    finding.erase("allowed");
    finding.erase("colored_text");
  }
  const Json report = {{"version", kReportVersion},
                       {"timing_only", timing_only_},
                       {"findings", findings},
                       {"allowed", allowed_},
                       {"kernels", kernels_}};
  return report.dump(1) + "\n";
}

std::string Report::DescribeKernels() const {
  const auto cycles = [](const Json* launch) { return (*launch)["cycles"].get<int64_t>(); };
  std::map<std::string, const Json*> by_name;
  for (const Json& launch : kernels_) {
    const Json*& longest = by_name[launch["name"].get<std::string>()];
    if (longest == nullptr || cycles(&launch) > cycles(longest)) longest = &launch;
  }
  std::vector<const Json*> shown;
  shown.reserve(by_name.size());
  for (const auto& [name, launch] : by_name) shown.push_back(launch);
  std::ranges::stable_sort(shown, std::greater(), cycles);
  shown.resize(std::min(shown.size(), kKernelsShown));
  std::string text;
  for (const Json* launch : shown) text += Paragraph((*launch)["text"].get<std::string>());
  return text;
}

std::string Report::DescribeFindings(bool color) const {
  if (kernels_.empty() && findings_.empty() && allowed_ == 0) {
    return "pallas-sim: WARNING: the capture has no launch, so NOTHING WAS CHECKED\n";
  }
  std::string text;
  for (const Json& finding : findings_) {
    text += Paragraph(finding[color ? "colored_text" : "text"].get<std::string>());
  }
  std::vector<std::string> parts = {Counted(std::ssize(kernels_), "launch", "launches")};
  if (errors_ > 0) parts.push_back(Counted(errors_, "error", "errors"));
  if (warnings_ > 0) parts.push_back(Counted(warnings_, "warning", "warnings"));
  if (not_simulated_ > 0) parts.push_back(absl::StrCat(not_simulated_, " not simulated"));
  if (interrupted_) parts.emplace_back("interrupted");
  if (findings_.empty()) parts.emplace_back("no findings");
  if (allowed_ > 0) parts.push_back(absl::StrCat(allowed_, " allowed"));
  return absl::StrCat(text, "pallas-sim: ", absl::StrJoin(parts, ", "), "\n",
                      timing_only_ ? kTimingOnly : "");
}

ExitStatus Report::status() const {
  if (errors_ > 0) return kErrorFinding;
  if (not_simulated_ > 0) return kNotSimulated;
  return interrupted_ ? kInterrupted : kClean;
}

}  // namespace pallas_sim::native
