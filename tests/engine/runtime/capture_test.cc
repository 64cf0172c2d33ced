#include "runtime/capture/capture.h"

#include <gmock/gmock.h>

#include <cstdlib>
#include <filesystem>

#include "absl/strings/str_replace.h"
#include "runtime/capture/fields.h"
#include "runtime/kernel_text.h"

namespace pallas_sim {
namespace {

using capture::Ending;
using capture::Record;
using testing::HasSubstr;

// The file of a launch on two devices.
std::string SampleFile() {
  Capture launch = LaunchOf(SampleKernels().at("remote_copy")).value();
  launch.options.capture_path = testing::TempDir() + std::to_string(getpid()) + ".capture";
  EXPECT_EQ(launch.Replay(*Session::Create(launch.options).value()), absl::OkStatus());
  std::string file = SourceFiles().Text(launch.options.capture_path).value();
  std::filesystem::remove(launch.options.capture_path);
  return file;
}

// With checksums that are right.
std::string Edited(const std::string& file, const char* old, const char* replacement) {
  std::string edited;
  capture::RecordWriter writer([&](std::string_view bytes) { edited += bytes; });
  const std::vector<Record> records = capture::ReadRecords(file, Ending::kRequired).value();
  for (const Record& record : records) {
    writer.Write(
        {record.kind, absl::StrReplaceAll(std::string(record.payload), {{old, replacement}})});
  }
  writer.Write({Record::Kind::kEnd});
  return edited;
}

std::string ComplaintAbout(std::string file) {
  return std::string(Capture::Parse(std::move(file)).status().message());
}

TEST(CaptureFile, NoCutAndNoFlippedBitGoesUnnoticed) {
  std::string file;
  capture::RecordWriter writer([&](std::string_view bytes) { file += bytes; });
  writer.Write({Record::Kind::kEvent, "{}"});
  writer.Write({Record::Kind::kBlob, ""});
  writer.Write({Record::Kind::kEnd});
  ASSERT_EQ(capture::ReadRecords(file, Ending::kRequired).value().size(), 2);
  for (size_t at = 0; at < file.size(); ++at) {
    EXPECT_FALSE(capture::ReadRecords(file.substr(0, at), Ending::kRequired).ok()) << at;
    for (int bit = 0; bit < 8; ++bit) {
      std::string flipped = file;
      flipped[at] = static_cast<char>(flipped[at] ^ (1 << bit));
      EXPECT_FALSE(capture::ReadRecords(flipped, Ending::kRequired).ok()) << at;
    }
  }
}

TEST(CaptureFile, AFieldThatIsWrongIsNamed) {
  const std::string file = SampleFile();
  EXPECT_EQ(ComplaintAbout(file), "");
  EXPECT_THAT(ComplaintAbout(Edited(file, "[8,128]", "[8,129]")),
              HasSubstr("`blob` has not the size"));
  EXPECT_THAT(ComplaintAbout(Edited(file, "[8,128]", "[-8,-128]")),
              HasSubstr("`shape` is out of range"));
  EXPECT_THAT(ComplaintAbout(Edited(file, "[8,128]", "[4294967296,4294967296]")),
              HasSubstr("`shape` is too large"));
  EXPECT_THAT(ComplaintAbout(Edited(file, "\"f32\"", "\"f33\"")), HasSubstr("`type` is not known"));
  EXPECT_THAT(ComplaintAbout(Edited(file, "\"call\":0", "\"call\":1")),
              HasSubstr("`call` names no kernel"));
  EXPECT_THAT(ComplaintAbout(Edited(file, "\"launch\":1", "\"launch\":2")),
              HasSubstr("`launch` has not begun"));
  EXPECT_THAT(ComplaintAbout(Edited(file, "\"seed\"", "\"sead\"")), HasSubstr("`seed` is missing"));
}

struct AnyValue {
  template <typename T>
  operator T() const {  // NOLINT(*-explicit-*)
    std::abort();
  }
};

template <typename Struct, typename... Values>
constexpr int MemberCount() {
  if constexpr (requires { Struct{Values()..., AnyValue()}; }) {
    return MemberCount<Struct, Values..., AnyValue>();
  } else {
    return sizeof...(Values);
  }
}

template <typename Struct>
int StoredFieldCount() {
  int count = 0;
  const Struct value{};
  capture::Fields(value, [&](const char* /*name*/, const auto& /*field*/,
                             bool /*may_be_missing*/ = false) { ++count; });
  return count;
}

// A new member belongs in runtime/capture/fields.h, or else among those that are left out here.
TEST(CaptureFile, StoresEveryMemberThatCanChangeARun) {
  // But for the IR.
  EXPECT_EQ(StoredFieldCount<KernelSpec>(), MemberCount<KernelSpec>() - 1);
  EXPECT_EQ(StoredFieldCount<AllowRule>(), MemberCount<AllowRule>());
  EXPECT_EQ(StoredFieldCount<FindingPolicy>(), MemberCount<FindingPolicy>());
  // But for the threads, the share of the orders, and what the debugger and `compare` watch.
  EXPECT_EQ(StoredFieldCount<EngineOptions>(), MemberCount<EngineOptions>() - 5);
  // But for two paths, the sources, and the process's name and number.
  EXPECT_EQ(StoredFieldCount<RecorderOptions>(), MemberCount<RecorderOptions>() - 5);
  EXPECT_EQ(StoredFieldCount<Waypoint>(), MemberCount<Waypoint>());
}

}  // namespace
}  // namespace pallas_sim
