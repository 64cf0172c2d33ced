#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "programs/launch/memory_port.h"

// Moving a value between its slot and a view that has passed CheckAddress.
namespace pallas_sim {

// Some elements of a view, each paired with an element of a value. Both count in row-major order.
class Selection {
 public:
  struct Piece {
    int64_t in_value;
    int64_t in_view;
    int64_t count;
  };

  void Add(int64_t in_value, int64_t in_view, int64_t count = 1);
  const std::vector<Piece>& pieces() const { return pieces_; }

 private:
  std::vector<Piece> pieces_;
};

// Whether the view's element number `position` exists, and is not padding.
bool IsInArray(const View& view, int64_t position);

// `result` is absent where a timing-only run does not need it. What is not selected is undefined.
void LoadView(Frame& frame, const View& view, std::optional<Slot> result, const Site* site);
void LoadSelection(Frame& frame, const View& view, const Selection& selection,
                   std::optional<Slot> result, const Site* site);
// For a view that is out of bounds. What lies beyond the room of its dimensions is undefined, or
// all of it unless `partly_inside`.
void LoadOutOfBounds(Frame& frame, const View& view, bool partly_inside, std::optional<Slot> result,
                     const Site* site);

// What would land in padding is dropped.
void StoreView(Frame& frame, const View& view, Slot value, bool add, const Site* site);
void StoreSelection(Frame& frame, const View& view, const Selection& selection, Slot value,
                    bool add, const Site* site);

}  // namespace pallas_sim
