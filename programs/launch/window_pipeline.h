#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <vector>

#include "programs/launch/core_execution.h"

namespace pallas_sim {

using GridStep = std::vector<int32_t>;

// The copies of one window on one core. The IR has only its index map: this does what the
// compiler's pipeline does, with real transfers, so that they are timed, drawn and checked like any
// other.
//
// An input block is fetched a step ahead, into the buffer that is not in use, and only when its
// index changes. An output block is written back when its index is about to change. As in
// JAX's `emit_pipeline`, the next step waits for that at its end: kernels that accumulate through
// an aliased input count on fetching the block again for the third step after. Also as there, the
// next index of an output or of an input with one buffer is read only after the step's body.
class WindowPipeline {
 public:
  WindowPipeline(DeviceLaunch& launch, CoreExecution& execution, const CoreProgram& program,
                 const Window& window);

  // Each of these is called for all windows before the next one is. StartCopies, AwaitBlock and
  // EndStep are called in every grid step, and the others once.
  void StartScalarPrefetch();
  void FinishScalarPrefetch();
  void Begin(const GridStep& first);
  // `next` is null in the last step. It must last until EndStep.
  void StartCopies(const GridStep* next);
  // The buffer of this step's block, if that is another one than in the step before.
  Allocation* AwaitBlock();
  // Whether this step is known to be the last that has its block.
  bool LeavesBlock() const { return next_step_ == nullptr || next_.has_value(); }
  void EndStep();
  void End();

 private:
  Shape IndexAt(const GridStep& step);
  void FindNextBlock();
  // The part of a block that lies in the array, and where that goes in the buffer.
  std::pair<View, View> Locate(const Shape& index, Allocation& buffer) const;
  void Fetch(const Shape& index, int copy);
  void Copy(const View& source, const View& target, int copy);
  void Await(int copy);
  void BeginOutputBlock();

  CoreExecution& execution_;
  const Window& window_;
  const Site* site_;
  const Work& copy_overhead_;
  Allocation& array_;
  int copies_;
  std::array<Allocation*, 2> buffers_ = {};
  Semaphores semaphores_;
  std::optional<Frame> index_frame_;

  // This step's block and its buffer, and whether the step before had another.
  Shape index_;
  int copy_ = 0;
  bool is_new_ = true;
  // The next step's, if that is another block.
  std::optional<Shape> next_;
  // The first step of each of those two blocks.
  GridStep first_step_;
  GridStep first_step_of_next_;
  const GridStep* next_step_ = nullptr;
  // The body can change the next index, and nothing needs that index before the body has run.
  bool reads_index_late_;
  bool may_read_back_;
};

}  // namespace pallas_sim
