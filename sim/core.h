#pragma once

#include <compare>
#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "sim/mesh.h"
#include "sim/notes.h"
#include "sim/site.h"
#include "sim/time.h"

namespace pallas_sim {

enum class CoreKind : uint8_t { kTensorCore, kScalarSubcore, kVectorSubcore };

struct CoreId {
  int device = 0;
  CoreKind kind = CoreKind::kTensorCore;
  // Which TensorCore or SparseCore of the device.
  int core = 0;
  // Which vector subcore of that SparseCore.
  int subcore = 0;

  auto operator<=>(const CoreId&) const = default;
};

// What takes a turn in a schedule: a core, or one end of a copy that the core has started.
struct Actor {
  CoreId core;
  // 0 for the core itself. The ends of its copies count from 1, within a launch.
  int64_t copy = 0;

  auto operator<=>(const Actor&) const = default;
};

// "tensor core 0" or "sparse core 1, vector subcore 3".
std::string NameOnDevice(const CoreId& id);
// "device 0, tensor core 0".
std::string ToString(const CoreId& id);

struct AccessTimes;  // sim/access_times.h

// One run of a kernel on one device.
struct Launch {
  std::string name;
  // The `pallas_call` or `kernel` call.
  const Site* site = nullptr;
  int device = 0;
  // The devices of one multi-device launch share both numbers: which call of the program this is,
  // and how often the device has made that call before.
  int64_t call = 0;
  int64_t repeat = 0;
  Cycles begin = 0;
  // Set when the launch ends.
  Cycles end = 0;
  // A fault, a deadlock or an interrupt stopped it before its end.
  bool halted = false;
  // False under `disable_semaphore_checks`.
  bool checks_semaphores = true;
  // The most VMEM that one of its cores holds at once, in padded tiles.
  int64_t peak_vmem_bytes = 0;
  // Null unless the program has several devices.
  std::shared_ptr<const Mesh> mesh;
  // Its kernel's, until the launch has ended. It may be null.
  const AccessTimes* access_times = nullptr;
};

struct Fiber;

// A core that has run or is running a program. It outlives its launches.
struct Core {
  CoreId id;
  // Dense over the cores that have been used so far. It depends on the order in which launches
  // arrive, so nothing that users see may depend on it.
  int index = 0;
  // The core runs ahead on its own clock, and meets the others only at its signals, transfers and
  // waits.
  Cycles now = 0;
  // How many signals, waits and starts of transfers it has behind it. The start of its part in a
  // launch counts as one too.
  int64_t steps = 0;
  // Null between launches.
  const Launch* launch = nullptr;
  // Empty outside a grid.
  std::vector<int32_t> grid_step;
  // The scheduler's own; null between launches.
  Fiber* fiber = nullptr;
  Notes notes;
};

}  // namespace pallas_sim
