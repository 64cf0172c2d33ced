// Reads and replays a capture.

#include <random>

#include "harness.h"
#include "text_mutator.h"

using namespace pallas_sim;
using capture::Record;

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  try {
    const absl::StatusOr<Capture> capture =
        Capture::Parse(std::string(fuzz::TextOf(data, size)), capture::Ending::kMayBeMissing);
    if (capture.ok()) fuzz::Run(*capture);
  } catch (const std::bad_alloc&) {  // NOLINT(bugprone-empty-catch)
    // The ways in all turn this into a message.
  }
  return 0;
}

// Mostly changes one record and writes the checksums anew, or nothing would get past them.
extern "C" size_t LLVMFuzzerCustomMutator(uint8_t* data, size_t size, size_t capacity,
                                          unsigned seed) {
  std::mt19937 random(seed);
  std::string file(fuzz::TextOf(data, size));
  auto records = capture::ReadRecords(file, capture::Ending::kMayBeMissing);
  if (!records.ok() || records->empty() || random() % 16 == 0) {
    fuzz::MutateBytes(file, 16);
    return fuzz::Deliver(file, data, size, capacity);
  }
  const auto anywhere = [&] { return records->begin() + random() % records->size(); };
  const auto chosen = anywhere();
  std::string payload(chosen->payload);
  if (const unsigned how = random() % 16; how == 0) {
    records->erase(chosen);
  } else if (how == 1) {
    records->insert(anywhere(), Record(*chosen));
  } else if (how == 2) {
    std::iter_swap(chosen, anywhere());
  } else if (chosen->kind == Record::Kind::kEvent || payload.find("module") != payload.npos) {
    fuzz::MutateText(payload, random());
    chosen->payload = payload;
  } else {
    fuzz::MutateBytes(payload, 0);
    payload.resize(chosen->payload.size());
    chosen->payload = payload;
  }
  std::string mutant;
  capture::RecordWriter writer([&](std::string_view bytes) { mutant += bytes; });
  for (const Record& record : *records) writer.Write(record);
  writer.Write({Record::Kind::kEnd});
  return fuzz::Deliver(mutant, data, size, capacity);
}
