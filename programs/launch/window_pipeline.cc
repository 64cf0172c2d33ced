#include "programs/launch/window_pipeline.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "programs/launch/device_launch.h"

namespace pallas_sim {

using enum UndefinedCause;

WindowPipeline::WindowPipeline(DeviceLaunch& launch, CoreExecution& execution,
                               const CoreProgram& program, const Window& window)
    : execution_(execution),
      window_(window),
      site_(launch.site()),
      copy_overhead_(launch.program().block_copy_overhead),
      array_(execution.Instance(window.array)),
      copies_(launch.program().allocations[window.blocks].copies),
      reads_index_late_(program.rewrites_prefetched_scalars && (window.is_output || copies_ == 1)) {
  // A kernel that also takes the array as an input means to come back to its blocks.
  may_read_back_ =
      window.refetches || std::ranges::count(program.windows, window.array, &Window::array) > 1;
  Machine& machine = launch.machine();
  for (int copy = 0; copy < copies_; ++copy) {
    buffers_.at(copy) = &execution.Instance(window.blocks, copy);
    buffers_.at(copy)->unwritten_by = window.index_map_site;
    buffers_.at(copy)->is_block_of_alias =
        window.is_output && launch.program().allocations[window.array].operand >= 0;
  }
  semaphores_ =
      machine.device(launch.device())
          .MakeSemaphores(SemaphoreKind::kPipeline, execution.core().id, site_,
                          std::make_shared<const Semaphore::Array>(Semaphore::Array{
                              absl::StrCat("the pipeline of ", buffers_[0]->name), {copies_}}));
  launch.Keep(semaphores_);
  if (!window.index_map.has_value()) return;
  if (array_.shape.size() != buffers_[0]->shape.size()) {
    execution.Fail(site_, Violation::BlockOfOtherRank{&array_});
  }
  const Function& map = *window.index_map;
  index_frame_.emplace(map.slots, map.views, machine.host().pool, machine.host().deferred_jobs,
                       &execution);
  for (size_t ref = 0; ref < map.refs.size(); ++ref) {
    index_frame_->view(map.refs[ref]) = View::Of(execution.Instance(program.refs[ref]));
  }
}

Shape WindowPipeline::IndexAt(const GridStep& step) {
  Shape index;
  if (!index_frame_.has_value()) return index;
  const Function& map = *window_.index_map;
  Frame& frame = *index_frame_;
  for (size_t d = 0; d < step.size(); ++d) frame.SetScalar(map.indices[d], step[d]);
  map.code.Run(frame);
  const Site* site = window_.index_map_site != nullptr ? window_.index_map_site : site_;
  for (const Slot result : map.results) {
    index.push_back(execution_.RequireDefined(frame[result], "a block's index", site));
  }
  return index;
}

std::pair<View, View> WindowPipeline::Locate(const Shape& index, Allocation& buffer) const {
  View in_array = View::Of(array_);
  View in_buffer = View::Of(buffer);
  if (index.empty()) return {in_array.Reshaped(buffer.shape), in_buffer};
  for (int d = 0; d < std::ssize(index); ++d) {
    const int64_t size = buffer.shape[d];
    const int64_t extent = array_.shape[d];
    const int64_t low = window_.pad_low[d];
    const int64_t start =
        window_.by_element ? index[d] - low : index[d] * std::min<int64_t>(size, INT32_MAX);
    if (index[d] < 0 || (start >= extent + window_.pad_high[d] && size > 0)) {
      execution_.Fail(
          site_, Violation::BlockOutsideArray{&array_, index, d, start, window_.index_map_site,
                                              index == index_ ? first_step_ : first_step_of_next_});
    }
    const int64_t begin = std::max<int64_t>(start, 0);
    const int64_t count = std::max<int64_t>(std::min(start + size, extent) - begin, 0);
    in_array.Slice(d, begin, count, 1);
    in_buffer.Slice(d, begin - start, count, 1);
  }
  return {std::move(in_array), std::move(in_buffer)};
}

void WindowPipeline::Copy(const View& source, const View& target, int copy) {
  if (window_.index_map.has_value() && !array_.is_kept_on_chip) execution_.Spend(copy_overhead_);
  execution_.dma().StartForPipeline(source, target, (*semaphores_)[copy], site_);
}

void WindowPipeline::Await(int copy) {
  Semaphore& semaphore = (*semaphores_)[copy];
  if (semaphore.issued > semaphore.consumed) {
    execution_.Wait(semaphore, semaphore.issued - semaphore.consumed, site_);
  }
}

void WindowPipeline::Fetch(const Shape& index, int copy) {
  Allocation& buffer = *buffers_.at(copy);
  const auto [source, target] = Locate(index, buffer);
  if (target.elements() < ElementCount(buffer.shape)) execution_.memory().Forget(buffer, kPadding);
  if (target.elements() > 0) Copy(source, target, copy);
}

void WindowPipeline::StartScalarPrefetch() {
  if (window_.is_scalar_prefetch) Fetch({}, 0);
}

void WindowPipeline::FinishScalarPrefetch() { Await(0); }

void WindowPipeline::Begin(const GridStep& first) {
  index_ = IndexAt(first);
  first_step_ = first;
  if (!window_.is_output && !window_.is_scalar_prefetch && copies_ == 2) Fetch(index_, 0);
}

void WindowPipeline::FindNextBlock() {
  if (next_step_ == nullptr || !index_frame_.has_value()) return;
  if (Shape index = IndexAt(*next_step_); index != index_) {
    next_ = std::move(index);
    first_step_of_next_ = *next_step_;
  }
}

void WindowPipeline::StartCopies(const GridStep* next) {
  next_step_ = next;
  next_.reset();
  if (!reads_index_late_) FindNextBlock();
  if (window_.is_output || window_.is_scalar_prefetch) return;
  if (copies_ == 1 && is_new_) Fetch(index_, 0);
  if (copies_ == 2 && next_.has_value()) Fetch(*next_, 1 - copy_);
}

void WindowPipeline::BeginOutputBlock() {
  Allocation& buffer = *buffers_.at(copy_);
  const bool revisited = execution_.VisitOutputBlock(
      index_, {buffers_[0], site_, window_.index_map_site, may_read_back_});
  if (revisited && window_.refetches) {
    Fetch(index_, copy_);
    return Await(copy_);
  }
  // Until a block has been written back, its buffer is as fresh as it can be; and another device
  // may have written to it already.
  if (buffers_[0]->visited.size() > copies_ || revisited) {
    execution_.memory().Forget(buffer, revisited ? kStaleBlock : kNeverWritten);
  }
}

Allocation* WindowPipeline::AwaitBlock() {
  if (!is_new_) return nullptr;
  Await(copy_);
  if (window_.is_output) BeginOutputBlock();
  return buffers_.at(copy_);
}

void WindowPipeline::EndStep() {
  if (reads_index_late_) FindNextBlock();
  const bool began_block = std::exchange(is_new_, next_.has_value());
  if (window_.is_output && (is_new_ || next_step_ == nullptr)) {
    const auto [target, source] = Locate(index_, *buffers_.at(copy_));
    // Blocks of elements can overlap, and the later one has to land last.
    if (window_.by_element && copies_ == 2) Await(1 - copy_);
    if (source.elements() > 0) Copy(source, target, copy_);
    MemoryGate::KeepLineOfStore(*source.buffer, array_, site_);
  }
  if (window_.is_output && began_block && copies_ == 2) Await(1 - copy_);
  if (!is_new_) return;
  index_ = *next_;
  first_step_.swap(first_step_of_next_);
  copy_ = (copy_ + 1) % copies_;
}

void WindowPipeline::End() {
  for (int copy = 0; copy < copies_; ++copy) Await(copy);
}

}  // namespace pallas_sim
