#include "flags.h"

#include <getopt.h>

#include <array>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "host/printable.h"

namespace pallas_sim::native {
namespace {

constexpr int kMostThreads = 1024;

// Abseil's flags end the process with status 1, both for a misuse and for --help. This command has
// promised 2 and 0.
constexpr auto kOptions = std::to_array<option>({
    {"report", required_argument, nullptr, 'r'},
    {"trace", required_argument, nullptr, 't'},
    {"html", required_argument, nullptr, 'H'},
    {"seed", required_argument, nullptr, 's'},
    {"threads", required_argument, nullptr, 'j'},
    {"numerics", no_argument, nullptr, 'n'},
    {"witness", no_argument, nullptr, 'w'},
    {"orders", required_argument, nullptr, 'o'},
    {"label-prints", no_argument, nullptr, 'l'},
    {"unfinished", no_argument, nullptr, 'u'},
    {"quiet", no_argument, nullptr, 'q'},
    {"help", no_argument, nullptr, 'h'},
    {"version", no_argument, nullptr, 'V'},
    {},
});

absl::Status Misuse(const std::string& why) {
  return absl::InvalidArgumentError(Printable(why) + " (see pallas-sim-replay --help)");
}

}  // namespace

std::string_view Help() {
  return R"(usage: pallas-sim-replay [options] CAPTURE

Runs the launches that `pallas-sim run --capture` stored again, without Python or JAX.

options:
  --report F.json     write findings and launches as JSON
  --trace F.pftrace   write a Perfetto trace
  --html F.html       write a timeline page
  --seed S            another schedule than the captured one
  --threads N         host threads for arithmetic and copies (default: all cores)
  --numerics          also look for overflow, wrapped integers and lost sums
  --witness           make each race happen, and say what comes of it
  --orders N          the most orders of polls and waiters to try of each launch
  --label-prints      begin each debug_print with its line, device, core and grid step
  --unfinished        accept the .partial file of a run that was killed
  -q, --quiet         leave out the kernels' timing
  -h, --help          show this
  --version           show the version

examples:
  pallas-sim run --capture bug.capture kernel.py
  pallas-sim-replay --html timeline.html bug.capture
  perf record pallas-sim-replay --quiet bug.capture

exit status:
  0 no error finding    2 usage, or a damaged capture    3 an error finding
  4 a kernel uses something that is not simulated        130 interrupted
)";
}

absl::StatusOr<Flags> ParseFlags(int count, char** arguments) {
  Flags flags;
  for (int letter;
       (letter = getopt_long(count, arguments, ":hq", kOptions.data(), nullptr)) >= 0;) {
    switch (letter) {
      case 'r':
        flags.report = optarg;
        break;
      case 't':
        flags.trace = optarg;
        break;
      case 'H':
        flags.html = optarg;
        break;
      case 's':
        if (absl::SimpleAtoi(optarg, &flags.seed.emplace())) break;
        return Misuse(absl::StrCat("seed must be a whole number: ", optarg));
      case 'j':
        if (absl::SimpleAtoi(optarg, &flags.threads) && flags.threads >= 1 &&
            flags.threads <= kMostThreads) {
          break;
        }
        return Misuse(absl::StrCat("threads must be from 1 to ", kMostThreads, ": ", optarg));
      case 'n':
        flags.numerics = true;
        break;
      case 'w':
        flags.witness = true;
        break;
      case 'o':
        if (absl::SimpleAtoi(optarg, &flags.orders.emplace()) && *flags.orders >= 0) break;
        return Misuse(absl::StrCat("orders must be a whole number: ", optarg));
      case 'l':
        flags.label_prints = true;
        break;
      case 'u':
        flags.unfinished = true;
        break;
      case 'q':
        flags.quiet = true;
        break;
      case 'h':
        return Flags{.help = true};
      case 'V':
        return Flags{.version = true};
      case ':':
        return Misuse(absl::StrCat(arguments[optind - 1], " needs a value"));
      default:
        return Misuse(optopt != 0 ? std::string("unknown option -") + static_cast<char>(optopt)
                                  : absl::StrCat("unknown option ", arguments[optind - 1]));
    }
  }
  if (optind + 1 != count) return Misuse("name one capture");
  flags.capture = arguments[optind];
  return flags;
}

}  // namespace pallas_sim::native
