#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "memory/access.h"
#include "memory/executed_op.h"
#include "semaphores/semaphore.h"

// The debugger's copies of refs and values. They point into no launch, so they outlast a stop, and
// mean the same in every replay.
namespace pallas_sim::debug {

struct BufferKey {
  bool operator==(const BufferKey&) const = default;

  // Counts the launches of a recording, in the order in which they were added.
  int launch = 0;
  int index = 0;
  int copy = 0;
  CoreId owner;
};

struct BufferFacts {
  BufferKey key;
  std::string kernel;
  std::string name;
  MemorySpace space = MemorySpace::kHbm;
  ElementType type = ElementType::kI32;
  Shape shape;
  // Its place among the launch's operands, or -1.
  int operand = -1;
};

struct DetachedRef {
  // The view again, as one of `its_buffer`.
  View On(Buffer& its_buffer) const;
  // The bits of the buffer that hold some elements, which count in row-major order and are sorted.
  std::vector<BitRange> BitsOfElements(std::span<const int64_t> elements) const;
  // The last element that has this bit of the buffer.
  std::optional<int64_t> ElementAt(int64_t bit) const;

  BufferFacts buffer;
  // It is of no buffer.
  View view;
};

// A scalar or a vector, laid out as an OpValue.
struct ValueCopy {
  static ValueCopy Of(const OpValue& value);

  ElementType type = ElementType::kI32;
  Shape shape;
  // Empty where the run skips the values.
  std::string data;
  // Empty if all of it is defined.
  std::string undefined;
};

// All of a view that is within bounds, or for semaphores what they hold at `now`. Padding is
// undefined. No job may be writing the buffer.
ValueCopy ValuesOf(const View& view, Cycles now, bool fills_with_ones);
// Whether nothing that was stored at this bit counts any longer, if anything ever was.
bool IsUnwritten(Buffer& buffer, int64_t bit, bool fills_with_ones);
int64_t CountOf(const Semaphore& semaphore, Cycles now);

// The first of the sorted `bits` that the access meets, and how many of its bits come before that.
struct Overlap {
  int64_t bit = 0;
  int64_t position = 0;
};
std::optional<Overlap> FindOverlap(const Access& access, std::span<const BitRange> bits);
// The bit of the buffer that has `position` others before it in the access.
int64_t BitAtPosition(const Access& access, int64_t position);

// How much of its buffer an access takes: its first and last elements, and how many there are.
struct Extent {
  static Extent Of(const Access& access);

  int64_t first = 0;
  int64_t last = 0;
  int64_t count = 0;
};

}  // namespace pallas_sim::debug
