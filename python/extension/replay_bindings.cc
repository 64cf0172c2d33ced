// A capture that is replayed under other schedules or in the debugger, as Python sees it.

#include <nanobind/stl/shared_ptr.h>
#include <nanobind/stl/string.h>

#include "extension/bindings.h"
#include "extension/bridge.h"
#include "runtime/capture/capture.h"

namespace pallas_sim {
namespace {

std::shared_ptr<Bridge> OpenReplay(const Capture& capture, uint64_t seed, int64_t orders, int share,
                                   int shares, int threads) {
  SessionOptions options = capture.options;
  options.engine.seed = seed;
  options.engine.orders = orders;
  options.engine.share = share;
  options.engine.shares = shares;
  options.engine.threads = threads;
  options.hash_results = true;
  options.print = [](std::string_view /*line*/) {};
  return std::make_shared<Bridge>(Unwrap(Session::Create(std::move(options))));
}

}  // namespace

void BindReplays(nb::module_& module) {
  nb::class_<Capture>(module, "Capture")
      .def_static("parse",
                  [](const nb::bytes& bytes) {
                    return Unwrap(Capture::Parse(std::string(bytes.c_str(), bytes.size())));
                  })
      .def_static("read", [](const std::string& path) { return Unwrap(Capture::Read(path)); })
      .def_rw("options", &Capture::options)
      .def("open", &OpenReplay)
      .def(
          "replay",
          [](const Capture& self, Bridge& bridge) { Check(self.Replay(bridge.session())); },
          WithoutGil());
}

}  // namespace pallas_sim
