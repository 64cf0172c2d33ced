#include "extension/ffi_handler.h"

#include <cstring>
#include <memory>
#include <mutex>
#include <stdexcept>
#include <vector>

#include "extension/bridge.h"
#include "extension/spare_threads.h"
#include "xla/ffi/api/ffi.h"

namespace pallas_sim {
namespace {

namespace ffi = xla::ffi;

// XLA refuses a handler that claims a newer API than its own. This is jaxlib 0.10.2's, and the
// handler uses nothing newer, whichever headers it is built with.
constexpr int kOldestApiMinor = 3;
static_assert(XLA_FFI_API_MAJOR == 0 && XLA_FFI_API_MINOR >= kOldestApiMinor);

ElementType ElementTypeOf(ffi::DataType type) {
  using enum ffi::DataType;
  // The headers of older releases do not name it.
  constexpr int kE5M3 = 37;
  if (static_cast<int>(type) == kE5M3) return ElementType::kF8E5M3FNU;
  switch (type) {
    case S2:
    case U2:
      return ElementType::kI2;
    case S4:
    case U4:
      return ElementType::kI4;
    case PRED:
    case S8:
    case U8:
      return ElementType::kI8;
    case S16:
    case U16:
      return ElementType::kI16;
    case S32:
    case U32:
      return ElementType::kI32;
    case F4E2M1FN:
      return ElementType::kF4E2M1FN;
    case F8E3M4:
      return ElementType::kF8E3M4;
    case F8E4M3:
      return ElementType::kF8E4M3;
    case F8E4M3FN:
      return ElementType::kF8E4M3FN;
    case F8E4M3FNUZ:
      return ElementType::kF8E4M3FNUZ;
    case F8E4M3B11FNUZ:
      return ElementType::kF8E4M3B11FNUZ;
    case F8E5M2:
      return ElementType::kF8E5M2;
    case F8E5M2FNUZ:
      return ElementType::kF8E5M2FNUZ;
    case F8E8M0FNU:
      return ElementType::kF8E8M0FNU;
    case BF16:
      return ElementType::kBF16;
    case F16:
      return ElementType::kF16;
    case F32:
      return ElementType::kF32;
    default:
      throw std::invalid_argument(
          "a TPU kernel takes and returns no 64-bit, complex or 1-bit arrays");
  }
}

// An abridged program passes an array without values as an empty one, of shape (0, *shape).
HostArray ToHostArray(const ffi::AnyBuffer& buffer, bool abridged) {
  const auto sizes = buffer.dimensions();
  const bool absent = abridged && sizes.size() > 0 && sizes[0] == 0;
  return {.data = absent ? nullptr : buffer.untyped_data(),
          .type = ElementTypeOf(buffer.element_type()),
          .shape = Shape(sizes.begin() + (absent ? 1 : 0), sizes.end())};
}

void Settle(ffi::Promise promise, const absl::Status& status) {
  if (status.ok()) {
    promise.SetAvailable();
  } else {
    promise.SetError(ffi::Error::Internal(std::string(status.message())));
  }
}

// What a failed launch leaves goes on through the program, and must be the same in every run.
void Zero(const std::vector<HostArray>& arrays) {
  for (const HostArray& array : arrays) {
    if (array.data != nullptr) std::memset(array.data, 0, array.bytes());
  }
}

std::vector<std::string_view> BytesOf(const std::vector<HostArray>& arrays) {
  std::vector<std::string_view> bytes;
  bytes.reserve(arrays.size());
  for (const HostArray& array : arrays) {
    bytes.emplace_back(static_cast<const char*>(array.data), array.bytes());
  }
  return bytes;
}

// The scalar of _jax/rewrite.py that goes from each call to the next. It is 1 once the device is to
// leave its program.
using Turn = ffi::BufferR0<ffi::S32>;

// Tells XLA of the end of one launch, or of the wait at one waypoint.
class Completion {
 public:
  // `translate` takes the outcome, and returns what XLA is to hear.
  Completion(ffi::Promise promise, std::function<absl::Status(absl::Status)> translate)
      : promise_(std::move(promise)), translate_(std::move(translate)) {}

  // From now on XLA goes on with the program on the thread that settles, and may block it there.
  void HandOver() {
    const std::lock_guard lock(mutex_);
    handed_over_ = true;
  }

  void Complete(absl::Status status) {
    status = translate_(std::move(status));
    const std::lock_guard lock(mutex_);
    if (handed_over_) {
      RunOnSpareThread([promise = promise_, status] { Settle(promise, status); });
    } else {
      Settle(promise_, status);
    }
  }

 private:
  const ffi::Promise promise_;
  const std::function<absl::Status(absl::Status)> translate_;
  std::mutex mutex_;
  bool handed_over_ = false;
};

// `start` gets the session's `done`.
template <typename Start>
ffi::Future Await(std::function<absl::Status(absl::Status)> translate, Start start) {
  const ffi::Promise promise;
  ffi::Future future(promise);
  const auto completion = std::make_shared<Completion>(promise, std::move(translate));
  start([completion](absl::Status status) { completion->Complete(std::move(status)); });
  completion->HandOver();
  return future;
}

ffi::Future AtOnce(const absl::Status& status) {
  const ffi::Promise promise;
  ffi::Future future(promise);
  Settle(promise, status);
  return future;
}

absl::Status RunHasEnded() {
  return absl::FailedPreconditionError(
      "this function was compiled in a pallas-sim run that has ended; compile it again");
}

// The last operand is the turn. The last two results are the turn and a spare that nothing reads.
ffi::Future Launch(int32_t device, ffi::RunId run, ffi::RemainingArgs arguments,
                   ffi::RemainingRets returns, int64_t key, bool hold_errors, bool abridged) {
  const Bridge::Binding binding = Bridge::Find(key);
  Bridge* const owner = binding.bridge.get();
  const int64_t call = binding.number;
  if (owner == nullptr) return AtOnce(RunHasEnded());
  std::vector<HostArray> operands;
  std::vector<HostArray> results;
  absl::Status refusal;
  try {
    for (size_t i = 0; i + 1 < arguments.size(); ++i) {
      operands.push_back(ToHostArray(*arguments.get<ffi::AnyBuffer>(i), abridged));
    }
    for (size_t i = 0; i + 2 < returns.size(); ++i) {
      results.push_back(ToHostArray(**returns.get<ffi::AnyBuffer>(i), abridged));
    }
  } catch (const std::invalid_argument& error) {
    refusal = absl::InvalidArgumentError(error.what());
  }
  int32_t* const turn = (*returns.get<Turn>(returns.size() - 2))->typed_data();
  const Trails::Place place{run.run_id, device, call};
  if (refusal.ok()) owner->trails().BeginLaunch(place, operands, results);
  // The bridge outlives its session's launches.
  const auto translate = [=](absl::Status status) {
    if (status.ok() && owner->lineage != nullptr)
      owner->lineage->KeepValues(device, BytesOf(results));
    // On several devices, the errors that the follower finds wait for the end of the program.
    if (status.ok() && owner->trails().EndLaunch(place, results) && !hold_errors) {
      status = owner->session().TakeNewErrors();
    }
    *turn = status.ok() ? 0 : 1;
    if (status.ok()) return status;
    if (!hold_errors) {
      owner->KeepKinds(call, status);
      return status;
    }
    Zero(results);
    return owner->Hold(device, std::move(status));
  };
  if (!refusal.ok()) {
    if (hold_errors) owner->session().StopProgram();
    return AtOnce(translate(refusal));
  }
  return Await(translate, [&](Session::Done done) {
    owner->session().Launch(call, device, std::move(operands), std::move(results), std::move(done));
  });
}

// The key 0 stands for no waypoint: the call only hides the turn's value from XLA's compiler.
ffi::Future Reach(int32_t device, Turn before, ffi::Result<Turn> after, int64_t key,
                  bool ends_shard_map) {
  const Bridge::Binding binding = Bridge::Find(key);
  Bridge* const owner = binding.bridge.get();
  if (key != 0 && owner == nullptr) return AtOnce(RunHasEnded());
  int32_t* const turn = after->typed_data();
  if (key == 0 || (ends_shard_map && !owner->has_hidden_collectives())) {
    *turn = *before.typed_data();
    return AtOnce(absl::OkStatus());
  }
  const auto translate = [=](absl::Status status) {
    *turn = status.ok() ? 0 : 1;
    return owner->Hold(device, std::move(status));
  };
  return Await(translate, [&](Session::Done done) {
    owner->session().Reach(binding.number, device, std::move(done));
  });
}

XLA_FFI_DEFINE_HANDLER(kLaunch, Launch,
                       ffi::Ffi::Bind()
                           .Ctx<ffi::DeviceOrdinal>()
                           .Ctx<ffi::RunId>()
                           .RemainingArgs()
                           .RemainingRets()
                           .Attr<int64_t>("key")
                           .Attr<bool>("hold_errors")
                           .Attr<bool>("abridged"));

XLA_FFI_DEFINE_HANDLER(kReach, Reach,
                       ffi::Ffi::Bind()
                           .Ctx<ffi::DeviceOrdinal>()
                           .Arg<Turn>()
                           .Ret<Turn>()
                           .Attr<int64_t>("key")
                           .Attr<bool>("ends_shard_map"));

XLA_FFI_Error* Handle(XLA_FFI_Handler* handler, XLA_FFI_CallFrame* frame) {
  XLA_FFI_Error* const error = handler(frame);
  XLA_FFI_InternalExtension* const extension = frame->extension_start;
  if (extension != nullptr && extension->type == XLA_FFI_Extension_Metadata) {
    reinterpret_cast<XLA_FFI_Metadata_Extension*>(extension)->metadata->api_version.minor_version =
        kOldestApiMinor;
  }
  return error;
}

}  // namespace

XLA_FFI_Error* HandleLaunch(XLA_FFI_CallFrame* frame) { return Handle(kLaunch, frame); }
XLA_FFI_Error* HandleWaypoint(XLA_FFI_CallFrame* frame) { return Handle(kReach, frame); }

}  // namespace pallas_sim
