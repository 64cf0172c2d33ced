#pragma once

#include <cstddef>

#include "memory/view.h"

// The fast ways to move a view's bytes. Each returns false, having done nothing, for a view whose
// addresses are not whole bytes a fixed stride apart. `threads` may be null.
namespace pallas_sim {

class ThreadPool;

bool GatherStrided(const View& source, std::byte* stream, ThreadPool* threads);
bool ScatterStrided(const std::byte* stream, const View& target, ThreadPool* threads);
// The views have one shape, and lie in different buffers.
bool CopyStrided(const View& source, const View& target, ThreadPool* threads);

}  // namespace pallas_sim
