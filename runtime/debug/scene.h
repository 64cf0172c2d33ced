#pragma once

#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "runtime/debug/cursor.h"

// What there is to see where a cursor has stopped.
namespace pallas_sim::debug {

struct SemaphoreState {
  std::string name;
  CoreId owner;
  bool counts_bytes = false;
  int64_t holds = 0;
  int64_t under_way = 0;
};

struct CoreState {
  CoreId id;
  std::shared_ptr<const KernelCall> call;
  // Its index, or -1 outside the author's lines.
  int statement = -1;
  std::vector<int32_t> grid_step;
  Cycles cycle = 0;
  // The last moment before it began this grid step.
  int64_t moment_of_step = 0;
  bool has_ended = false;
  // It runs none of the kernel, but only starts and joins the other cores.
  bool only_launches = false;
  // What it is blocked on, how much of that it wants, and where.
  std::optional<SemaphoreState> awaited;
  int64_t wanted = 0;
  const Site* waits_at = nullptr;
};

struct CopyState {
  TransferKind kind;
  const Site* site;
  CoreId issuer;
  BufferFacts source;
  BufferFacts target;
  Extent source_extent;
  Extent target_extent;
  Cycles started_at;
  Cycles written_at;
  std::string semaphore;
};

// A ref of the kernel under its allocation's name.
struct NamedRef {
  DetachedRef ref;
  // For a block of a pipeline, the array that it is a part of.
  std::optional<DetachedRef> array;
};

class Scene {
 public:
  // Lasts only until the cursor is resumed.
  explicit Scene(const Cursor& cursor) : cursor_(cursor), progress_(cursor.progress()) {}

  std::vector<CoreState> Cores() const;
  std::optional<CoreState> StateOf(const CoreId& core) const;
  std::vector<SemaphoreState> Semaphores() const;
  std::vector<CopyState> Copies() const;
  std::vector<NamedRef> Refs(const CoreId& core) const;

  // What a label stands for, in the core's statement or one of its callers. It is nothing if the
  // value has been dropped, or if the core is not there.
  using Variable = std::variant<std::monostate, int64_t, ValueCopy, DetachedRef>;
  Variable Read(const CoreId& core, int statement, int64_t label) const;
  // Its reader, and the frame for that, if it has one.
  std::pair<const ValueReader*, Frame*> Locate(const CoreId& core, int statement,
                                               int64_t label) const;
  // Throws std::invalid_argument for a ref that is out of bounds, or whose launch is over.
  ValueCopy Read(const DetachedRef& ref) const;
  // The author can name such a part of a ref, which is no value of the IR until an op uses it.
  // These throw std::invalid_argument where the part does not fit.
  DetachedRef Slice(const DetachedRef& ref, int dim, int32_t start, int32_t size,
                    int32_t step) const;
  DetachedRef Reshape(const DetachedRef& ref, std::span<const int64_t> shape) const;
  DetachedRef Bitcast(const DetachedRef& ref, ElementType type) const;

  // The last moment before `moment` at which the core began one of these statements, or 0.
  int64_t LastBegun(const CoreId& core, std::span<const int> statements, int64_t moment) const;

 private:
  // The second is null if the core takes no part.
  std::pair<DeviceLaunch*, const CoreExecution*> Find(const CoreId& core) const;
  const Statement* FindStatement(const CoreExecution* execution, int statement) const;
  CoreState StateOf(DeviceLaunch& launch, const CoreExecution& execution) const;
  Cycles TimeOf(const CoreId& core) const;
  // It throws as Read does, and also unless `fits`.
  View Attach(const DetachedRef& ref, bool fits = true) const;

  const Cursor& cursor_;
  const Progress& progress_;
};

}  // namespace pallas_sim::debug
