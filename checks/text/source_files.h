#pragma once

#include <string>

#include "sim/source_files.h"

namespace pallas_sim {

// The path from the working directory, if the file lies under it.
std::string ShortPath(const std::string& file);

}  // namespace pallas_sim
