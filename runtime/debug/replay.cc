#include "runtime/debug/replay.h"

#if defined(__GLIBC__)
#include <malloc.h>
#endif

#include "absl/cleanup/cleanup.h"
#include "programs/compile/program.h"

namespace pallas_sim::debug {

Replay::Replay(const Recording& recording, std::optional<Search> search)
    : recording_(recording),
      search_(search),
      own_machine_(recording_.machine().chip(), recording_.machine().topology(), events_,
                   recording_.machine().options(), [](std::string_view) {}) {
#if defined(__GLIBC__)
  // Each thread has a heap of its own, which would keep what an earlier replay has freed.
  malloc_trim(0);
#endif
  events_.Subscribe(*this);
  machine_ = &own_machine_;
  machine_->stepper = this;
  progress_ = &own_progress_;
  watches_all_ = search_.has_value();
  SetSteered(true);
  thread_ = std::thread([this] { Run(); });
  while (!Wait(std::chrono::seconds(1)).has_value()) {
  }
}

Replay::~Replay() {
  own_machine_.Interrupt();
  SetSteered(false);
  thread_.join();
}

LaunchRequest Replay::Repeated(const LaunchRequest& request) {
  LaunchRequest again = request;
  for (HostArray& result : again.results) {
    if (result.data != nullptr)
      result.data = results_.emplace_back(pool_.Take(result.bytes())).data();
  }
  if (!search_ || !search_->traced_core) return again;
  auto call = std::make_shared<KernelCall>(*request.call);
  // Devices know each other's launches by their program, so they go on sharing one.
  std::shared_ptr<const Program>& traced = traced_programs_[call->program.get()];
  if (traced == nullptr) {
    EngineOptions options = own_machine_.options();
    options.stepping = Stepping::kStatementsAndOps;
    traced = CompileKernel(call->spec, call->program->site, own_machine_.chip(), options, sites_);
  }
  call->program = traced;
  again.call = std::move(call);
  return again;
}

void Replay::RunRounds(LaunchGroup& group) {
  for (const Recording::Round& round : recording_.rounds()) {
    if (own_machine_.interrupted()) return;
    round_ = &round;
    if (!group.empty()) group.ReleaseFinished();
    own_machine_.ContinueFrom(*round.before, round.busy);
    for (const LaunchRequest& request : round.requests) group.Add(Repeated(request));
    group.Run();
  }
}

void Replay::Run() {
  Hold({.reason = Stop::Reason::kRoundBegin});
  std::string error = "the replay has run past the end of its recording";
  try {
    LaunchGroup group(own_machine_);
    progress_->group = &group;
    const absl::Cleanup halt = [&] {
      group.Halt();
      progress_->group = nullptr;
    };
    RunRounds(group);
  } catch (const std::exception& failure) {
    error = failure.what();
  }
  Hold({.reason = Stop::Reason::kFailure, .error = error});
}

void Replay::OnRoundEnd(LaunchGroup& group) {
  if (round_->end == 0 || round_->end == progress_->moment + 1) return Cursor::OnRoundEnd(group);
  Hold({.reason = Stop::Reason::kFailure, .error = "the replay has gone another way than the run"});
  own_machine_.Interrupt();
}

std::vector<bool> Replay::Unwritten() {
  if (unwritten_.has_value()) return *unwritten_;
  own_machine_.host().deferred_jobs.Close();
  std::vector<bool> unwritten;
  for (const Watch& watch : goal_.watches) {
    Buffer* buffer = Find(watch.buffer.key);
    unwritten.push_back(buffer != nullptr && IsUnwritten(*buffer, watch.bits.at(0).begin,
                                                         own_machine_.options().fill_nan));
  }
  return unwritten;
}

void Replay::OnCounted(const Core& /*core*/) {
  if (search_ && progress_->accesses == search_->accesses) unwritten_ = Unwritten();
}

void Replay::OnWatched(Write write) {
  if (!search_.has_value()) return Cursor::OnWatched(std::move(write));
  last_writes_.resize(goal_.watches.size());
  if (write.accesses < search_->accesses) last_writes_[write.watch] = std::move(write);
}

bool Replay::Traces(const Frame& frame) const {
  const CoreExecution& execution = frame.execution();
  // An index map has a frame of its own.
  return search_->traced_core == execution.core().id && &frame == execution.frame &&
         progress_->moment >= search_->first_moment && last_op_ == nullptr;
}

void Replay::OnOpDone(Frame& frame, const SteppedOp& op) {
  if (!Traces(frame)) return;
  std::shared_ptr<const OpRecord> record = trail_.Add(frame, op, *this, *progress_);
  if (progress_->accesses > search_->accesses) last_op_ = std::move(record);
}

void Replay::OnMove(const Frame& frame, Slot source, Slot target) {
  if (Traces(frame)) trail_.Move(source, target);
}

}  // namespace pallas_sim::debug
