#include "dma/late_copy.h"

#include <algorithm>
#include <utility>

#include "semaphores/operations.h"

namespace pallas_sim {
namespace {

constexpr int64_t kMostPieces = 64;

int64_t BitsIn(const std::deque<LateCopy::Piece>& pieces) {
  int64_t bits = 0;
  for (const LateCopy::Piece& piece : pieces) bits += piece.target.bits();
  return bits;
}

}  // namespace

std::vector<LateCopy::Piece> LateCopy::Cut(const View& source, const View& target) {
  std::vector<Piece> pieces = {{source, target}};
  // The gate deals with padding for a whole copy.
  if (source.ReachesIntoPadding() || target.ReachesIntoPadding()) return pieces;
  for (int d = 0; d < source.rank(); ++d) {
    const int64_t size = source.dims[d].size;
    const int64_t parts = std::min(size, kMostPieces / std::ssize(pieces));
    for (const Piece& whole : std::exchange(pieces, {})) {
      for (int64_t part = 0; part < parts; ++part) {
        const int64_t begin = size * part / parts;
        const int64_t count = size * (part + 1) / parts - begin;
        Piece& piece = pieces.emplace_back(whole);
        piece.source.Slice(d, begin, count, 1);
        piece.target.Slice(d, begin, count, 1);
      }
    }
    if (parts < size) break;
  }
  return pieces;
}

LateCopy::LateCopy(const Transfer& transfer, Lateness lateness, const MemoryGate& memory,
                   Cutter cutter, std::optional<Addition> addition)
    : transfer_(transfer), memory_(memory), cutter_(std::move(cutter)), addition_(addition) {
  transfer_.read = transfer_.write = {};
  transfer_.offsets.reset();
  std::ranges::move(cutter_(), std::back_inserter(pieces_));
  all_bits_ = BitsIn(pieces_);
  if (lateness == Lateness::kWrite) {
    for (Piece& piece : pieces_) Stage(piece);
  } else if (transfer.on_read != nullptr) {
    ends_.push_back({transfer.on_read, transfer.read_amount, 0, transfer.times.read_at});
  }
  if (lateness == Lateness::kWrite || !transfer.offsets.has_value()) cutter_ = nullptr;
  ends_.push_back({transfer.on_written, transfer.written_amount, 0, transfer.times.written_at});
}

void LateCopy::Move(const View& source, const View& target, bool adds) const {
  const auto announced = [](const Access& /*read*/, const Access& /*write*/) {};
  if (source.HasSameShape(target) && !adds) {
    return memory_.Copy(source, target, transfer_.site, announced);
  }
  memory_.Copy(Footprint(source), Footprint(target), adds ? addition_ : std::nullopt,
               transfer_.site, announced);
}

void LateCopy::Stage(Piece& piece) {
  const Buffer& source = *piece.source.buffer;
  Buffer& stage = stages_.emplace_back();
  stage.name = source.name;
  stage.owner = source.owner;
  stage.origins = source.origins;
  stage.type = piece.source.type;
  stage.shape = piece.source.shape();
  if (source.has_values()) stage.Attach(staged_bytes_.emplace_back(stage.bytes()).data());
  Move(piece.source, View::Of(stage), /*adds=*/false);
  piece.source = View::Of(stage);
}

int64_t LateCopy::Owes(const Semaphore& semaphore) const {
  int64_t owed = 0;
  for (const End& end : ends_) owed += end.semaphore == &semaphore ? end.amount - end.given : 0;
  return owed;
}

void LateCopy::MoveNextPiece() {
  if (cutter_ != nullptr) {
    pieces_.clear();
    std::ranges::move(std::exchange(cutter_, nullptr)(), std::back_inserter(pieces_));
    all_bits_ = BitsIn(pieces_);
    if (pieces_.empty()) return;
  }
  const Piece piece = std::move(pieces_.front());
  pieces_.pop_front();
  moved_bits_ += piece.target.bits();
  Move(piece.source, piece.target, addition_.has_value());
}

int64_t LateCopy::Earned(const End& end) const {
  if (pieces_.empty()) return end.amount;
  const double share = static_cast<double>(moved_bits_) / static_cast<double>(all_bits_);
  return std::min(static_cast<int64_t>(share * static_cast<double>(end.amount) + 1e-6),
                  end.amount - 1);
}

void LateCopy::Pay(Cycles time) {
  for (End& end : ends_) {
    const int64_t amount = Earned(end) - end.given;
    if (amount <= 0) continue;
    end.given += amount;
    Hasten(*end.semaphore, transfer_.id, amount, std::max(time, end.due_at));
  }
  is_done_ = pieces_.empty();
}

void LateCopy::Feed(const Semaphore& semaphore, int64_t amount, Cycles time) {
  const auto earned = [&] {
    int64_t total = 0;
    for (const End& end : ends_) total += end.semaphore == &semaphore ? Earned(end) - end.given : 0;
    return total;
  };
  while (!pieces_.empty() && earned() < amount) MoveNextPiece();
  Pay(time);
}

void LateCopy::Finish(Cycles time) {
  while (!pieces_.empty()) MoveNextPiece();
  Pay(time);
}

}  // namespace pallas_sim
