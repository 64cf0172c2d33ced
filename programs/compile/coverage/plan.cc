#include "programs/compile/coverage/plan.h"

#include <utility>

#include "programs/launch/core_execution.h"

namespace pallas_sim {

CoveragePlan::CoveragePlan(const ir::Module& module, int devices) {
  int counters = 0;
  for (const ir::Op* function : module.functions) {
    for (const ir::Block& body : function->regions) Number(body, counters);
  }
  counters_ = std::make_shared<KernelCounters>(counters, devices);
}

void CoveragePlan::Number(const ir::Block& region, int& counters) {
  const int counter = counters++;
  regions_[&region] = {counter, {region.ops.begin(), region.ops.end()}};
  int position = 0;
  for (const ir::Op* op : region.ops) {
    ops_[op] = {counter, position++};
    if (op->Has(Trait::kFor)) skips_[op] = counters++;
    for (const ir::Block& inner : op->regions) Number(inner, counters);
  }
}

Code CoveragePlan::Counted(const ir::Block& region, std::vector<Stretch> stretches) const {
  struct Part {
    Code code;
    int position = 0;
  };
  std::vector<Part> parts;
  parts.reserve(stretches.size());
  for (Stretch& stretch : stretches) {
    parts.push_back({std::move(stretch.code), Reached(*stretch.last).position});
  }
  Code code;
  code.Append([counters = counters_, counter = Entries(region).counter,
               parts = std::move(parts)](Frame& frame) {
    counters->Count(frame.execution().core().id.device, counter);
    for (const Part& part : parts) {
      try {
        part.code.Run(frame);
      } catch (...) {
        counters->NoteHalt(counter, part.position);
        throw;
      }
    }
  });
  return code;
}

Code CoveragePlan::CountingSkips(const ir::Op& loop, Code code) const {
  Code counting;
  counting.Append([counters = counters_, body = Entries(loop.Region(0)).counter,
                   skips = Skips(loop).counter, code = std::move(code)](Frame& frame) {
    const int device = frame.execution().core().id.device;
    const int64_t before = counters->Read(device, body);
    code.Run(frame);
    // A loop without iterations lets no other core run, so none of them has moved the count.
    if (counters->Read(device, body) == before) counters->Count(device, skips);
  });
  return counting;
}

}  // namespace pallas_sim
