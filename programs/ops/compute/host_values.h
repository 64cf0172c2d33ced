#pragma once

#include <cstddef>
#include <cstdint>
#include <string>

#include "memory/element_type.h"

// Arithmetic for the ops outside this folder. Elements are laid out as in a value, unaligned.
namespace pallas_sim {

// Rounds or wraps as the type's own addition does.
void AddElements(ElementType type, std::byte* accumulator, const std::byte* addend, int64_t count);

// Integers are read as signed, but for i1, which is 0 or 1.
double ElementAsDouble(ElementType type, const std::byte* element);
// A float has up to seven digits.
std::string ElementAsText(ElementType type, const std::byte* element);

}  // namespace pallas_sim
