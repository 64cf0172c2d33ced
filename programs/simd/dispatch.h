#pragma once

#include <cstdint>

// Compiles a plain loop once for each instruction set that matters, and picks one at run time.
namespace pallas_sim::simd {

enum class HostLevel : uint8_t { kBaseline, kAvx2, kAvx512 };

HostLevel BestHostLevel();

template <auto kLoop, typename... Arguments>
[[gnu::flatten]] void OnBaseline(Arguments... arguments) {
  kLoop(arguments...);
}

#if defined(__x86_64__)
template <auto kLoop, typename... Arguments>
[[gnu::flatten, gnu::target("avx2")]] void OnAvx2(Arguments... arguments) {
  kLoop(arguments...);
}

template <auto kLoop, typename... Arguments>
[[gnu::flatten, gnu::target("avx512f,avx512bw,avx512dq,avx512vl")]] void OnAvx512(
    Arguments... arguments) {
  kLoop(arguments...);
}
#endif

template <auto kLoop, typename... Arguments>
auto ForHostWith(void (*)(Arguments...)) -> void (*)(Arguments...) {
#if defined(__x86_64__)
  if (BestHostLevel() == HostLevel::kAvx512) return OnAvx512<kLoop, Arguments...>;
  if (BestHostLevel() == HostLevel::kAvx2) return OnAvx2<kLoop, Arguments...>;
#endif
  return OnBaseline<kLoop, Arguments...>;
}

// The function `kLoop`, vectorised for this host.
template <auto kLoop>
auto ForHost() {
  return ForHostWith<kLoop>(kLoop);
}

}  // namespace pallas_sim::simd
