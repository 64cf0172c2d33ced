#include "checks/races/race_findings.h"

#include <array>

#include "absl/strings/str_cat.h"
#include "checks/races/region_text.h"
#include "checks/text/wording.h"
#include "host/text.h"
#include "sim/access_times.h"

namespace pallas_sim {
namespace {

using absl::StrAppend;
using absl::StrCat;

struct Verb {
  const char* present;
  const char* passive;
  const char* continuous;
};

Verb VerbOf(AccessKind kind) {
  constexpr auto kVerbs = std::to_array<Verb>({{"reads", "read", "reading"},
                                               {"writes", "written", "writing"},
                                               {"adds to", "added to", "adding to"}});
  return kVerbs.at(static_cast<size_t>(kind));
}

std::string PlaceOf(const Subject& subject) {
  return StrCat(ToAbsl(NameOf(subject.space)), " of device ", subject.owner.device);
}

Finding Begin(FindingKind kind, const Conflict& conflict, const CoreId& core) {
  return {.kind = kind,
          .kernel = conflict.subject->kernel,
          .device = core.device,
          .time = conflict.time};
}

void ExplainStream(const Record& transfer, Finding& finding) {
  if (transfer.by.kind == AccessKind::kRead) {
    finding.notes.emplace_back("nothing has waited for the stream to read its source");
    finding.help = "call `wait_read()` or `wait()` on the copy first";
  } else if (transfer.by.transfer == TransferKind::kScatter) {
    finding.notes.emplace_back(
        "a scatter's wait says only that its source was read, not that the data has arrived");
    finding.help = "fence it first, with `wait_write()` on a later push stream";
  } else if (transfer.by.transfer == TransferKind::kPush) {
    finding.notes.emplace_back(
        "no fence has followed the push; `wait_read()` says only that its source was read");
    finding.help = "call `wait_write()` or `wait()` on the copy first, and before any signal";
  } else {
    finding.notes.emplace_back("nothing has waited for the stream since it started");
    finding.help = "wait for the copy first";
  }
}

// Explains a transfer that only another core can wait for, when that core has not done so yet.
void ExplainOtherWaiter(const Record& transfer, Finding& finding) {
  const SemaphoreHistory& history = *transfer.batches[0]->semaphore;
  const std::string waiter = ToString(history.owner);
  if (history.kind == SemaphoreKind::kStream && transfer.by.kind != AccessKind::kRead &&
      transfer.by.transfer != TransferKind::kPull) {
    const bool is_push = transfer.by.transfer == TransferKind::kPush;
    finding.notes.push_back(StrCat(
        is_push ? "a push has arrived only after `wait_write()` or `wait()`, not `wait_read()`"
                : "a scatter has arrived only after `subcore_barrier()`, or after "
                  "`wait_write()` on a later push",
        ";\nnothing puts such a fence of ", waiter, " first"));
    finding.help = "fence it, and then signal or meet at a barrier; or give each core its own part";
    return;
  }
  finding.notes.push_back(StrCat("only ", waiter, " can wait for the ",
                                 NounOf(*transfer.by.transfer),
                                 ", and nothing puts such a wait first"));
  finding.help = "have that core wait and then signal, and wait for its signal before going on";
}

// A pipeline's copy needs advice of its own, because the kernel's author writes none of its waits.
void ExplainPipeline(const Conflict& conflict, Finding& finding) {
  const bool earlier = conflict.earlier.transfer == TransferKind::kPipeline;
  const bool later = conflict.later.transfer == TransferKind::kPipeline;
  if (!earlier && !later) return;
  if (earlier && later && conflict.earlier.core != conflict.later.core) {
    finding.notes = {
        "the two TensorCores share a `parallel` dimension, and do not wait for each other"};
    finding.help = "declare the dimensions that the block's index does not depend on `arbitrary`";
  } else {
    finding.notes.emplace_back(
        "the pipeline fetches a block a step early, and writes it back while the next step runs");
    finding.help = earlier ? "keep other accesses off the blocks of the steps before and after"
                           : "finish with a block within its own grid step";
  }
}

void ExplainShortWait(const Record& transfer, const Batch& batch, Finding& finding) {
  const SemaphoreHistory& history = *batch.semaphore;
  const SemaphoreHistory::LastWait& wait = history.last_wait;
  const auto amount = [&](int64_t count) {
    return history.kind == SemaphoreKind::kDma ? Counted(count, "byte") : StrCat(count);
  };
  std::string note = StrCat("the wait takes ", amount(wait.amount), " from ", history.Name(),
                            ", but ", wait.amount + wait.spare, " are on their way");
  if (batch.other_site == nullptr) {
    finding.help = "wait for the whole size of the copy, on a semaphore that nothing else feeds";
  } else {
    const Site* rival = batch.first_site == transfer.by.site ? batch.other_site : batch.first_site;
    StrAppend(&note, ";\n", rival == transfer.by.site ? "another copy" : "the copy", " started at ",
              LineOf(rival), " can supply them instead");
    finding.help = "give each copy its own semaphore, or wait for all of them first";
  }
  finding.notes.push_back(std::move(note));
}

}  // namespace

Label RaceFindings::LabelOf(const Subject& subject, const Accessor& accessor,
                            const Box* box) const {
  const CoreId& core = cores_[accessor.core];
  const bool is_remote = core.device != subject.owner.device;
  const std::string who = is_remote ? ToString(core) : NameOnDevice(core);
  const std::string region = box != nullptr ? RegionText(subject, *box) : subject.name;
  const char* verb = VerbOf(accessor.kind).present;
  if (!accessor.transfer) return {accessor.site, core, StrCat(who, " ", verb, " ", region)};
  return {accessor.site, core,
          StrCat("the ", NounOf(*accessor.transfer), " ", verb, " ", region, " (", PlaceOf(subject),
                 "), started by ", who)};
}

void RaceFindings::SetAccessTimes(int device, const AccessTimes* times) {
  if (device >= std::ssize(access_times_)) access_times_.resize(device + 1);
  access_times_[device] = times;
}

RacePair::Side RaceFindings::SideOf(const Accessor& accessor, Moment moment, const Box* box) const {
  const CoreId& core = cores_[accessor.core];
  const AccessTimes* times = access_times_.at(core.device);
  if (!accessor.transfer && times != nullptr) {
    moment.begin += times->OffsetOf(accessor.site);
    moment.end += times->OffsetOf(accessor.site);
  }
  return {accessor.site,     core,   accessor.kind,
          accessor.transfer, moment, box != nullptr ? std::optional(*box) : std::nullopt};
}

Finding RaceFindings::BareRace(const Conflict& conflict, const Box* earlier_box) const {
  const auto& [subject, with_allocation, earlier, later, box, time, earlier_moment, later_moment] =
      conflict;
  Finding finding = Begin(FindingKind::kRace, conflict, cores_[later.core]);
  finding.race = std::make_shared<const RacePair>(
      RacePair{subject->name, SideOf(earlier, earlier_moment, earlier_box),
               SideOf(later, later_moment, &box)});
  const std::string other =
      earlier.transfer ? StrCat("a ", NounOf(*earlier.transfer)) : "another core";
  finding.message = StrCat(Quoted(subject->name), " is ", VerbOf(later.kind).passive, " while ",
                           other, " may still be ", VerbOf(earlier.kind).continuous, " it");
  finding.labels = {LabelOf(*subject, later, &box), LabelOf(*subject, earlier, earlier_box)};
  // What two cores do to a buffer lacks one handshake, and what one core does lacks one wait.
  finding.cause = StrCat(subject->kernel, " ", subject->name, " ",
                         subject->site != nullptr ? ToString(*subject->site) : "");
  if (earlier.core == later.core && earlier.site != nullptr) {
    StrAppend(&finding.cause, " ", ToString(*earlier.site));
  }
  return finding;
}

void RaceFindings::ExplainUnfinished(const Record& transfer, const CoreId& core,
                                     Finding& finding) const {
  const Batch& batch = *transfer.batches[0];
  const SemaphoreHistory& history = *batch.semaphore;
  const SemaphoreHistory::LastWait& wait = history.last_wait;
  const char* noun = NounOf(*transfer.by.transfer);
  if (batch.drained()) {
    const CoreId& waiter = cores_[batch.drained_by.core];
    finding.labels.push_back(
        {batch.drain_site, waiter, StrCat("only ", ToString(waiter), " waits for it, here")});
    finding.notes.push_back(
        StrCat("no chain of signals and waits puts that wait for the ", noun, " first"));
    finding.help = finding.kind == FindingKind::kDmaInFlight
                       ? "wait for the copy before the end"
                       : "signal after that wait, and wait for the signal before going on";
  } else if (history.owner != core) {
    ExplainOtherWaiter(transfer, finding);
  } else if (history.kind == SemaphoreKind::kStream) {
    ExplainStream(transfer, finding);
  } else if (wait.spare > 0 && wait.site != nullptr &&
             (wait.stamp.core != transfer.by.core || wait.stamp.step > transfer.next_step)) {
    finding.labels.push_back({wait.site, cores_[wait.stamp.core],
                              StrCat("this wait does not prove that the ", noun, " has finished")});
    ExplainShortWait(transfer, batch, finding);
    if (wait.stamp.core == transfer.by.core) finding.cause = StrCat("wait ", ToString(*wait.site));
  } else if (history.kind != SemaphoreKind::kPipeline) {
    finding.notes.push_back(
        StrCat("nothing has waited on ", history.Name(), " since the ", noun, " started"));
    finding.help = "wait for the copy first";
  }
}

Finding RaceFindings::Race(const Conflict& conflict, const Record& earlier, Bytes bytes) const {
  Finding finding = BareRace(conflict, &earlier.box);
  if (earlier.by.transfer) {
    ExplainUnfinished(earlier, cores_[conflict.later.core], finding);
  } else {
    finding.notes.emplace_back("no chain of signals and waits puts one of them before the other");
    finding.help = "signal after the first access, and wait for the signal before the second";
  }
  if (earlier.by.transfer && earlier.by.core != conflict.later.core &&
      earlier.batches[0]->semaphore->owner == cores_[conflict.later.core] &&
      finding.labels.size() == 2) {
    StrAppend(&finding.help, ", or let its sender start it only on a signal that follows this");
  }
  near_misses_.Explain(conflict, earlier, finding);
  ExplainPipeline(conflict, finding);
  if (bytes == Bytes::kDiffer) return finding;
  finding.severity = Severity::kWarning;
  finding.notes.emplace_back(
      bytes == Bytes::kSame
          ? "the bytes written were the same in this run, so their order changed nothing"
          : "a timing-only run cannot tell whether the bytes written differ");
  return finding;
}

Finding RaceFindings::MissingBarrier(const Conflict& conflict) const {
  const Subject& subject = *conflict.subject;
  const CoreId& core = cores_[conflict.later.core];
  const bool is_semaphore = subject.space == MemorySpace::kSemaphore;
  Finding finding = Begin(FindingKind::kMissingBarrier, conflict, core);
  finding.message = StrCat(Quoted(subject.name), " is ",
                           is_semaphore ? "signalled" : VerbOf(conflict.later.kind).passive,
                           " on a device that may not have entered the kernel yet");
  finding.labels = {
      is_semaphore ? Label{conflict.later.site, core,
                           StrCat(ToString(core), " signals ", subject.name, " on device ",
                                  subject.owner.device)}
                   : LabelOf(subject, conflict.later, &conflict.box),
      {conflict.earlier.site, cores_[conflict.earlier.core],
       StrCat("it exists only once device ", subject.owner.device, " has entered this kernel")}};
  finding.notes.emplace_back("until then its memory may belong to the kernel before");
  finding.help =
      "have the target signal this device's `pltpu.get_barrier_semaphore()`, and wait for that "
      "first";
  return finding;
}

Finding RaceFindings::InAnotherSchedule(const BrokenOrder& broken) const {
  const Conflict& conflict = broken.order.conflict;
  const LateSignal& late = broken.late;
  Finding finding =
      conflict.with_allocation ? MissingBarrier(conflict) : BareRace(conflict, nullptr);
  const std::string name = late.semaphore->Name();
  finding.labels.push_back({late.wait_site, cores_[late.waiter],
                            StrCat("this wait on ", name, " cannot tell who paid for it")});
  finding.labels.push_back(
      {late.site, cores_[late.core],
       StrCat(ToString(cores_[late.core]),
              late.is_wait ? " need not have got here first" : " can pay for it from here")});
  const std::string held = ToString(cores_[broken.order.on.core]);
  finding.notes.push_back(StrCat(
      "this run had them in order, but they are not when ", held, " is slow",
      broken.held_at != nullptr ? StrCat(" to get past ", LineOf(broken.held_at)) : std::string()));
  finding.help = conflict.with_allocation
                     ? "follow the barrier with a second one, so that no device gets a launch ahead"
                     : "give each signaller, or each of two rounds in turn, a semaphore of its own";
  return finding;
}

Finding RaceFindings::InFlight(const Subject& buffer, const Record& transfer, const Site* end,
                               bool of_scope) const {
  const char* noun = NounOf(*transfer.by.transfer);
  Finding finding{.kind = FindingKind::kDmaInFlight};
  finding.message =
      StrCat("a ", noun, " may still be ", VerbOf(transfer.by.kind).continuous, " ",
             Quoted(buffer.name), " when its ", of_scope ? "scope" : "kernel", " ends");
  finding.labels = {
      LabelOf(buffer, transfer.by, &transfer.box),
      {end, buffer.owner,
       of_scope ? "its memory is reused after this scope"
                : StrCat("device ", buffer.owner.device, " can leave this kernel first")}};
  ExplainUnfinished(transfer, transfer.batches[0]->semaphore->owner, finding);
  if (finding.labels.size() == 2) {
    finding.help =
        transfer.by.transfer != TransferKind::kRemote
            ? "wait for the copy before the end, on every path through loops and branches"
        : transfer.by.kind == AccessKind::kRead
            ? "call `wait_send()` on the copy before the end"
            : "call `wait_recv()` on the receiving device before the end";
  }
  return finding;
}

}  // namespace pallas_sim
