#pragma once

#include <cstdint>
#include <string>

namespace pallas_sim {

// Returns a text such as "1,234,567".
std::string WithCommas(int64_t number);
// Returns a text such as "13.1 us".
std::string Duration(double seconds);

}  // namespace pallas_sim
