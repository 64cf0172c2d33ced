#pragma once

#include "programs/layout/builder.h"

namespace pallas_sim::layout {

// Adds the steps that put a vector into a layout. Builder::In does that once for each.
Vector Relayout(Builder& builder, Vector vector, const Layout& want);

// Turns each row of a vector of 32-bit values into a column, which gives it the shape `shape`.
Vector RowsToColumns(Builder& builder, Vector vector, const Shape& shape, const Layout& want);

}  // namespace pallas_sim::layout
