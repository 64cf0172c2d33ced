#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>

namespace pallas_sim {

// What an observer keeps about one core, buffer or semaphore. It lives and dies with that object.
struct Note {
  virtual ~Note() = default;
};

enum class NoteSlot : uint8_t { kOrdering, kLiveness, kProfile, kTimeline };

// One note for each observer, found without a map lookup. A note's type `T` derives from Note and
// has `static constexpr NoteSlot kSlot`. The engine never reads them.
class Notes {
 public:
  template <typename T>
  T* Find() const {
    return static_cast<T*>(slots_[static_cast<size_t>(T::kSlot)].get());
  }

  template <typename T>
  T& FindOrAdd() const {
    auto& slot = slots_[static_cast<size_t>(T::kSlot)];
    if (slot == nullptr) slot = std::make_unique<T>();
    return static_cast<T&>(*slot);
  }

 private:
  mutable std::array<std::unique_ptr<Note>, 4> slots_;
};

}  // namespace pallas_sim
