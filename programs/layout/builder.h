#pragma once

#include <cstdint>
#include <initializer_list>
#include <limits>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/functional/function_ref.h"
#include "programs/layout/divisibility.h"
#include "programs/layout/register_code.h"

namespace pallas_sim::layout {

// How often each register recurs along each axis of a vector's array of registers.
struct Repeats {
  static constexpr double kAlways = std::numeric_limits<double>::infinity();

  double planes = 1;
  double rows = 1;
  double columns = 1;
};

// A vector in registers.
struct Vector {
  Extent extent() const { return ExtentOf(shape, layout.form); }
  int rank() const { return static_cast<int>(shape.size()); }
  Input AtOnce() const { return {.step = step, .is_needed_at_once = true}; }

  Shape shape;
  Layout layout;
  bool is_mask = false;
  // All elements are one scalar, and the compiler knows which.
  bool is_splat = false;
  bool is_constant = false;
  Repeats repeats;
  int step = -1;
  // The step whose result this was packed from, if unpacking would only give that again.
  int unpacked = -1;
};

// Collects the steps of one function. The rules in rules.h add those of one op at a time.
class Builder {
 public:
  Builder(const ir::Module& module, const ir::Op& function, const Shape& grid,
          const Target& target);

  const Target& target() const { return target_; }
  const Divisibility& divisibility() const { return divisibility_; }
  const ir::Op& op() const { return *op_; }
  const Vector& Of(const ir::Value& value) const { return values_[value.id]; }
  Vector Operand(size_t index) const { return Of(op().Operand(index)); }
  // The op's result in a layout, before any step has made it.
  Vector Result(const Layout& layout) const;

  // The different registers of a vector: along each axis, and in all.
  Extent Distinct(const Vector& vector) const;
  double Count(const Vector& vector) const { return static_cast<double>(Distinct(vector).count()); }

  // Adds a step that makes `result` of its present step and of `others`.
  Vector Add(Action action, double count, Vector result, std::initializer_list<Input> others = {});
  // Likewise, with so many ops for each register of the result.
  Vector Each(Action action, const Vector& result, double times = 1) {
    return Add(action, times * Count(result), result);
  }
  void AddInput(const Vector& result, Input input);
  void Carry(const Vector& from, const Vector& to) {
    code_.steps[to.step].carried_from = from.step;
  }
  void Refuse(Limitation limitation);

  // The vector in another layout. The steps to it are added only once.
  Vector In(const Vector& vector, const Layout& layout);
  // Likewise for another width, with one op for each register of the result.
  Vector Repacked(const Vector& vector, int bits, int64_t tile_rows);

  // Whether no vector before has had such edges, so that their masks have yet to be made.
  bool HasNewEdges(const Vector& vector);

  // The rest is for the walk over the function.
  struct Mark {
    size_t steps;
    size_t refusals;
    size_t relayouts;
  };
  void Begin(const ir::Op& op) { op_ = &op; }
  void Define(const ir::Value& value, Vector vector) { values_[value.id] = std::move(vector); }
  void DefineScalar(const ir::Value& value, int step) { values_[value.id].step = step; }
  Mark Here() const { return {code_.steps.size(), code_.refusals.size(), relaid_steps_.size()}; }
  // What a region has made cannot be used after it.
  void LeaveRegion(const Mark& begin);
  void Undo(const Mark& begin);
  RegisterCode Finish() && { return std::move(code_); }

 private:
  Vector Once(const Vector& vector, const Layout& layout, absl::FunctionRef<Vector()> make);

  Target target_;
  Divisibility divisibility_;
  RegisterCode code_;
  // By value id. Only the step counts for what is no vector.
  std::vector<Vector> values_;
  const ir::Op* op_ = nullptr;
  bool in_relayout_ = false;
  // By step, the other layouts that its result has been put in, and the order in which that was.
  absl::flat_hash_map<int, std::vector<Vector>> relaid_;
  std::vector<int> relaid_steps_;
};

}  // namespace pallas_sim::layout
