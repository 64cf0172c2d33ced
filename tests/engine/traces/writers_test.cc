#include <gtest/gtest.h>

#include <fstream>
#include <iterator>
#include <random>
#include <string>
#include <vector>

#include "protozero/pbf_reader.hpp"
#include "traces/page/event_store.h"
#include "traces/path.h"
#include "traces/perfetto/encoder.h"
#include "traces/perfetto/spool.h"

namespace pallas_sim::traces {
namespace {

TEST(Spool, WritesStreamAfterStreamHoweverTheyCame) {
  const std::string path = testing::TempDir() + "spool_test";
  const auto file = OutputFile::Create(path);
  ASSERT_TRUE(file.ok());
  std::vector<std::string> streams(3);
  Spool spool(**file, path, static_cast<int>(streams.size()));
  std::mt19937 random(1);
  for (int i = 0; i < 2000; ++i) {
    const int stream = static_cast<int>(random() % streams.size());
    // A few are larger than a whole buffer.
    const std::string bytes(random() % (i % 100 == 0 ? 600'000 : 2000), static_cast<char>(i));
    streams[stream] += bytes;
    spool.Append(stream, bytes);
  }
  ASSERT_TRUE(spool.Finish().ok());
  std::ifstream written(path, std::ios::binary);
  EXPECT_TRUE(std::string(std::istreambuf_iterator<char>(written), {}) ==
              streams[0] + streams[1] + streams[2]);
  std::remove(path.c_str());
}

TEST(Encoder, NestedMessagesOfAnyLengthReadBack) {
  for (const size_t length : {0, 124, 125, 126, 127, 128, 16'383, 16'384}) {
    const std::string text(length, 'x');
    std::string bytes(length + 32, 0);
    perfetto::Encoder encoder(bytes.data());
    char* outer = encoder.Begin(1);
    char* inner = encoder.Begin(2);
    encoder.Raw(text);
    encoder.End(inner);
    encoder.End(outer);
    encoder.Varint(3, length);

    protozero::pbf_reader reader(bytes.data(), encoder.end() - bytes.data());
    ASSERT_TRUE(reader.next(1));
    protozero::pbf_reader message = reader.get_message();
    ASSERT_TRUE(message.next(2));
    EXPECT_EQ(message.get_string(), text);
    ASSERT_TRUE(reader.next(3));
    EXPECT_EQ(reader.get_uint64(), length);
    EXPECT_FALSE(reader.next());
  }
}

// Device d has a span around 100 slices, which begin at d, d + 10, d + 20 and so on.
Json StoreOfDevices(const std::vector<int>& order, int64_t most_events) {
  const Caption caption;
  const std::vector<Track> tracks = {{.device = 0, .stream = 0, .number = 0},
                                     {.device = 1, .stream = 1, .number = 0}};
  EventStore store(2, most_events);
  for (const int device : order) {
    store.Declare(tracks[device]);
    store.Open(tracks[device], {&caption, device});
    for (Cycles begin = device; begin < 1000; begin += 10) {
      const Figure bytes = {Figure::kBytes, begin};
      store.Slice(tracks[device], {&caption, begin, begin + 5, {&bytes, 1}});
    }
    store.Close(tracks[device], 1000);
  }
  return store.Finish();
}

TEST(EventStore, KeepsTheEarliestEventsWhicheverDeviceComesFirst) {
  const Json kept = StoreOfDevices({0, 1}, 42);
  EXPECT_EQ(Dump(kept["left_out"]), R"({"events":160,"from":200,"most":42})");
  EXPECT_EQ(kept["tracks"][1]["count"].get<int>(), 21);
  EXPECT_EQ(Dump(kept), Dump(StoreOfDevices({1, 0}, 42)));
  EXPECT_TRUE(StoreOfDevices({0, 1}, 202)["left_out"].is_null());
}

TEST(Path, CopiesThatShareTheirPastCountLikePlainLists) {
  constexpr size_t kSteps = 5;
  std::vector<Path> paths(3, Path(0));
  std::vector<std::vector<int64_t>> plain(3, std::vector<int64_t>(kSteps));
  std::mt19937 random(2);
  for (int i = 0; i < 3000; ++i) {
    const size_t which = random() % paths.size();
    if (i % 7 == 0) {
      const size_t other = random() % paths.size();
      paths[which] = paths[other];
      plain[which] = plain[other];
    }
    const auto step = static_cast<uint32_t>(random() % kSteps);
    paths[which].Append({{step, i}});
    plain[which][step] += i;
    std::vector<int64_t> counts = paths[which].Counts();
    counts.resize(kSteps);
    ASSERT_EQ(counts, plain[which]);
  }
}

}  // namespace
}  // namespace pallas_sim::traces
