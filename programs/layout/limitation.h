#pragma once

#include <cstdint>

namespace pallas_sim::layout {

// What the last open-source release of Mosaic has no code for.
enum class Limitation : uint8_t {
  kReshape,
  kNarrowColumn,
  kColumnOfMask,
  kUnalignedLanes,
  kUnalignedRows,
  kFewUnalignedRows,
  kUnalignedLine,
  kPartOfPackedLine,
  kLaneStride,
  kNarrowStridedAccess,
  kStridedAccessWidth,
  kNarrowRotation,
  kRotationOfLine,
  kRaggedRotation,
  kGatherAcrossRegisters,
  kNarrowGather,
  kBroadcastBothWays,
  kBroadcastOfPackedLine,
  kOffsetPastFirstTile,
  kMaskOfPackedLine,
  kNarrowAddition,
  kNarrowScalar,
  kNarrowExtraction,
  kReductionType,
  kReductionToScalar,
  kReductionOfNarrowBroadcast,
  kIndexReduction,
  kIotaType,
  kIotaOfLine,
  kMatmulTypes,
  kMatmulDimensions,
  kConversion,
  kBitcastOfLine,
};

}  // namespace pallas_sim::layout
