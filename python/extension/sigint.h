#pragma once

#include "runtime/session.h"

namespace pallas_sim {

// Makes Ctrl-C interrupt `session` before Python hears of it: Python's own handler would have to
// wait for the running kernel. Null undoes that, and must come before the session is destroyed.
void InterruptOnSigint(Session* session);

}  // namespace pallas_sim
