#pragma once

#include <span>

#include "host/output_file.h"
#include "sim/chip.h"
#include "sim/coverage.h"
#include "sim/topology.h"
#include "traces/analysis.h"
#include "traces/json.h"
#include "traces/recorder.h"

namespace pallas_sim::traces {

struct PageContent {
  const Chip& chip;
  const Topology& topology;
  const RecorderOptions& options;
  std::span<const LaunchSummary> launches;
  // Those of the report.
  Json findings;
  // From EventStore::Finish.
  Json timeline;
  // See Tracer::MeshPlaces.
  std::span<const std::string> mesh_places;
  const Coverage& coverage;
  const ProgramTime& program;
};

// The content as the JSON that a page reads.
std::string PageData(PageContent content);

// Writes one HTML file that needs nothing else: the files of web/, and the content as JSON.
void WritePage(PageContent content, OutputFile& output);

}  // namespace pallas_sim::traces
