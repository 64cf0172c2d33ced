#include "traces/perfetto/perfetto_writer.h"

#include <array>

#include "absl/strings/str_cat.h"
#include "host/printable.h"
#include "protozero/pbf_writer.hpp"
#include "traces/perfetto/encoder.h"

namespace pallas_sim::traces {
namespace {

using namespace perfetto;
using protozero::pbf_writer;

// Sequence 1 is that of Perfetto's own service.
constexpr int kFirstSequence = 2;
// Upper bounds.
constexpr size_t kBytesOfFrame = 96;
constexpr size_t kBytesOfFigure = 24;

// Each sequence interns these first. They begin with the Figure keys that are annotations.
constexpr auto kAnnotationNames = std::to_array<const char*>(
    {"bytes", "cycles queued earlier", "cycles until data flows", "cycles until it has landed",
     "from device", "to device", "cycles", "source slice", "target slice"});
constexpr uint64_t kCyclesIid = Figure::kToDevice + 2;
constexpr uint64_t kSourceSliceIid = kCyclesIid + 1;
static_assert(kSourceSliceIid + 1 == kAnnotationNames.size());

void AddNumber(Encoder& encoder, uint64_t name_iid, int64_t value) {
  char* content = encoder.Begin(event::kAnnotations);
  encoder.Varint(annotation::kNameIid, name_iid);
  encoder.Varint(annotation::kIntValue, value);
  encoder.End(content);
}

// "[1, 0:8, 0:128]". It takes the figures of one slice from the front.
void AddSlice(Encoder& encoder, std::span<const Figure>& figures) {
  const auto [key, is_exact] = figures.front();
  char* content = encoder.Begin(event::kAnnotations);
  encoder.Varint(annotation::kNameIid, kSourceSliceIid + key - Figure::kSourceSlice);
  char* text = encoder.Begin(annotation::kStringValue);
  encoder.Raw(is_exact != 0 ? "[" : "part of [");
  figures = figures.subspan(1);
  for (bool is_first = true; !figures.empty() && figures[0].key == key;
       figures = figures.subspan(2)) {
    if (!std::exchange(is_first, false)) encoder.Raw(", ");
    encoder.Decimal(figures[0].value);
    if (figures[1].value == figures[0].value + 1) continue;
    encoder.Raw(":");
    encoder.Decimal(figures[1].value);
  }
  encoder.Raw("]");
  encoder.End(text);
  encoder.End(content);
}

// "step (0, 3)".
void AddGridStepName(Encoder& encoder, const Mark& mark) {
  char* content = encoder.Begin(event::kName);
  encoder.Raw(mark.caption->name);
  std::string_view separator = " (";
  for (const Figure& index : mark.figures) {
    encoder.Raw(std::exchange(separator, ", "));
    encoder.Decimal(index.value);
  }
  if (!mark.figures.empty()) encoder.Raw(")");
  encoder.End(content);
}

// Perfetto sorts a process's tracks by name, so those of one core stay together.
std::string FullName(const Track& track) {
  if (!track.core.has_value()) return track.name;
  const std::string core = NameOnDevice(*track.core);
  return track.name.empty() ? core : absl::StrCat(core, ": ", track.name);
}

}  // namespace

template <typename Fill>
void PerfettoWriter::WritePacket(int stream, const Fill& fill) {
  std::string bytes;
  {
    pbf_writer file(bytes);
    pbf_writer packet(file, trace::kPacket);
    packet.add_uint32(packet::kSequenceId, first_sequence_ + stream);
    fill(packet);
  }
  spool_.Append(stream, bytes);
}

template <typename Fill>
void PerfettoWriter::WriteEvent(const Track& track, Cycles time, event::Type type, size_t bytes,
                                const Fill& fill) {
  Encoder encoder(spool_.Room(StreamOf(track), kBytesOfFrame + bytes));
  char* packet = encoder.Begin(trace::kPacket);
  encoder.Varint(packet::kTimestamp,
                 static_cast<int64_t>(static_cast<double>(time) * nanoseconds_per_cycle_));
  encoder.Varint(packet::kSequenceId, first_sequence_ + StreamOf(track));
  if (type == event::kBegin || type == event::kInstant) {
    encoder.Varint(packet::kSequenceFlags, packet::kNeedsState);
  }
  char* event = encoder.Begin(packet::kTrackEvent);
  encoder.Varint(event::kType, type);
  encoder.Varint(event::kTrackUuid, first_id_ + UuidOf(track));
  fill(encoder);
  encoder.End(event);
  encoder.End(packet);
  spool_.Commit(StreamOf(track), encoder.end());
}

PerfettoWriter::PerfettoWriter(OutputFile& output, const RecorderOptions& options, const Chip& chip,
                               const Topology& topology, const Timeline& timeline)
    : nanoseconds_per_cycle_(1e9 / chip.clock_hz),
      chip_name_(Printable(chip.name)),
      name_prefix_(options.process_name.empty() ? "" : Printable(options.process_name) + ": "),
      first_id_(static_cast<uint64_t>(options.process_number) << 52),
      first_sequence_(kFirstSequence + options.process_number * (StreamCount(topology) + 1)),
      first_pid_(1 + options.process_number * topology.device_count()),
      describes_devices_last_(topology.device_count() > 1),
      sequences_(StreamCount(topology) + 1),
      spool_(output, options.trace_path, StreamCount(topology) + 1) {
  BeginSequence(0);
  for (int device = 0; device < topology.device_count(); ++device) {
    if (timeline.Keeps(device)) devices_.push_back(device);
  }
  if (!describes_devices_last_) DescribeDevice(0, "");
}

void PerfettoWriter::DescribeDevice(int device, const std::string& place) {
  WritePacket(0, [&](pbf_writer& packet) {
    pbf_writer descriptor(packet, packet::kTrackDescriptor);
    descriptor.add_uint64(track::kUuid, DeviceUuid(device));
    pbf_writer process(descriptor, track::kProcess);
    process.add_int32(process::kPid, first_pid_ + device);
    process.add_string(process::kName, absl::StrCat(name_prefix_, "device ", device, " (", place,
                                                    place.empty() ? "" : ", ", chip_name_, ")"));
  });
}

absl::Status PerfettoWriter::Finish(std::span<const std::string> mesh_places) {
  if (describes_devices_last_) {
    for (const int device : devices_) DescribeDevice(device, mesh_places[device]);
  }
  return spool_.Finish();
}

void PerfettoWriter::BeginSequence(int stream) {
  if (std::exchange(sequences_[stream].begun, true)) return;
  WritePacket(stream, [](pbf_writer& packet) {
    packet.add_uint32(packet::kSequenceFlags, packet::kStateCleared);
    packet.add_bool(packet::kFirstOnSequence, true);
  });
  for (const char* name : kAnnotationNames) Intern(stream, interned::kAnnotationNames, name);
}

uint64_t PerfettoWriter::Intern(int stream, uint32_t table, const std::string& text, int line) {
  auto& iids = sequences_[stream].iids;
  const auto [entry, is_new] = iids.try_emplace({table, text, line}, iids.size() + 1);
  const uint64_t iid = entry->second;
  if (!is_new) return iid;
  WritePacket(stream, [&](pbf_writer& packet) {
    packet.add_uint32(packet::kSequenceFlags, packet::kNeedsState);
    pbf_writer data(packet, packet::kInternedData);
    pbf_writer item(data, table);
    item.add_uint64(interned::kIid, iid);
    item.add_string(interned::kText, text);
    if (line > 0) item.add_uint32(interned::kLine, line);
  });
  return iid;
}

std::string PerfettoWriter::Encode(int stream, const Caption& caption) {
  std::string bytes;
  pbf_writer fields(bytes);
  fields.add_uint64(event::kCategoryIids,
                    Intern(stream, interned::kCategories, std::string(NameOf(caption.category))));
  if (caption.category != Category::kGridStep) {
    fields.add_uint64(event::kNameIid, Intern(stream, interned::kEventNames, caption.name));
  }
  if (!caption.file.empty()) {
    fields.add_uint64(event::kSourceLocationIid, Intern(stream, interned::kSourceLocations,
                                                        Printable(caption.file), caption.line));
  }
  for (const auto& [name, value] : caption.details) {
    pbf_writer detail(fields, event::kAnnotations);
    detail.add_uint64(annotation::kNameIid, Intern(stream, interned::kAnnotationNames, name));
    detail.add_uint64(annotation::kStringValueIid,
                      Intern(stream, interned::kAnnotationStrings, value));
  }
  return bytes;
}

void PerfettoWriter::Declare(const Track& track) {
  BeginSequence(StreamOf(track));
  WritePacket(StreamOf(track), [&](pbf_writer& packet) {
    pbf_writer descriptor(packet, packet::kTrackDescriptor);
    descriptor.add_uint64(track::kUuid, first_id_ + UuidOf(track));
    descriptor.add_uint64(track::kParentUuid, DeviceUuid(track.device));
    descriptor.add_string(track::kName, FullName(track));
    if (!track.is_counter()) return;
    // protozero drops a nested message that stays empty, and this one makes the track a counter.
    std::string bytes;
    pbf_writer unit(bytes);
    if (track.unit == "bytes") {
      unit.add_enum(counter::kUnit, counter::kSizeInBytes);
    } else if (!track.unit.empty()) {
      unit.add_string(counter::kUnitName, std::string(track.unit));
    }
    descriptor.add_message(track::kCounter, bytes);
  });
}

void PerfettoWriter::WriteMark(const Track& track, const Mark& mark, event::Type type,
                               Cycles cycles) {
  const Caption& caption = *mark.caption;
  std::vector<std::string>& captions = sequences_[StreamOf(track)].captions;
  if (caption.index >= captions.size()) captions.resize(caption.index + 1);
  std::string& fields = captions[caption.index];
  if (fields.empty()) fields = Encode(StreamOf(track), caption);

  const size_t bytes = fields.size() + mark.figures.size() * kBytesOfFigure;
  WriteEvent(track, mark.begin, type, bytes, [&](Encoder& encoder) {
    encoder.Raw(fields);
    if (caption.category == Category::kGridStep) return AddGridStepName(encoder, mark);
    if (cycles >= 0) AddNumber(encoder, kCyclesIid, cycles);
    for (std::span<const Figure> rest = mark.figures; !rest.empty();) {
      const auto [key, value] = rest.front();
      if (key >= Figure::kSourceSlice) {
        AddSlice(encoder, rest);
        continue;
      }
      rest = rest.subspan(1);
      if (key == Figure::kFlowOut || key == Figure::kFlowIn) {
        encoder.Fixed64(key == Figure::kFlowOut ? event::kFlowIds : event::kTerminatingFlowIds,
                        first_id_ + value);
      } else {
        AddNumber(encoder, key + 1, value);
      }
    }
  });
}

void PerfettoWriter::Open(const Track& track, const Mark& span) {
  WriteMark(track, span, event::kBegin, -1);
}

void PerfettoWriter::Close(const Track& track, Cycles time) {
  WriteEvent(track, time, event::kEnd, 0, [](Encoder& /*encoder*/) {});
}

void PerfettoWriter::Slice(const Track& track, const Mark& slice) {
  // Timestamps are whole nanoseconds, which is coarser than a cycle.
  WriteMark(track, slice, event::kBegin, slice.end - slice.begin);
  PerfettoWriter::Close(track, slice.end);
}

void PerfettoWriter::Instant(const Track& track, const Mark& instant) {
  WriteMark(track, instant, event::kInstant, -1);
}

void PerfettoWriter::Sample(const Track& track, Cycles time, double value) {
  WriteEvent(track, time, event::kCounter, 0, [&](Encoder& encoder) {
    if (track.kind == TrackKind::kValue) {
      encoder.Fixed64(event::kDoubleCounterValue, std::bit_cast<uint64_t>(value));
    } else {
      encoder.Varint(event::kCounterValue, static_cast<int64_t>(value));
    }
  });
}

}  // namespace pallas_sim::traces
