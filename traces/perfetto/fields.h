#pragma once

#include <cstdint>

// The numbers of the fields that we use of Perfetto's protos/perfetto/trace/perfetto_trace.proto.
namespace pallas_sim::traces::perfetto {

namespace trace {
inline constexpr uint32_t kPacket = 1;
}

namespace packet {
enum : uint32_t {
  kTimestamp = 8,
  kSequenceId = 10,
  kTrackEvent = 11,
  kInternedData = 12,
  kSequenceFlags = 13,
  kTrackDescriptor = 60,
  kFirstOnSequence = 87,
};
enum SequenceFlag : uint32_t { kStateCleared = 1, kNeedsState = 2 };
}  // namespace packet

namespace event {
enum : uint32_t {
  kCategoryIids = 3,
  kAnnotations = 4,
  kType = 9,
  kNameIid = 10,
  kTrackUuid = 11,
  kName = 23,
  kCounterValue = 30,
  kSourceLocationIid = 34,
  kDoubleCounterValue = 44,
  kFlowIds = 47,
  kTerminatingFlowIds = 48,
};
enum Type : uint32_t { kBegin = 1, kEnd = 2, kInstant = 3, kCounter = 4 };
}  // namespace event

namespace annotation {
enum : uint32_t { kNameIid = 1, kIntValue = 4, kStringValue = 6, kStringValueIid = 17 };
}

namespace interned {
enum : uint32_t {
  kCategories = 1,
  kEventNames = 2,
  kAnnotationNames = 3,
  kSourceLocations = 4,
  kAnnotationStrings = 29,
};
// Of each entry. Only a source location has a line.
enum EntryField : uint32_t { kIid = 1, kText = 2, kLine = 4 };
}  // namespace interned

namespace track {
enum : uint32_t { kUuid = 1, kName = 2, kProcess = 3, kParentUuid = 5, kCounter = 8 };
}

namespace process {
enum : uint32_t { kPid = 1, kName = 6 };
}

namespace counter {
enum : uint32_t { kUnit = 3, kUnitName = 6 };
inline constexpr uint32_t kSizeInBytes = 3;
}  // namespace counter

}  // namespace pallas_sim::traces::perfetto
