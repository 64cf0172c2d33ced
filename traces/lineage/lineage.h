#pragma once

#include <deque>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "sim/observer.h"
#include "traces/lineage/history.h"

namespace pallas_sim::traces {

// Lineage writes the History of a run, and knows the node of each element of each launch's results.
// Stores and copies are followed element by element, and arithmetic a whole vector at a time. It
// needs EngineOptions::tells_flow, and may be read only while no launch runs.
class Lineage : public Observer {
 public:
  // What is known of one buffer.
  struct Contents {
    int32_t array = 0;
    // The node of each element. It is empty until something is written.
    std::vector<History::Node> nodes;
  };

  struct Result {
    // Null for semaphores.
    std::shared_ptr<Contents> contents;
    std::string values;
  };

  struct KnownLaunch {
    std::string name;
    int32_t line = 0;
    int device = 0;
    int64_t call = 0;
    // Null unless the program has several devices.
    std::shared_ptr<const Mesh> mesh;
    // Those of early launches are dropped once all together take too much room.
    std::vector<Result> results;
  };

  const History& history() const { return history_; }
  // Those of each device are in the order of its program.
  const std::deque<KnownLaunch>& launches() const { return launches_; }
  // Gives the bytes of the results of the device's latest launch. Any thread may call this.
  void KeepValues(int device, std::span<const std::string_view> values);

  bool WantsAccesses() const override { return true; }
  void OnLaunchBegin(const Core& launcher, const Launch& launch) override;
  void OnArray(const Core& launcher, const Buffer& buffer, int operand, int result) override;
  void OnCoreBegin(const Core& core) override;
  void OnEnterScope(const Core& core, const Buffer& buffer) override;
  void OnAccess(const Core& core, const Access& access) override;
  void OnTransfer(const Core& core, const Transfer& transfer) override;
  void OnOutputBlock(const Core& core, const OutputBlock& block) override;
  void OnFlow(const Core& core, const Flow& flow) override;
  void OnTraceValue(const Core& core, std::string_view label, double value) override;

 private:
  struct CoreState;

  CoreState& StateOf(const Core& core) const;
  const std::shared_ptr<Contents>& ContentsOf(const Buffer& buffer);
  std::vector<History::Node>& NodesToWrite(const Buffer& buffer);
  int32_t PositionOf(const Core& core);
  // Adds the nodes of what the access touches to `found_`, with a 0 for what nothing has written.
  void Collect(const Access& access);
  // Returns the input, if the node is a pipeline's copy of all of one, or else 0.
  int32_t InputCopiedWhole(History::Node node) const;
  History::Node Read(const Core& core, const Access& access);
  History::Node Store(const Core& core, const Access& access);
  void Copy(const Core& core, const Transfer& transfer, History::Act act);

  History history_;
  std::vector<History::Node> found_;

  // This guards what follows.
  std::mutex mutex_;
  std::deque<KnownLaunch> launches_;
  size_t launches_dropped_ = 0;
  size_t bytes_kept_ = 0;
};

}  // namespace pallas_sim::traces
