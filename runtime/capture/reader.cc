#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <filesystem>
#include <limits>
#include <nlohmann/json.hpp>
#include <ranges>
#include <set>
#include <stdexcept>
#include <utility>

#include "absl/strings/str_cat.h"
#include "host/printable.h"
#include "programs/limits.h"
#include "runtime/capture/capture.h"
#include "runtime/capture/fields.h"

namespace pallas_sim {
namespace {

using capture::Record;
using enum Capture::Meeting::Call;
using Json = nlohmann::json;

void Require(bool condition, const char* name, const char* complaint) {
  if (!condition) throw std::invalid_argument(absl::StrCat("`", name, "` ", complaint));
}

const Json& Member(const Json& object, const char* name) {
  Require(object.contains(name), name, "is missing");
  return object[name];
}

template <typename T>
void FromJson(const Json& json, const char* name, T& value);

template <typename T>
T Get(const Json& json, const char* name) {
  T value{};
  FromJson(json, name, value);
  return value;
}

template <typename T>
T Field(const Json& object, const char* name) {
  return Get<T>(Member(object, name), name);
}

template <typename T>
T Known(std::optional<T> value, const char* name) {
  Require(value.has_value(), name, "is not known to this release");
  return *value;
}

template <typename T>
void FromJson(const Json& json, const char* name, T& value) {
  if constexpr (std::is_same_v<T, FindingKind>) {
    value = Known(FindingKindNamed(Get<std::string>(json, name)), name);
  } else if constexpr (std::is_same_v<T, ElementType>) {
    value = Known(ElementTypeNamed(Get<std::string>(json, name)), name);
  } else if constexpr (std::is_same_v<T, MatmulPrecision>) {
    const auto word = Get<std::string>(json, name);
    Require(word == "host" || word == "device", name, "is neither host nor device");
    value = word == "host" ? MatmulPrecision::kHost : MatmulPrecision::kDevice;
  } else if constexpr (std::is_same_v<T, Waypoint::Kind>) {
    const auto* found = std::ranges::find(capture::kWaypointKinds, Get<std::string>(json, name));
    Require(found != capture::kWaypointKinds.end(), name, "is not known to this release");
    value = static_cast<Waypoint::Kind>(found - capture::kWaypointKinds.begin());
  } else if constexpr (std::is_same_v<T, bool>) {
    Require(json.is_boolean(), name, "is neither true nor false");
    value = json.get<bool>();
  } else if constexpr (std::is_integral_v<T>) {
    // Nothing that is stored is negative, but a `collective_id` may be.
    const bool fits = json.is_number_unsigned() && std::in_range<T>(json.get<uint64_t>());
    const bool is_id = std::string_view(name) == "collective_id" && json.is_number_integer();
    Require(fits || is_id, name, "is out of range");
    value = json.get<T>();
  } else if constexpr (std::is_same_v<T, double>) {
    Require(json.is_null() || (json.is_number() && json.get<double>() >= 0), name, "is no time");
    value = json.is_null() ? std::numeric_limits<double>::infinity() : json.get<double>();
  } else if constexpr (std::is_same_v<T, std::string>) {
    Require(json.is_string(), name, "is no text");
    value = json.get<std::string>();
  } else if constexpr (requires { value.has_value(); }) {
    if (!json.is_null()) FromJson(json, name, value.emplace());
  } else if constexpr (requires { value.second; }) {
    Require(json.is_array() && json.size() == 2, name, "is no pair");
    value = {Get<typename T::first_type>(json[0], name), Get<int>(json[1], name)};
  } else if constexpr (std::ranges::range<T>) {
    Require(json.is_array(), name, "is no list");
    value.clear();
    for (const Json& item : json) FromJson(item, name, value.emplace_back());
  } else {
    capture::Fields(value, [&](const char* key, auto& field, bool may_be_missing = false) {
      if (!may_be_missing || json.contains(key)) FromJson(Member(json, key), key, field);
    });
  }
}

class Reader {
 public:
  explicit Reader(Capture& capture) : capture_(capture) {}

  void Read(const Record& record) {
    if (record.kind == Record::Kind::kBlob) return blobs_.push_back(record.payload);
    const Json json = Json::parse(record.payload, nullptr, /*allow_exceptions=*/false);
    Require(record.kind == Record::Kind::kEvent && json.is_object(), "event", "is no JSON object");
    const auto event = Field<std::string>(json, "event");
    Require((event == "options") != has_options_, "options", "must come first, and once");
    if (event == "options") {
      FromJson(json, "options", capture_.options);
      Require(!capture_.options.chip_text.empty(), "chip_text", "is empty");
      capture_.options.chip = "the capture's chip";
      capture_.options.sources = SourceFiles(sources_);
      has_options_ = true;
    } else if (event == "source") {
      (*sources_)[Field<std::string>(json, "file")] = Blob(json, "blob");
    } else if (event == "policy") {
      capture_.steps.emplace_back(Get<FindingPolicy>(json, "policy"));
    } else if (event == "meeting") {
      capture_.steps.emplace_back(Capture::Meeting{});
    } else if (event == "program_begin") {
      capture_.steps.emplace_back(
          Capture::Meeting{kBeginProgram, Field<std::vector<int>>(json, "devices")});
    } else if (event == "waypoint") {
      capture_.waypoints.push_back(Get<Waypoint>(json, "waypoint"));
    } else if (event == "reached") {
      const auto waypoint = Field<int64_t>(json, "waypoint");
      Require(waypoint < std::ssize(capture_.waypoints), "waypoint", "names no waypoint");
      capture_.steps.emplace_back(Capture::Meeting{kReach, {Field<int>(json, "device")}, waypoint});
    } else if (event == "program_stop") {
      capture_.steps.emplace_back(Capture::Meeting{kStopProgram});
    } else if (event == "program_end") {
      capture_.steps.emplace_back(Capture::ProgramEnd{Field<bool>(json, "failed")});
    } else if (event == "plan") {
      capture_.steps.emplace_back(
          Capture::Meeting{.call = kAddPlan, .plan_json = Blob(json, "blob")});
    } else if (event == "plan_begin") {
      capture_.steps.emplace_back(
          Capture::Meeting{.call = kBeginPlan, .plan_or_run = Field<int64_t>(json, "plan")});
    } else if (event == "plan_end") {
      capture_.steps.emplace_back(Capture::Meeting{.call = kEndPlan,
                                                   .plan_or_run = Field<int64_t>(json, "run"),
                                                   .failed = Field<bool>(json, "failed")});
    } else if (event == "undefined") {
      capture_.steps.emplace_back(Get<UndefinedOutcome>(json, "undefined"));
    } else if (event == "errors_taken") {
      capture_.steps.emplace_back(Capture::ErrorsTaken{});
    } else if (event == "refusal") {
      capture_.steps.emplace_back(Capture::Refusal{Call(json)});
    } else if (event == "kernel") {
      ReadKernel(json);
    } else if (event == "launch") {
      ReadLaunch(json);
    } else {
      Require(event == "ended", "event", "is not known to this release");
      const auto launch = Field<int64_t>(json, "launch");
      Require(launch < launches_, "launch", "has not begun");
      capture_.steps.emplace_back(Capture::Ended{launch});
    }
  }

  bool has_options() const { return has_options_; }

 private:
  std::string_view Blob(const Json& object, const char* name) const {
    const auto number = Field<size_t>(object, name);
    Require(number < blobs_.size(), name, "names no blob");
    return blobs_[number];
  }

  void ReadKernel(const Json& json) {
    auto spec = Field<KernelSpec>(json, "spec");
    spec.ir = Blob(json, "ir");
    const std::set<int> devices(spec.devices.begin(), spec.devices.end());
    Require(devices.size() == spec.devices.size(), "devices", "has one twice");
    capture_.steps.emplace_back(std::move(spec));
    ++calls_;
  }

  int64_t Call(const Json& json) const {
    const auto call = Field<int64_t>(json, "call");
    Require(call < calls_, "call", "names no kernel");
    return call;
  }

  void ReadLaunch(const Json& json) {
    Capture::Launch launch{Call(json), Field<int>(json, "device")};
    launch.operands = Arrays(json, "operands", true);
    launch.results = Arrays(json, "results", false);
    capture_.steps.emplace_back(std::move(launch));
    ++launches_;
  }

  std::vector<Capture::Array> Arrays(const Json& launch, const char* name, bool with_values) const {
    const Json& list = Member(launch, name);
    Require(list.is_array(), name, "is no list");
    std::vector<Capture::Array> arrays;
    for (const Json& json : list) {
      Capture::Array& array = arrays.emplace_back(
          Capture::Array{Field<ElementType>(json, "type"), Field<Shape>(json, "shape")});
      Require(IsWithinLimits(array.shape), "shape", "is too large");
      if (json.contains("undefined")) ReadUndefined(json["undefined"], array);
      if (!json.contains("buffer")) continue;
      array.buffer = Field<int64_t>(json, "buffer");
      if (!with_values) continue;
      array.values = Blob(json, "blob");
      Require(array.values.size() == HostArray{nullptr, array.type, array.shape}.bytes(), "blob",
              "has not the size of its array");
    }
    return arrays;
  }

  void ReadUndefined(const Json& json, Capture::Array& array) const {
    array.is_followed = true;
    if (!json.contains("marks")) return;
    array.marks = Blob(json, "marks");
    Require(std::ssize(array.marks) == ElementCount(array.shape), "marks",
            "has not the size of its array");
    array.provenance = std::make_shared<const Provenance>(Field<Provenance>(json, "provenance"));
  }

  static bool IsWithinLimits(const Shape& shape) {
    int64_t elements = 1;
    for (const int64_t size : shape) {
      if (size > limits::kArrayElements / elements) return false;
      elements *= std::max<int64_t>(size, 1);
    }
    return true;
  }

  Capture& capture_;
  std::shared_ptr<SourceFiles::Texts> sources_ = std::make_shared<SourceFiles::Texts>();
  std::vector<std::string_view> blobs_;
  int64_t calls_ = 0;
  int64_t launches_ = 0;
  bool has_options_ = false;
};

absl::StatusOr<std::string> ReadFile(const std::string& path) {
  const auto close = [](FILE* file) { std::fclose(file); };
  const std::unique_ptr<FILE, decltype(close)> file(std::fopen(path.c_str(), "rbe"));
  const auto failure = [] {
    return absl::UnavailableError("cannot read it: " + std::generic_category().message(errno));
  };
  if (file == nullptr) return failure();
  std::string bytes;
  std::string piece(1 << 16, '\0');
  while (const size_t count = std::fread(piece.data(), 1, piece.size(), file.get())) {
    const bool is_first = bytes.empty();
    bytes.append(piece, 0, count);
    if (!is_first) continue;
    // What is no capture may well have no end.
    if (!capture::ReadRecords(bytes, capture::Ending::kMayBeMissing).ok()) return bytes;
    std::error_code error;
    if (const auto size = std::filesystem::file_size(path, error); !error) bytes.reserve(size);
  }
  if (std::ferror(file.get()) != 0) return failure();
  return bytes;
}

}  // namespace

absl::StatusOr<Capture> Capture::Parse(std::string bytes, capture::Ending ending) {
  Capture capture{.file = std::make_shared<const std::string>(std::move(bytes))};
  const absl::StatusOr<std::vector<Record>> records = capture::ReadRecords(*capture.file, ending);
  if (!records.ok()) return records.status();
  Reader reader(capture);
  for (size_t index = 0; index < records->size(); ++index) {
    try {
      reader.Read((*records)[index]);
    } catch (const std::invalid_argument& error) {
      return absl::InvalidArgumentError(
          absl::StrCat("record ", index, " of the capture is wrong: ", error.what()));
    }
  }
  if (!reader.has_options()) return absl::InvalidArgumentError("the capture is empty");
  return capture;
}

absl::StatusOr<Capture> Capture::Read(const std::string& path, capture::Ending ending) {
  absl::Status status;
  try {
    absl::StatusOr<std::string> bytes = ReadFile(path);
    absl::StatusOr<Capture> capture =
        bytes.ok() ? Parse(*std::move(bytes), ending) : bytes.status();
    if (capture.ok()) return capture;
    status = capture.status();
  } catch (const std::bad_alloc&) {
    status = absl::ResourceExhaustedError("the host has too little memory to read it");
  }
  return absl::Status(status.code(), absl::StrCat(Printable(path), ": ", status.message()));
}

}  // namespace pallas_sim
