#pragma once

#include "xla/ffi/api/c_api.h"

namespace pallas_sim {

// The custom call that stands for a kernel. Its attributes are `bridge`, `call` and `hold_errors`.
// Its last operand and its last result only put the launches in order.
XLA_FFI_Error* HandleLaunch(XLA_FFI_CallFrame* frame);

}  // namespace pallas_sim
