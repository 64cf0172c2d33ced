#pragma once

#include <cstdint>
#include <deque>
#include <functional>
#include <optional>
#include <vector>

#include "dma/transfer.h"
#include "memory/gate.h"

namespace pallas_sim {

// Which of a copy's bytes move later than at its start.
enum class Lateness : uint8_t {
  kNone,
  // The source is read at once, and the data is long on its way.
  kWrite,
  kReadAndWrite,
};

// A copy that has started and moves its bytes only when it is told to, a piece at a time. Its
// semaphores never get more than their share of what has moved.
class LateCopy {
 public:
  struct Piece {
    View source;
    View target;
  };
  // It is called when the source is first read, since a gather reads its list of rows only then.
  using Cutter = std::function<std::vector<Piece>()>;

  // Cuts a copy between two views of one shape.
  static std::vector<Piece> Cut(const View& source, const View& target);

  // The transfer has just been started with this lateness. `memory` is its issuer's.
  LateCopy(const Transfer& transfer, Lateness lateness, const MemoryGate& memory, Cutter cutter,
           std::optional<Addition> addition);

  // Its accesses are gone.
  const Transfer& transfer() const { return transfer_; }
  // The pieces that have yet to move, in the order in which they will.
  std::deque<Piece>& pieces() { return pieces_; }
  // What it has yet to give the semaphore.
  int64_t Owes(const Semaphore& semaphore) const;
  bool done() const { return is_done_; }

  // Moves as few pieces as give the semaphore `amount`, which arrives at `time` or later.
  void Feed(const Semaphore& semaphore, int64_t amount, Cycles time);
  void Finish(Cycles time);

 private:
  struct End {
    Semaphore* semaphore = nullptr;
    int64_t amount = 0;
    int64_t given = 0;
    Cycles due_at = 0;
  };

  void Move(const View& source, const View& target, bool adds) const;
  void Stage(Piece& piece);
  void MoveNextPiece();
  int64_t Earned(const End& end) const;
  void Pay(Cycles time);

  Transfer transfer_;
  const MemoryGate& memory_;
  // Null once the source has been read from.
  Cutter cutter_;
  std::optional<Addition> addition_;
  std::vector<End> ends_;
  std::deque<Piece> pieces_;
  int64_t moved_bits_ = 0;
  int64_t all_bits_ = 0;
  bool is_done_ = false;
  // The data that has been read and not yet written.
  std::deque<Buffer> stages_;
  std::deque<std::vector<std::byte>> staged_bytes_;
};

}  // namespace pallas_sim
