#include "runtime/capture/writer.h"

#include <map>
#include <mutex>
#include <nlohmann/json.hpp>
#include <ranges>
#include <set>

#include "host/output_file.h"
#include "programs/ir/reader.h"
#include "programs/ops/table.h"
#include "runtime/capture/fields.h"
#include "runtime/capture/records.h"

namespace pallas_sim {
namespace {

using capture::Record;
using Json = nlohmann::json;

template <typename T>
Json ToJson(const T& value) {
  if constexpr (std::is_same_v<T, FindingKind> || std::is_same_v<T, ElementType>) {
    return NameOf(value);
  } else if constexpr (std::is_same_v<T, MatmulPrecision>) {
    return value == MatmulPrecision::kHost ? "host" : "device";
  } else if constexpr (std::is_same_v<T, Waypoint::Kind>) {
    return capture::kWaypointKinds.at(static_cast<size_t>(value));
  } else if constexpr (std::is_arithmetic_v<T> || std::is_same_v<T, std::string>) {
    // Infinity becomes null.
    return value;
  } else if constexpr (requires { value.has_value(); }) {
    return value.has_value() ? ToJson(*value) : Json();
  } else if constexpr (requires { value.second; }) {
    return Json::array({value.first, value.second});
  } else if constexpr (std::ranges::range<T>) {
    Json items = Json::array();
    for (const auto& item : value) items.push_back(ToJson(item));
    return items;
  } else {
    Json fields;
    capture::Fields(value, [&](const char* name, const auto& field,
                               bool /*may_be_missing*/ = false) { fields[name] = ToJson(field); });
    return fields;
  }
}

// The files that a finding or a timeline about this kernel may quote.
std::set<std::string> FilesOf(const KernelSpec& spec) {
  std::set<std::string> files;
  for (const Site& site : spec.call_stack) files.insert(site.file);
  SiteTable sites;
  try {
    const std::unique_ptr<ir::Module> module =
        ir::ReadModule(spec.ir, kMosaic, sites, sites.Intern({}));
    for (const ir::Op& op : module->ops) {
      for (const Site* site = op.site; site != nullptr; site = site->caller)
        files.insert(site->file);
    }
  } catch (const Fault&) {  // NOLINT(bugprone-empty-catch)
    // The finding about it will name only the launch.
  }
  return files;
}

}  // namespace

struct CaptureWriter::State {
  explicit State(std::unique_ptr<OutputFile> the_file)
      : file(std::move(the_file)), records([this](std::string_view bytes) {
          if (file != nullptr) file->Write(bytes);
        }) {}

  void Write(const char* event, Json fields) {
    fields["event"] = event;
    records.Write(
        {Record::Kind::kEvent, fields.dump(-1, ' ', false, Json::error_handler_t::replace)});
  }

  // Weights that a thousand launches read are stored once.
  size_t Blob(std::string_view bytes) {
    const auto [entry, is_new] =
        blobs.try_emplace({bytes.size(), std::hash<std::string_view>()(bytes)}, blobs.size());
    if (is_new) records.Write({Record::Kind::kBlob, bytes});
    return entry->second;
  }

  void Source(const std::string& name) {
    if (!sources_written.insert(name).second) return;
    if (const std::optional<std::string> text = sources.Text(name)) {
      const size_t blob = Blob(*text);
      Write("source", {{"file", name}, {"blob", blob}});
    }
  }

  void Sources(const Provenance::Line& line) {
    for (const Site& site : line.call_stack) Source(site.file);
  }

  Json Undefined(const UndefinedElements& undefined) {
    if (undefined.untouched == nullptr) return Json::object();
    for (const Provenance::Line& line : undefined.untouched->lines) Sources(line);
    const size_t marks =
        Blob({reinterpret_cast<const char*>(undefined.marks.data()), undefined.marks.size()});
    return {{"marks", marks}, {"provenance", ToJson(*undefined.untouched)}};
  }

  // The engine knows an array again by its address, so a replay needs to know which were the same.
  Json Arrays(std::span<const HostArray> arrays, bool with_values) {
    Json list = Json::array();
    for (const HostArray& array : arrays) {
      Json fields = {{"type", ToJson(array.type)}, {"shape", ToJson(array.shape)}};
      if (array.data != nullptr) {
        fields["buffer"] = buffers.try_emplace(array.data, buffers.size()).first->second;
        if (with_values)
          fields["blob"] = Blob({static_cast<const char*>(array.data), array.bytes()});
      }
      if (array.undefined != nullptr) fields["undefined"] = Undefined(*array.undefined);
      list.push_back(std::move(fields));
    }
    return list;
  }

  std::mutex mutex;
  // Null once it is finished.
  std::unique_ptr<OutputFile> file;
  capture::RecordWriter records;
  // By size and hash.
  std::map<std::pair<size_t, size_t>, size_t> blobs;
  std::map<const void*, size_t> buffers;
  SourceFiles sources;
  std::set<std::string> sources_written;
  Json policy;
  int64_t launches = 0;
};

absl::StatusOr<std::unique_ptr<CaptureWriter>> CaptureWriter::Create(
    const SessionOptions& options) {
  absl::StatusOr<std::unique_ptr<OutputFile>> file = OutputFile::Create(options.capture_path);
  if (!file.ok()) return file.status();
  auto state = std::make_unique<State>(*std::move(file));
  state->Write("options", ToJson(options));
  state->sources = options.sources;
  state->policy = ToJson(options.policy);
  return std::unique_ptr<CaptureWriter>(new CaptureWriter(std::move(state)));
}

CaptureWriter::CaptureWriter(std::unique_ptr<State> state) : state_(std::move(state)) {}
CaptureWriter::~CaptureWriter() = default;

int64_t CaptureWriter::Register(const KernelSpec& spec, absl::FunctionRef<int64_t()> compile) {
  State& state = *state_;
  const std::lock_guard lock(state.mutex);
  const size_t ir = state.Blob(spec.ir);
  state.Write("kernel", {{"ir", ir}, {"spec", ToJson(spec)}});
  for (const std::string& file : FilesOf(spec)) state.Source(file);
  // Last, so that a kernel which crashes the compiler is in the file. Under the lock, so that the
  // kernels are there in the order of their numbers.
  return compile();
}

void CaptureWriter::ReportRefusal(int64_t call) {
  const std::lock_guard lock(state_->mutex);
  state_->Write("refusal", {{"call", call}});
}

void CaptureWriter::ReportUndefined(const UndefinedOutcome& outcome) {
  const std::lock_guard lock(state_->mutex);
  state_->Write("undefined", ToJson(outcome));
  state_->Sources(outcome.place);
  for (const Provenance::Line& line : outcome.provenance.lines) state_->Sources(line);
}

void CaptureWriter::TakeNewErrors() {
  const std::lock_guard lock(state_->mutex);
  state_->Write("errors_taken", {});
}

void CaptureWriter::NoteMeeting() {
  const std::lock_guard lock(state_->mutex);
  state_->Write("meeting", {});
}

void CaptureWriter::BeginProgram(const std::vector<int>& devices) {
  const std::lock_guard lock(state_->mutex);
  state_->Write("program_begin", {{"devices", devices}});
}

void CaptureWriter::AddPlan(std::string_view json, const std::set<std::string>& files) {
  const std::lock_guard lock(state_->mutex);
  const size_t blob = state_->Blob(json);
  state_->Write("plan", {{"blob", blob}});
  for (const std::string& file : files) state_->Source(file);
}

void CaptureWriter::BeginPlan(int64_t plan) {
  const std::lock_guard lock(state_->mutex);
  state_->Write("plan_begin", {{"plan", plan}});
}

void CaptureWriter::EndPlan(int64_t run, bool failed) {
  const std::lock_guard lock(state_->mutex);
  state_->Write("plan_end", {{"run", run}, {"failed", failed}});
}

void CaptureWriter::AddWaypoint(const Waypoint& waypoint) {
  const std::lock_guard lock(state_->mutex);
  state_->Write("waypoint", ToJson(waypoint));
  state_->Source(waypoint.site.file);
}

void CaptureWriter::Reach(int64_t waypoint, int device) {
  const std::lock_guard lock(state_->mutex);
  state_->Write("reached", {{"waypoint", waypoint}, {"device", device}});
}

void CaptureWriter::StopProgram() {
  const std::lock_guard lock(state_->mutex);
  state_->Write("program_stop", {});
}

void CaptureWriter::EndProgram(bool failed) {
  const std::lock_guard lock(state_->mutex);
  state_->Write("program_end", {{"failed", failed}});
}

void CaptureWriter::SetPolicy(const FindingPolicy& policy) {
  const std::lock_guard lock(state_->mutex);
  const Json fields = ToJson(policy);
  if (std::exchange(state_->policy, fields) != fields) state_->Write("policy", fields);
}

Session::Done CaptureWriter::Launch(int64_t call, int device, std::span<const HostArray> operands,
                                    std::span<const HostArray> results, Session::Done done) {
  State& state = *state_;
  const std::lock_guard lock(state.mutex);
  Json fields = {{"call", call}, {"device", device}};
  fields["operands"] = state.Arrays(operands, true);
  fields["results"] = state.Arrays(results, false);
  state.Write("launch", std::move(fields));
  return [&state, launch = state.launches++, done = std::move(done)](absl::Status status) {
    {
      const std::lock_guard ending(state.mutex);
      state.Write("ended", {{"launch", launch}});
    }
    done(std::move(status));
  };
}

absl::Status CaptureWriter::Finish() {
  const std::lock_guard lock(state_->mutex);
  state_->records.Write({Record::Kind::kEnd});
  return std::exchange(state_->file, nullptr)->Commit();
}

}  // namespace pallas_sim
