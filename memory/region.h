#pragma once

#include <cstdint>
#include <string>

#include "memory/access.h"

// The place of an access in the indices of its whole buffer, as the kernel's author would write it.
namespace pallas_sim {

// Some bits of a buffer: a range that has them all, and how many they are.
struct Reach {
  static Reach Of(BitRange run) { return {run, run.end - run.begin}; }
  static Reach Of(const Access& access);

  BitRange bounds;
  int64_t bits = 0;
};

// A slice of an array that has all the bits of a Reach.
struct Region {
  // The reach must not be empty.
  static Region Of(const Shape& shape, ElementType type, const Reach& reach);

  // Such as "[1, 0:8, 0:128]".
  std::string Indices() const;

  Shape begin;
  Shape end;
  // The bits fill the slice.
  bool is_exact = true;
};

}  // namespace pallas_sim
