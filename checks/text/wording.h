#pragma once

#include <cstdint>
#include <set>
#include <string>
#include <string_view>

namespace pallas_sim {

// "0-3, 7".
std::string Ranges(const std::set<int>& numbers);

// "device 2" or "devices 0-3, 7", for the noun "device".
std::string Numbered(std::string_view noun, const std::set<int>& numbers);

// "1 byte" or "4096 bytes", for the noun "byte".
std::string Counted(int64_t count, std::string_view noun);

// The name between backquotes.
std::string Quoted(std::string_view name);

// Spells out what a terminal would act on: control characters, the marks that reorder text, and
// bytes that are not UTF-8.
std::string Printable(std::string_view text);

// How many columns printable text takes, at one for each code point.
int ColumnsOf(std::string_view text);

}  // namespace pallas_sim
