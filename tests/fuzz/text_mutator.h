#pragma once

#include <cstdint>
#include <string>

namespace pallas_sim::fuzz {

// Changes IR, JSON or TOML by a word, a number, a type or a line. Such text mostly still parses, so
// it reaches the code behind the parser, which changed bytes seldom do. Now and then it leaves the
// text to libFuzzer's own mutations.
void MutateText(std::string& text, uint32_t seed);
// Only libFuzzer's own.
void MutateBytes(std::string& bytes, size_t growth);

// Ends an LLVMFuzzerCustomMutator.
size_t Deliver(const std::string& text, uint8_t* data, size_t size, size_t capacity);

}  // namespace pallas_sim::fuzz
