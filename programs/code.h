#pragma once

#include <functional>
#include <memory>
#include <utility>
#include <vector>

#include "programs/frame.h"

namespace pallas_sim {

// A list of decoded instructions, each of which is a closure over its slots and sizes. The closure
// of a loop or a branch holds the Code of its regions.
class Code {
 public:
  // `run(Frame&)` must not change what it captures: many cores share it.
  template <typename Closure>
  void Append(Closure run) {
    auto closure = std::make_shared<const Closure>(std::move(run));
    instructions_.push_back(
        {[](const void* self, Frame& frame) { (*static_cast<const Closure*>(self))(frame); },
         closure.get()});
    closures_.push_back(std::move(closure));
  }

  void Extend(const Code& more) {
    for (const Watch& watch : more.watches_) {
      const size_t shift = instructions_.size();
      watches_.push_back({watch.begin + shift, watch.end + shift, watch.on_throw});
    }
    instructions_.insert(instructions_.end(), more.instructions_.begin(), more.instructions_.end());
    closures_.insert(closures_.end(), more.closures_.begin(), more.closures_.end());
  }

  // Calls `on_throw` when one of the instructions so far throws. Until then it costs nothing.
  void WatchForThrows(std::function<void(const Frame&)> on_throw) {
    watches_.push_back({0, instructions_.size(), std::move(on_throw)});
  }

  void Run(Frame& frame) const {
    for (const Instruction& instruction : instructions_) {
      try {
        instruction.run(instruction.self, frame);
      } catch (...) {
        TellWatches(&instruction - instructions_.data(), frame);
        throw;
      }
    }
  }

  bool empty() const { return instructions_.empty(); }

 private:
  struct Instruction {
    void (*run)(const void*, Frame&);
    const void* self;
  };

  struct Watch {
    size_t begin;
    size_t end;
    std::function<void(const Frame&)> on_throw;
  };

  void TellWatches(size_t thrower, const Frame& frame) const {
    for (const Watch& watch : watches_) {
      if (watch.begin <= thrower && thrower < watch.end) watch.on_throw(frame);
    }
  }

  std::vector<Instruction> instructions_;
  std::vector<Watch> watches_;
  std::vector<std::shared_ptr<const void>> closures_;
};

}  // namespace pallas_sim
