#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "memory/element_type.h"
#include "memory/shape.h"
#include "sim/core.h"

namespace pallas_sim {

class Backup;
class Definedness;
class Origins;
class ValueBytes;
struct UndefinedElements;

enum class MemorySpace : uint8_t { kHbm, kVmem, kVmemShared, kSmem, kCmem, kHost, kSemaphore };

// The name in findings, such as "VMEM_SHARED".
std::string_view NameOf(MemorySpace space);

// The tile that the last two dimensions of a buffer are padded to on the chip.
struct Tile {
  int64_t rows = 1;
  int64_t columns = 1;
  // A SparseCore's pipelines may round the last dimension to tiles of these widths too.
  int64_t least_columns = columns;
  int64_t most_columns = columns;
};

// What a kernel's text says of a buffer, for the checks that concern few buffers.
struct BufferUsage {
  // It is an operand that no result is aliased to, and an op can write it.
  bool is_written_input = false;
  // It holds an input's blocks, and an op can store to it.
  bool is_written_block = false;
  // `pltpu.annotate` makes a promise about it that a store can break.
  bool has_promises = false;
  // Its `run_scoped` begins only after a signal, a wait, a copy or another scope.
  bool has_late_scope = false;
};

// What an array takes of the chip's memory.
int64_t PaddedBytes(ElementType type, Shape shape, Tile tile);

// Bits [begin, end) of a buffer. Addresses are in bits because elements can be under a byte.
struct BitRange {
  int64_t begin = 0;
  int64_t end = 0;

  bool operator==(const BitRange&) const = default;
};

enum class UndefinedCause : uint8_t {
  kNeverWritten,
  // The data lies past the end of an array, in its last block or tile.
  kPadding,
  // A masked load left these lanes out.
  kMaskedOff,
  // An output block is on its second visit.
  kStaleBlock,
  // `pl.multiple_of` lets the compiler assume what it likes when it is false.
  kFalsePromise,
  // The chip checks no load's bounds, and kernels that work load past the end and discard that.
  kOutOfBounds,
  // Another group of the buffer's union has been written since.
  kDisplaced,
  // A grid step with another index on a `parallel` axis left it.
  kCarried,
  // Steps with other indices on a `parallel` axis have given this output block other values.
  kLastOfSeveral,
  // The second core of a `parallel` axis finds nothing where the first has written.
  kOnOtherCore,
  // A gather within a vector has an index out of range.
  kWrappedIndex,
  // A masked sum has not come to its first lane yet.
  kBeforeScan,
  // Several lanes of one scatter have stored different values there.
  kCollidingLanes,
  // An output's launch has ended, and nothing was stored there.
  kLeftUnwritten,
  // The data was undefined already when the launch began.
  kInherited,
};

// One allocation. Its elements are row-major and unpadded, as XLA's CPU back end has them, so an
// operand is used in place; the chip's tiling shows only in bitcasts, capacity and bounds.
// Only MemoryGate reaches its bytes.
class Buffer {
 public:
  Buffer();
  ~Buffer();

  int64_t bits() const { return ElementCount(shape) * BitsOf(type); }
  int64_t bytes() const { return CeilDiv(bits(), 8); }
  int64_t PaddedBytes() const;
  bool LoadsHbm() const { return space == MemorySpace::kHbm && !is_kept_on_chip; }

  // False where a run skips the values.
  bool has_values() const { return data_ != nullptr; }
  // Gives the buffer the host's bytes for one launch, or with null takes them back. A buffer
  // without values can be unwritten too, and then keeps track only of what is written.
  void Attach(std::byte* data, bool is_unwritten = false);
  // After that, marks what is undefined in an operand. Its bytes stay as they are.
  void Inherit(const UndefinedElements& undefined);

  // The author's own variable.
  std::string name;
  // Where it is allocated. For an argument, that is the launch.
  const Site* site = nullptr;
  MemorySpace space = MemorySpace::kHbm;
  // The kernel takes it for HBM, but XLA keeps it in VMEM. That changes only the time of copies.
  bool is_kept_on_chip = false;
  // For memory that cores share, this is the first of them.
  CoreId owner;
  // Which of its kernel's allocations it is, and which copy of a double-buffered one. Like an
  // address on the chip, the two are the same on every core.
  int index = 0;
  int copy = 0;
  ElementType type = ElementType::kI32;
  Shape shape;
  Tile tile;
  // It exists only inside a `run_scoped`.
  bool scoped = false;
  // No op of this launch can write it.
  bool read_only = false;
  // Only its owner, and transfers that its owner starts, can touch it.
  bool private_to_owner = false;
  // It is private, and only transfers write it.
  bool may_alias_input = false;
  BufferUsage usage;
  // If set, this gets the old bytes of whatever is written. Attach drops it.
  std::unique_ptr<Backup> backup;
  // For a member of a union, these are the members of the other groups.
  std::vector<Buffer*> overlapping_members;
  // The index map of a stale block, or the write that displaced a member of a union.
  const Site* unwritten_by = nullptr;
  // It holds blocks of an output that is aliased to an input, and is not filled from that input.
  bool is_block_of_alias = false;
  // Those of its device, in which the undefined data that it holds is numbered.
  Origins* origins = nullptr;

  // The observers that get its loads and stores. With none, scalar code takes a short cut.
  Watchers watchers;
  Notes notes;

 private:
  friend class MemoryGate;
  friend class ReadLease;
  friend class WriteLease;

  bool is_aliased() const { return first_alias_ != nullptr || own_data_ != nullptr; }
  void MarkUnwritten();
  // Makes the record if there is none.
  Definedness& Undefined();

  std::byte* data_ = nullptr;
  // While `data_` points into a read-only input, these are the buffer's own bytes. Otherwise null.
  std::byte* own_data_ = nullptr;
  // The list of the values that alias it.
  ValueBytes* first_alias_ = nullptr;
  // Null while every bit is defined, and where undefined data is not followed.
  std::unique_ptr<Definedness> undefined_;
  UndefinedCause unwritten_cause_ = UndefinedCause::kNeverWritten;
  // It has been written since any of `overlapping_members` was.
  bool is_active_member_ = false;
};

}  // namespace pallas_sim
