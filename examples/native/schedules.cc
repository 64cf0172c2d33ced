// Replays a capture under several seeds, and prints what each schedule finds and takes.

#include <iostream>
#include <nlohmann/json.hpp>

#include "runtime/capture/capture.h"

int Fail(const absl::Status& status) {
  std::cerr << status.message() << "\n";
  return 2;
}

int main(int count, char** arguments) {
  if (count != 2) return Fail(absl::InvalidArgumentError("usage: schedules CAPTURE"));
  const absl::StatusOr<pallas_sim::Capture> capture = pallas_sim::Capture::Read(arguments[1]);
  if (!capture.ok()) return Fail(capture.status());

  for (int seed = 0; seed < 4; ++seed) {
    pallas_sim::SessionOptions options = capture->options;
    options.engine.seed = seed;
    const auto session = pallas_sim::Session::Create(options);
    const absl::Status status = session.ok() ? capture->Replay(**session) : session.status();
    if (!status.ok()) return Fail(status);

    (*session)->Inspect([&](pallas_sim::FindingLog& log, const pallas_sim::Recorder& recorder) {
      std::cout << "seed " << seed << ":";
      for (const auto& launch : nlohmann::json::parse(recorder.KernelsJson())) {
        std::cout << " " << launch["cycles"] << " cycles";
      }
      for (const auto& finding : nlohmann::json::parse(log.ToJson())) {
        std::cout << ", " << finding["kind"].get<std::string>();
      }
      std::cout << "\n";
    });
  }
}
