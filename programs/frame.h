#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "memory/view.h"
#include "programs/registers.h"

namespace pallas_sim {

class Processor;

// Where a ref lives while a program runs. Assigned at compile time.
enum class ViewSlot : uint32_t {};

// Something that a family of ops keeps between instructions, such as the MXUs' accumulators.
struct UnitState {
  virtual ~UnitState() = default;
};
enum class UnitStateSlot : uint8_t { kRandom, kMatrix };

// One running function: all that an instruction can reach.
class Frame : public Registers {
 public:
  Frame(std::span<const SlotLayout> slots, size_t views, BlockPool& pool, Backlog& backlog,
        Processor* processor)
      : Registers(slots, pool, backlog), views_(views), processor_(processor) {}

  View& view(ViewSlot slot) { return views_[static_cast<size_t>(slot)]; }
  ThreadPool& threads() const { return backlog().threads(); }
  // The core that runs it. Ops that only compute have no use for it.
  Processor& processor() const { return *processor_; }

  // `T` derives from UnitState and has `static constexpr UnitStateSlot kSlot`. It is made on first
  // use, and lasts for the core's part in the launch.
  template <typename T>
  T& State() {
    auto& state = states_[static_cast<size_t>(T::kSlot)];
    if (state == nullptr) state = std::make_unique<T>();
    return static_cast<T&>(*state);
  }

 private:
  std::vector<View> views_;
  Processor* processor_;
  std::array<std::unique_ptr<UnitState>, 2> states_;
};

}  // namespace pallas_sim
