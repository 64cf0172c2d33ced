#pragma once

#include <tuple>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "traces/timeline/timeline.h"

namespace pallas_sim::traces {

// CoreTracks draws the tracks of one core: its program, its units, and the copies that it starts.
class CoreTracks {
 public:
  // These number the arrows from a copy to the waits for its two ends. 0 means no arrow.
  struct Flows {
    int64_t read = 0;
    int64_t written = 0;
  };

  // `program` replaces the core's own track, unless it is null.
  CoreTracks(Timeline& timeline, const CoreId& core, Pen* program = nullptr);

  // Short blocks that follow each other become one slice, or a scalar loop would write a trace far
  // larger than it is worth.
  void AddWork(Cycles now, const Work& work) {
    const bool alone = work.cycles >= kShortBlock;
    if (alone || run_.cycles >= kLongestRun) EndRun();
    if (run_.cycles == 0) run_.begin = now;
    run_.Add(work);
    if (alone) EndRun();
  }

  // Returns the core's own track, after drawing all work up to now on it.
  Pen& program() {
    EndRun();
    return program_;
  }

  // Starts an arrow to each end that the timeline shows.
  Flows AddCopy(const Transfer& transfer, const Caption& caption);
  void OpenScope(Cycles now, std::string_view name, const Site* site);
  void OpenGridStep(const Core& core);
  void AddValue(Cycles now, std::string_view label, double value);
  void EndLaunch(Cycles end);

  const Caption* CaptionOf(const Transfer& transfer, Category category);

 private:
  static constexpr Cycles kShortBlock = 64;
  static constexpr Cycles kLongestRun = 2048;

  struct Run {
    void Add(const Work& work) {
      cycles += work.cycles;
      matrix += work.busy[static_cast<size_t>(Unit::kMatrix)];
      vector += work.busy[static_cast<size_t>(Unit::kVector)];
      // This is Boyer and Moore's majority vote: a block with most of the cycles ends up as leader.
      lead += &work == leader ? work.cycles : -work.cycles;
      if (lead < 0) {
        leader = &work;
        lead = -lead;
      }
    }

    Cycles begin = 0;
    Cycles cycles = 0;
    double matrix = 0;
    double vector = 0;
    const Work* leader = nullptr;
    Cycles lead = 0;
  };

  struct WorkCaptions {
    const Caption* program = nullptr;
    const Caption* unit = nullptr;
  };

  Pen& AddTrack(TrackKind kind, std::string name);
  void EndRun();
  Pen& LaneAt(Cycles time);

  Timeline& timeline_;
  const CoreId core_;
  Pen& program_;
  Pen& matrix_;
  Pen& vector_;
  std::vector<Pen*> lanes_;
  absl::flat_hash_map<std::string, Pen*> values_;
  Run run_;
  // It is a member so that its memory serves every copy.
  std::vector<Figure> figures_of_copy_;

  // These caches are keyed by addresses, which are reused, so they last for only one launch.
  absl::flat_hash_map<const Work*, WorkCaptions> of_work_;
  absl::flat_hash_map<std::tuple<const Site*, const Buffer*, const Buffer*, Category>,
                      const Caption*>
      of_transfer_;
  absl::flat_hash_map<std::string, absl::flat_hash_map<const Site*, const Caption*>> of_scope_;
  const Caption* of_grid_step_ = nullptr;
};

}  // namespace pallas_sim::traces
