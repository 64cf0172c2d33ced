// Reads a chip file. A chip that is accepted must then run kernels, whatever its figures are.

#include "harness.h"
#include "runtime/kernel_text.h"
#include "text_mutator.h"

using namespace pallas_sim;

namespace {

std::vector<Capture> SampleLaunches() {
  std::vector<Capture> launches;
  for (const auto& [name, text] : SampleKernels()) launches.push_back(LaunchOf(text).value());
  return launches;
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  static const std::vector<Capture> launches = SampleLaunches();
  const std::string_view text = fuzz::TextOf(data, size);
  if (!ParseChip(text, "chip.toml").ok()) return 0;
  Capture launch = launches[size % launches.size()];
  launch.options.chip_text = text;
  fuzz::Run(launch);
  return 0;
}

extern "C" size_t LLVMFuzzerCustomMutator(uint8_t* data, size_t size, size_t capacity,
                                          unsigned seed) {
  std::string text(fuzz::TextOf(data, size));
  seed % 2 == 0 ? fuzz::MutateText(text, seed) : fuzz::MutateBytes(text, 64);
  return fuzz::Deliver(text, data, size, capacity);
}
