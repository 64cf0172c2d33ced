#pragma once

#include <cstdint>
#include <random>
#include <string>

#include "checks/oracle.h"

namespace oracle {

inline constexpr int kCells = 6;

inline int Below(std::mt19937& random, size_t bound) { return static_cast<int>(random() % bound); }

// With `one_waiter`, only its owner waits on a semaphore.
Program RandomProgram(uint32_t seed, bool one_waiter);

std::string Listing(const Program& program);

// How many programs to try. PALLAS_SIM_PROGRAMS sets it, for a longer run.
int ProgramCount();

}  // namespace oracle
