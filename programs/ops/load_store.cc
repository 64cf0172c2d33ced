// Loads and stores: plain, strided, masked, compressed and indexed.

#include <algorithm>
#include <array>
#include <cstring>

#include "programs/ops/families.h"
#include "programs/ops/fusible.h"
#include "programs/ops/operands.h"
#include "programs/ops/value_access.h"

namespace pallas_sim {
namespace {

// The value that an op loads or stores, and the ref that it uses.
class LoadOrStore {
 public:
  LoadOrStore(const ir::Op& op, OpBuilder& builder)
      : is_store_(LoadOrStoreOp(op).is_store), add_(op.Flag("add")), site_(op.site) {
    const ir::Value& value = LoadOrStoreOp(op).value;
    const ir::Value& ref = LoadOrStoreOp(op).ref;
    AllocationSpec& allocation = builder.AllocationOf(ref);
    op.Require(ref.type.element == value.type.element, "a value of the ref's element type");
    op.Require(allocation.space != MemorySpace::kHost && ref.type.space != MemorySpace::kHbm,
               "a ref in the core's own memory; HBM takes a DMA");
    if (is_store_) allocation.written = allocation.stored_to = true;
    ref_ = builder.ViewOf(ref);
    value_ = builder.SlotOf(value);
    has_value_ = is_store_ ? allocation.needs_values : builder.IsNeeded(value);
  }

  ViewSlot ref() const { return ref_; }
  Slot value() const { return value_; }
  bool is_store() const { return is_store_; }
  const Site* site() const { return site_; }
  std::optional<Slot> result() const { return has_value_ ? std::optional(value_) : std::nullopt; }

  void Run(Frame& frame, const View& view) const {
    if (is_store_) return StoreView(frame, view, value_, add_, site_);
    LoadView(frame, view, result(), site_);
  }

  void Run(Frame& frame, const Selection& selection) const {
    if (is_store_) return StoreSelection(frame, selection, value_, add_, site_);
    LoadSelection(frame, selection, result(), site_);
  }

 private:
  bool is_store_;
  bool add_;
  const Site* site_;
  ViewSlot ref_{};
  Slot value_{};
  bool has_value_ = true;
};

// The part of a ref that starts at an op's indices and has its value's shape.
class IndexedWindow {
 public:
  IndexedWindow(const ir::Op& op, OpBuilder& builder) : site_(op.site) {
    const ir::Type& ref = LoadOrStoreOp(op).ref.type;
    Shape sizes = LoadOrStoreOp(op).value.type.shape;
    op.Require(std::ssize(sizes) <= ref.rank(), "a value of at most the ref's rank");
    sizes.insert(sizes.begin(), ref.rank() - sizes.size(), 1);
    Shape steps = op.Find("strides") != nullptr ? op.Integers("strides") : Shape();
    if (steps.empty()) steps.assign(sizes.size(), 1);
    const auto is_step = [](int64_t step) { return step >= 0 && step <= INT32_MAX; };
    op.Require(steps.size() == sizes.size() && std::ranges::all_of(steps, is_step),
               "a stride for each dimension");
    for (int d = 0; d < ref.rank(); ++d) {
      const ir::Value& start = *LoadOrStoreOp(op).indices[d];
      cuts_.push_back(
          {IntegerSlot(start, op, builder), sizes[d], steps[d],
           sizes[d] == ref.shape[d] && steps[d] == 1 && ir::ConstantInteger(start) == 0});
    }
  }

  // `last_size` replaces the size of the minor dimension.
  View Locate(Frame& frame, ViewSlot ref, std::optional<int64_t> last_size = std::nullopt) const {
    View view = Sliced(frame, ref, last_size);
    frame.execution().memory().CheckAddress(view, site_);
    return view;
  }

  // Loads or stores all of it.
  void Move(Frame& frame, const LoadOrStore& access) const {
    const View view = Sliced(frame, access.ref(), std::nullopt);
    if (view.overrun.has_value() && view.undefined_index == kDefined && !access.is_store()) {
      return LoadWhatIsInside(frame, access, view);
    }
    frame.execution().memory().CheckAddress(view, site_);
    if (access.is_store() && frame[access.value()].is_scalar && view.ReachesIntoPadding()) {
      frame.execution().memory().CheckWholeArray(view, site_);
    }
    access.Run(frame, view);
  }

  // The address of a single element, if it is plain to see that all is well with it. Otherwise -1.
  int64_t PlainAddress(Frame& frame, const View& view) const {
    if (view.parts != 1 || view.base != nullptr || view.overrun.has_value() ||
        view.undefined_index != kDefined) {
      return -1;
    }
    int64_t address = view.offset;
    const View::Dim* dim = view.dims.data();
    for (const Cut& cut : cuts_) {
      const Register& index = frame[cut.start];
      if (index.origin != kDefined || index.bits >= std::min(dim->size, dim->valid_size)) return -1;
      address += index.bits * (dim++)->stride;
    }
    return address;
  }

 private:
  struct Cut {
    Slot start;
    int64_t size;
    int64_t step;
    bool takes_all;
  };

  View Sliced(Frame& frame, ViewSlot ref, std::optional<int64_t> last_size) const {
    View view = frame.view(ref);
    for (int d = 0; d < view.rank(); ++d) {
      const Cut& cut = cuts_[d];
      const int64_t size = d == view.rank() - 1 ? last_size.value_or(cut.size) : cut.size;
      if (cut.takes_all && size == view.dims[d].size) continue;
      view.undefined_index = std::max(view.undefined_index, frame[cut.start].origin);
      view.Slice(d, frame.Integer(cut.start), size, cut.step);
    }
    return view;
  }

  void LoadWhatIsInside(Frame& frame, const LoadOrStore& access, const View& whole) const {
    View view = frame.view(access.ref());
    for (int d = 0; d < view.rank() && !view.overrun.has_value(); ++d) {
      const Cut& cut = cuts_[d];
      const int64_t start = frame.Integer(cut.start);
      const int64_t left = std::max<int64_t>(view.dims[d].size - start, 1);
      const int64_t fitting =
          cut.step == 0 ? cut.size : std::min(cut.size, CeilDiv(left, cut.step));
      view.Slice(d, start, fitting, cut.step);
      view.dims[d].size = cut.size;
      view.dims[d].valid_size = std::min(view.dims[d].valid_size, fitting);
    }
    const bool partly_inside = !view.overrun.has_value();
    view.overrun = whole.overrun;
    LoadOutOfBounds(frame, view, partly_inside, access.result(), site_);
  }

  absl::InlinedVector<Cut, 3> cuts_;
  const Site* site_;
};

class Mask {
 public:
  Mask(const ir::Value& mask, const ir::Op& op, OpBuilder& builder)
      : slot_(builder.SlotOf(mask)), site_(op.site) {
    const int64_t elements = LoadOrStoreOp(op).value.type.elements();
    op.Require(mask.type.is_vector() && mask.type.element == ElementType::kI1, "a mask");
    if (mask.type.elements() != elements) op.NotSimulated("a mask of another shape than the value");
  }

  const uint8_t* Read(Frame& frame) const {
    const Register& mask = frame[slot_];
    if (mask.origin != kDefined)
      frame.execution().memory().ReportDecision(mask.origin, "a mask", site_);
    return mask.As<uint8_t>();
  }

 private:
  Slot slot_;
  const Site* site_;
};

std::optional<Mask> MaskOf(const ir::Op& op, OpBuilder& builder) {
  const ir::Value* mask = LoadOrStoreOp(op).mask;
  return mask != nullptr ? std::optional(Mask(*mask, op, builder)) : std::nullopt;
}

void RefuseSublaneMask(const ir::Op& op) {
  if (op.Find("sublane_mask") != nullptr &&
      (std::ranges::count(op.Integers("sublane_mask"), 0) > 0 ||
       op.IntegerOr("sublane_stride", 1) != 1)) {
    op.NotSimulated("a sublane mask or stride");
  }
}

void ScalarAccess(const ir::Op& op, OpBuilder& builder) {
  const ir::Type& type = LoadOrStoreOp(op).value.type;
  op.Require(type.is_scalar() && !MaskOf(op, builder), "a scalar");
  const LoadOrStore access(op, builder);
  const IndexedWindow window(op, builder);
  if (BitsOf(type.element) != 32)
    return builder.Emit([=](Frame& frame) { window.Move(frame, access); });
  builder.Emit([=](Frame& frame) {
    const View& view = frame.view(access.ref());
    const MemoryGate& memory = frame.execution().memory();
    if (const int64_t address = window.PlainAddress(frame, view); address >= 0) {
      if (access.is_store()) {
        const Register& value = frame[access.value()];
        if (value.origin == kDefined && memory.TryWriteWord(*view.buffer, address, value.bits))
          return;
      } else if (uint32_t word = 0; memory.TryReadWord(*view.buffer, address, word)) {
        return frame.SetScalar(access.value(), word);
      }
    }
    window.Move(frame, access);
  });
}

// The enabled elements of each row lie side by side in memory.
void CompressedAccess(const ir::Op& op, OpBuilder& builder) {
  RefuseSublaneMask(op);
  const std::optional<Mask> mask = MaskOf(op, builder);
  const ir::Type& type = LoadOrStoreOp(op).value.type;
  op.Require(mask.has_value() && type.rank() > 0 && type.elements() > 0, "a vector and its mask");
  const int64_t dim = op.IntegerOr("compress_dim", op.IntegerOr("expand_dim", type.rank() - 1));
  if (dim != type.rank() - 1) op.NotSimulated("along another dimension than the minor one");
  builder.Emit([access = LoadOrStore(op, builder), window = IndexedWindow(op, builder),
                mask = *mask, lanes = type.shape.back(),
                rows = type.elements() / type.shape.back()](Frame& frame) {
    const uint8_t* enabled = mask.Read(frame);
    int64_t longest = 0;
    for (int64_t row = 0; row < rows; ++row) {
      const uint8_t* first = enabled + row * lanes;
      longest = std::max(longest, lanes - std::count(first, first + lanes, 0));
    }
    const View view = window.Locate(frame, access.ref(), longest);
    Selection selection(view);
    for (int64_t row = 0, lane = 0; row < rows; ++row) {
      for (int64_t place = row * longest; lane < (row + 1) * lanes; ++lane) {
        if (enabled[lane] != 0) selection.AddIfInArray(lane, view, place++);
      }
    }
    access.Run(frame, selection);
  });
}

void VectorAccess(const ir::Op& op, OpBuilder& builder) {
  op.Require(LoadOrStoreOp(op).value.type.is_vector(), "a vector");
  RefuseSublaneMask(op);
  const std::optional<Mask> mask = MaskOf(op, builder);
  const LoadOrStore access(op, builder);
  const IndexedWindow window(op, builder);
  if (!mask) builder.AwaitsOperandsItself();
  if (access.is_store() && access.result() && !mask && !op.Flag("add")) {
    const auto store = [=](Frame& frame, Producer produce) {
      StoreProduced(frame, window.Locate(frame, access.ref()), access.value(), produce,
                    access.site());
    };
    builder.OfferFusion({.kind = Fusible::Kind::kStore, .store = store});
  }
  builder.Emit([=](Frame& frame) {
    if (!mask.has_value()) return window.Move(frame, access);
    const View view = window.Locate(frame, access.ref());
    const uint8_t* enabled = mask->Read(frame);
    access.Run(frame, Selection(frame, view, enabled));
  });
}

// The address in `view` that one lane's indices name; see Selection::Add.
int64_t IndexedAddress(Frame& frame, const View& view, std::span<const Slot> indices, int64_t lane,
                       const Site* site) {
  int64_t address = 0;
  for (int d = 0; d < view.rank(); ++d) {
    const Register& vector = frame[indices[d]];
    int32_t index = 0;
    if (vector.origin != kDefined)
      std::memcpy(&index, vector.shadow + lane * sizeof(index), sizeof(index));
    if (index != 0) frame.execution().memory().ReportDecision(vector.origin, "an address", site);
    std::memcpy(&index, vector.data + lane * sizeof(index), sizeof(index));
    const int64_t extent = std::min(view.dims[d].size, view.dims[d].valid_size);
    if (index < 0 || index >= extent)
      frame.execution().memory().FailOutOfBounds(view, {d, index, 1, extent}, site);
    address += index * view.dims[d].stride;
  }
  return address;
}

// A lane of an indexed store, and its address in the view.
using LaneAddress = std::pair<int64_t, int64_t>;

// The lanes of one store land in any order, so a place that gets different values may hold any.
void MarkCollisions(Frame& frame, const View& view, std::span<LaneAddress> lanes, Slot slot,
                    const Site* site) {
  const Register& value = frame[slot];
  if (!view.buffer->has_values()) return;
  std::ranges::sort(lanes, {}, &LaneAddress::second);
  const int bytes = ValueBytesOf(view.type);
  for (size_t i = 1; i < lanes.size(); ++i) {
    const auto [lane, address] = lanes[i];
    if (address != lanes[i - 1].second ||
        std::memcmp(value.data + lane * bytes, value.data + lanes[i - 1].first * bytes, bytes) ==
            0) {
      continue;
    }
    const MemoryGate& memory = frame.execution().memory();
    const Origin origin =
        memory.OriginOf({UndefinedCause::kCollidingLanes, site, view.buffer->name});
    if (origin == kDefined) return;
    View element = view;
    element.dims.clear();
    element.offset += address;
    memory.Taint(element, origin, site);
  }
}

// Each lane has indices of its own.
void IndexedAccess(const ir::Op& op, OpBuilder& builder) {
  const ir::Type& type = LoadOrStoreOp(op).value.type;
  std::vector<Slot> indices;
  for (const ir::Value* index : LoadOrStoreOp(op).indices) {
    op.Require(index->type.is_vector() && index->type.element == ElementType::kI32 &&
                   index->type.shape == type.shape,
               "i32 indices of the value's shape");
    indices.push_back(builder.SlotOf(*index));
  }
  builder.Emit([access = LoadOrStore(op, builder), mask = MaskOf(op, builder), indices,
                lanes = type.elements(),
                overwrites = LoadOrStoreOp(op).is_store && !op.Flag("add")](Frame& frame) {
    const View& view = frame.view(access.ref());
    frame.execution().memory().CheckAddress(view, access.site());
    const uint8_t* enabled = mask.has_value() ? mask->Read(frame) : nullptr;
    Selection selection(view);
    absl::InlinedVector<LaneAddress, 16> stored;
    for (int64_t lane = 0; lane < lanes; ++lane) {
      if (enabled != nullptr && enabled[lane] == 0) continue;
      const int64_t address = IndexedAddress(frame, view, indices, lane, access.site());
      selection.Add(lane, address);
      if (overwrites) stored.emplace_back(lane, address);
    }
    access.Run(frame, selection);
    if (overwrites)
      MarkCollisions(frame, view, {stored.data(), stored.size()}, access.value(), access.site());
  });
}

using enum Effect;
using enum Trait;
constexpr auto kLoadStoreOps = std::to_array<OpDefinition>({
    {"memref.load", kLoad, ScalarAccess, cost::Load},
    {"memref.store", kStore, ScalarAccess, cost::Store},
    {"vector.load", kLoad, VectorAccess, cost::Load, kAlignedAccess},
    {"vector.store", kStore, VectorAccess, cost::Store, kAlignedAccess},
    {"tpu.vector_load", kLoad, VectorAccess, cost::Load, kAlignedAccess},
    {"tpu.vector_store", kStore, VectorAccess, cost::Store, kAlignedAccess},
    {"tpu.strided_load", kLoad, VectorAccess, cost::Load, kStridedAccess},
    {"tpu.strided_store", kStore, VectorAccess, cost::Store, kStridedAccess},
    {"tpu.load", kLoad, VectorAccess, cost::Load},
    {"tpu.store", kStore, VectorAccess, cost::Store},
    {"tpu.vector_expand_load", kLoad, CompressedAccess, cost::Load},
    {"tpu.vector_compress_store", kStore, CompressedAccess, cost::Store},
    {"tpu.expand_load_vreg", kLoad, CompressedAccess, cost::Load},
    {"tpu.compress_store_vreg", kStore, CompressedAccess, cost::Store},
    {"tpu.vector_load_idx", kLoad, IndexedAccess, cost::Load},
    {"tpu.vector_store_idx", kStore, IndexedAccess, cost::Store},
});

}  // namespace

std::span<const OpDefinition> LoadStoreOps() { return kLoadStoreOps; }

}  // namespace pallas_sim
