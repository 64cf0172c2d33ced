#pragma once

#include <nanobind/nanobind.h>

#include <stdexcept>
#include <string>
#include <utility>

#include "absl/status/statusor.h"

// What the files of bindings share.
namespace pallas_sim {

namespace nb = nanobind;

// A launch may hold the session for long, and XLA's threads may need the interpreter meanwhile.
using WithoutGil = nb::call_guard<nb::gil_scoped_release>;

// Python sees a ValueError.
inline void Check(const absl::Status& status) {
  if (!status.ok()) throw std::invalid_argument(std::string(status.message()));
}

template <typename T>
T Unwrap(absl::StatusOr<T> value) {
  Check(value.status());
  return *std::move(value);
}

void BindCoverage(nb::module_& module);
void BindDebugger(nb::module_& module);
void BindLayouts(nb::module_& module);
void BindLineage(nb::module_& module);
void BindReplays(nb::module_& module);
void BindReport(nb::module_& module);
void BindUndefined(nb::module_& module);

}  // namespace pallas_sim
