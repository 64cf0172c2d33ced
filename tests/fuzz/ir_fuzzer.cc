// Reads, compiles and runs a kernel; runtime/kernel_text.h has the form of the input.

#include "harness.h"
#include "runtime/kernel_text.h"
#include "text_mutator.h"

using namespace pallas_sim;

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  try {
    if (const std::optional<Capture> capture = LaunchOf(fuzz::TextOf(data, size))) {
      fuzz::Run(*capture);
    }
  } catch (const std::bad_alloc&) {  // NOLINT(bugprone-empty-catch)
    // The ways in all turn this into a message.
  }
  return 0;
}

extern "C" size_t LLVMFuzzerCustomMutator(uint8_t* data, size_t size, size_t capacity,
                                          unsigned seed) {
  std::string text(fuzz::TextOf(data, size));
  fuzz::MutateText(text, seed);
  return fuzz::Deliver(text, data, size, capacity);
}
