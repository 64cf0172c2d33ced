#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <tuple>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "sim/notes.h"
#include "traces/advice/advice.h"
#include "traces/advice/tape.h"

namespace pallas_sim::traces::advice {

// Takes down one launch, on the devices that run it together. Its observer hands it their events.
class TapeWriter {
 public:
  TapeWriter(const Effort& effort, ObserverSlot slot) : effort_(effort), slot_(slot) {}

  // Why it has stopped, as a clause. Empty if it has not.
  const std::string& refusal() const { return refusal_; }
  void Refuse(std::string reason);

  // These are for a writer that has not stopped.
  void OnWork(const Core& core, const Work& work);
  void OnAccess(const Core& core, const Access& access);
  void OnScopeEdge(const Core& core, const Buffer& buffer);
  void OnGridStepBegin(const Core& core);
  void OnGridStepEnd(const Core& core);
  void OnSignal(const Core& core, const Signal& signal);
  void OnTransfer(const Core& core, const Transfer& transfer);
  void OnWait(const Core& core, const Wait& wait);
  // Call it once, when the launch has ended.
  const Tape& Finish();

 private:
  struct BufferNote;
  struct SemaphoreNote;

  struct TrackState {
    int index = 0;
    Track* track = nullptr;
    // The core's clock moves only after a block's loads and stores, so these have yet to end.
    std::vector<std::pair<std::vector<Touch>*, size_t>> open_touches;
    // One line has run twice in that block, as in a loop that Python has unrolled.
    bool repeats_a_line = false;
    // For each block of code: its number, and its last stretch.
    absl::flat_hash_map<const Work*, std::pair<int, size_t>> blocks;
    std::vector<int32_t> first_step;
  };

  // What one semaphore got and gave.
  struct Ledger {
    struct Credit {
      Cycles at = 0;
      int64_t amount = 0;
      Need from;
    };
    int64_t opening = 0;
    std::vector<Credit> credits;
    std::vector<std::pair<ActionId, int64_t>> waits;
  };

  TrackState& StateOf(const Core& core);
  BufferNote& NoteOf(const Buffer& buffer);
  // `change` is what the event at hand has added to the semaphore.
  Ledger& LedgerOf(const Semaphore& semaphore, int64_t change);
  // `work` is the block that has just been paid for, if any has.
  static void CloseTouches(TrackState& state, const Work* work = nullptr);
  ActionId AddAction(TrackState& state, Action action);
  Send::Side SideOf(const Access& access);
  int StreamOf(const Transfer& transfer);
  int ShapeOf(const Transfer& transfer, const Send& send);
  void Settle(Ledger& ledger);
  void CountEvent();

  // Buffers and semaphores outlive a writer, and one launch can have several. Its notes on them
  // hold on to this, so that no later writer can take them for its own.
  const std::shared_ptr<const char> seal_ = std::make_shared<const char>();
  const Effort effort_;
  const ObserverSlot slot_;
  std::string refusal_;
  int64_t events_ = 0;
  Tape tape_;
  // By Core::index.
  std::vector<TrackState> states_;
  std::vector<Ledger> ledgers_;
  absl::flat_hash_map<std::tuple<int, CoreKind, Direction, Author>, int> streams_;
  absl::flat_hash_map<std::tuple<const Site*, int, int, int, int, int64_t, int64_t, int64_t>, int>
      shapes_;
};

}  // namespace pallas_sim::traces::advice
