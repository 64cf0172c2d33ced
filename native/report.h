#pragma once

#include <cstdint>
#include <nlohmann/json.hpp>
#include <string>

#include "runtime/session.h"

namespace pallas_sim::native {

// As `pallas-sim run` has them.
enum ExitStatus : uint8_t {
  kClean = 0,
  kUsage = 2,
  kErrorFinding = 3,
  kNotSimulated = 4,
  kInterrupted = 130,
};

// What a session found and launched, in the forms that `pallas-sim run` gives.
class Report {
 public:
  Report(Session& session, bool timing_only);

  std::string ToJson() const;
  std::string DescribeKernels() const;
  // Ends with the summary.
  std::string DescribeFindings(bool color) const;
  ExitStatus status() const;

 private:
  using Json = nlohmann::ordered_json;

  bool timing_only_;
  // Without the allowed ones.
  Json findings_ = Json::array();
  Json kernels_;
  int64_t allowed_ = 0;
  int64_t errors_ = 0;
  int64_t warnings_ = 0;
  int64_t not_simulated_ = 0;
  bool interrupted_ = false;
};

}  // namespace pallas_sim::native
