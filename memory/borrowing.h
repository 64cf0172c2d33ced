#pragma once

#include "memory/footprint.h"

// A buffer that a transfer would fill with one stretch of an array that never changes points at
// that stretch instead.
namespace pallas_sim {

// Returns false, having done nothing, if it cannot stand in for this copy of defined bytes.
bool BorrowInsteadOfCopying(const Footprint& source, const Footprint& target);

// Comes before any write to a buffer that may borrow.
void EndBorrowing(Buffer& buffer, bool keeps_contents);

}  // namespace pallas_sim
