// pallas-sim-replay: runs a capture again, with no Python in the process.

#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <csignal>
#include <cstdlib>
#include <iostream>
#include <thread>

#include "flags.h"
#include "host/host_memory.h"
#include "host/output_file.h"
#include "host/printable.h"
#include "runtime/capture/capture.h"
#include "runtime/report/text.h"

namespace pallas_sim::native {
namespace {

using enum ExitStatus;

// A signal handler can reach nothing but globals.
std::atomic<Session*> running = nullptr;
std::atomic<bool> interrupted = false;

void OnSignal(int /*signal*/) {
  interrupted = true;
  if (Session* const session = running.load()) session->Interrupt();
}

ExitStatus Refuse(const absl::Status& status) {
  std::cerr << "pallas-sim-replay: " << Printable(std::string(status.message())) << "\n";
  return kUsage;
}

SessionOptions OptionsFor(const Capture& capture, const Flags& flags) {
  SessionOptions options = capture.options;
  options.engine.seed = flags.seed.value_or(options.engine.seed);
  options.engine.numerics = options.engine.numerics || flags.numerics;
  options.engine.witness = options.engine.witness || flags.witness;
  if (flags.orders.has_value()) options.engine.orders = flags.orders;
  options.engine.label_prints = options.engine.label_prints || flags.label_prints;
  const auto cores = static_cast<int>(std::thread::hardware_concurrency());
  options.engine.threads = flags.threads > 0 ? flags.threads : std::max(cores, 1);
  options.recorder.trace_path = flags.trace;
  options.recorder.html_path = flags.html;
  return options;
}

ExitStatus Run(const Flags& flags) {
  const absl::StatusOr<Capture> capture =
      Capture::Read(flags.capture,
                    flags.unfinished ? capture::Ending::kMayBeMissing : capture::Ending::kRequired);
  if (!capture.ok()) return Refuse(capture.status());
  absl::StatusOr<std::unique_ptr<OutputFile>> report_file = nullptr;
  if (!flags.report.empty()) report_file = OutputFile::Create(flags.report);
  if (!report_file.ok()) return Refuse(report_file.status());
  const absl::StatusOr<std::unique_ptr<Session>> session =
      Session::Create(OptionsFor(*capture, flags));
  if (!session.ok()) return Refuse(session.status());

  RequireSpareMemory();
  running = session->get();
  for (const int signal : {SIGINT, SIGTERM}) {
    if (std::signal(signal, OnSignal) == SIG_IGN) std::signal(signal, SIG_IGN);
  }
  absl::Status status = capture->Replay(**session);
  running = nullptr;

  Report report;
  report.timing_only = capture->options.engine.timing_only;
  (*session)->Inspect([&](FindingLog& log, Recorder& recorder) {
    report.AddFindings(log);
    report.AddLaunches(recorder);
    report.program = recorder.TakePrograms();
  });
  if (*report_file != nullptr) {
    report.Write(**report_file);
    status.Update((*report_file)->Commit());
  }
  std::cerr << Describe(report, WantsColor(isatty(STDERR_FILENO) != 0), !flags.quiet) << "\n";
  if (!status.ok()) return Refuse(status);
  return interrupted ? kInterrupted : report.status(/*script_failed=*/false);
}

ExitStatus Main(int count, char** arguments) {
  // So that a write fails with a message, and its file is removed.
  std::signal(SIGXFSZ, SIG_IGN);
  std::signal(SIGPIPE, SIG_IGN);
  const absl::StatusOr<Flags> flags = ParseFlags(count, arguments);
  if (!flags.ok()) return Refuse(flags.status());
  if (flags->help || flags->version) {
    std::cout << (flags->help ? Help() : "pallas-sim-replay " PALLAS_SIM_VERSION "\n");
    return kClean;
  }
  try {
    return Run(*flags);
  } catch (const std::bad_alloc&) {
    return Refuse(absl::ResourceExhaustedError("the host has no memory left"));
  }
}

}  // namespace
}  // namespace pallas_sim::native

int main(int count, char** arguments) {
  return static_cast<int>(pallas_sim::native::Main(count, arguments));
}
