#include "extension/ffi_handler.h"

#include <algorithm>
#include <cstring>
#include <exception>
#include <stdexcept>
#include <thread>
#include <vector>

#include "extension/bridge.h"
#include "xla/ffi/api/ffi.h"

namespace pallas_sim {
namespace {

namespace ffi = xla::ffi;

// XLA refuses a handler that claims a newer API than its own. This is jaxlib 0.11.1's, and the
// handler uses nothing newer, whichever headers it is built with.
constexpr int kOldestApiMinor = 4;
static_assert(XLA_FFI_API_MAJOR == 0 && XLA_FFI_API_MINOR >= kOldestApiMinor);

ElementType ElementTypeOf(ffi::DataType type) {
  using enum ffi::DataType;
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
    const int64_t bytes = CeilDiv(ElementCount(array.shape) * BitsOf(array.type), 8);
    if (bytes > 0 && array.data != nullptr) std::memset(array.data, 0, bytes);
  }
}

Session::Done WhenDone(std::shared_ptr<Bridge> bridge, bool hold_errors,
                       std::vector<HostArray> results, ffi::Promise promise) {
  return [bridge = std::move(bridge), hold_errors, results = std::move(results),
          promise = std::move(promise),
          launcher = std::this_thread::get_id()](absl::Status status) mutable {
    if (hold_errors) {
      if (!status.ok()) Zero(results);
      status = bridge->Hold(std::move(status));
    }
    // The session's thread must not be left with the last reference to the session.
    bridge.reset();
    if (std::this_thread::get_id() == launcher) {
      Settle(promise, status);
    } else {
      // XLA goes on with the program on the thread that settles, and may block there.
      std::thread(Settle, promise, std::move(status)).detach();
    }
  };
}

ffi::Future Launch(int32_t device, ffi::RemainingArgs arguments, ffi::RemainingRets returns,
                   int64_t bridge_id, int64_t call, bool hold_errors, bool abridged) {
  const ffi::Promise promise;
  ffi::Future future(promise);
  const std::shared_ptr<Bridge> bridge = Bridge::Find(bridge_id);
  std::vector<HostArray> operands;
  std::vector<HostArray> results;
  try {
    if (bridge == nullptr) {
      throw std::invalid_argument(
          "this function was compiled in a pallas-sim run that has ended; compile it again");
    }
    for (size_t i = 0; i + 1 < arguments.size(); ++i) {
      operands.push_back(ToHostArray(*arguments.get<ffi::AnyBuffer>(i), abridged));
    }
    for (size_t i = 0; i + 1 < returns.size(); ++i) {
      results.push_back(ToHostArray(**returns.get<ffi::AnyBuffer>(i), abridged));
    }
  } catch (const std::invalid_argument& error) {
    Settle(promise, absl::InvalidArgumentError(error.what()));
    return future;
  }
  bridge->launch_log().Add(call, device, operands, results);
  Session::Done done = WhenDone(bridge, hold_errors, results, promise);
  bridge->session().Launch(call, device, std::move(operands), std::move(results), std::move(done));
  return future;
}

XLA_FFI_DEFINE_HANDLER(kLaunch, Launch,
                       ffi::Ffi::Bind()
                           .Ctx<ffi::DeviceOrdinal>()
                           .RemainingArgs()
                           .RemainingRets()
                           .Attr<int64_t>("bridge")
                           .Attr<int64_t>("call")
                           .Attr<bool>("hold_errors")
                           .Attr<bool>("abridged"));

}  // namespace

XLA_FFI_Error* HandleLaunch(XLA_FFI_CallFrame* frame) {
  XLA_FFI_Error* const error = kLaunch(frame);
  XLA_FFI_InternalExtension* const extension = frame->extension_start;
  if (extension != nullptr && extension->type == XLA_FFI_Extension_Metadata) {
    reinterpret_cast<XLA_FFI_Metadata_Extension*>(extension)->metadata->api_version.minor_version =
        kOldestApiMinor;
  }
  return error;
}

}  // namespace pallas_sim
