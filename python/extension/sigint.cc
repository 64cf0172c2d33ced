#include "extension/sigint.h"

#include <atomic>
#include <csignal>

namespace pallas_sim {
namespace {

// A signal handler can reach nothing but globals.
std::atomic<Session*> interruptible = nullptr;
struct sigaction previous;

void OnSigint(int signal) {
  if (Session* const session = interruptible.load()) session->Interrupt();
  previous.sa_handler(signal);
}

bool IsPlainFunction(const struct sigaction& action) {
  return (action.sa_flags & SA_SIGINFO) == 0 && action.sa_handler != SIG_DFL &&
         action.sa_handler != SIG_IGN;
}

}  // namespace

void InterruptOnSigint(Session* session) {
  interruptible = session;
  struct sigaction action = {};
  sigaction(SIGINT, nullptr, &action);
  if (action.sa_handler == OnSigint) {
    if (session == nullptr) sigaction(SIGINT, &previous, nullptr);
  } else if (session != nullptr && IsPlainFunction(action)) {
    previous = action;
    action.sa_handler = OnSigint;
    sigaction(SIGINT, &action, nullptr);
  }
}

}  // namespace pallas_sim
