#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>

#include "runtime/capture/capture.h"

namespace pallas_sim::fuzz {

inline std::string_view TextOf(const uint8_t* data, size_t size) {
  return {reinterpret_cast<const char*>(data), size};
}

// Replays it, with its report and now and then its timelines. A run that takes long is interrupted
// as by Ctrl-C, so a time-out of the fuzzer means that Ctrl-C does not work.
void Run(const Capture& capture);

}  // namespace pallas_sim::fuzz
