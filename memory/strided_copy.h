#pragma once

#include <cstddef>

#include "memory/view.h"

// The fast ways to move a view's bytes. Each returns false, having done nothing, for a view whose
// addresses are not whole bytes a fixed stride apart.
namespace pallas_sim {

bool GatherStrided(const View& source, std::byte* stream);
bool ScatterStrided(const std::byte* stream, const View& target);
// The views have one shape, and lie in different buffers.
bool CopyStrided(const View& source, const View& target);

}  // namespace pallas_sim
