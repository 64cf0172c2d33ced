#include "traces/program_time.h"

#include <algorithm>
#include <array>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "sim/site.h"
#include "traces/json.h"
#include "traces/words.h"

namespace pallas_sim {
namespace {

using traces::Json;
using Time = ProgramTime::Time;

constexpr size_t kOpsInWords = 5;
constexpr double kWorthTelling = 0.01;
constexpr auto kKindNames = std::to_array<std::string_view>({"kernel", "xla", "wait"});
constexpr auto kLaneNames =
    std::to_array<std::string_view>({"tensor_core", "sparse_core", "links"});

template <typename Enum>
Enum Named(const auto& names, const Json& name) {
  return static_cast<Enum>(std::ranges::find(names, name.get<std::string>()) - names.begin());
}

Json SiteJson(const std::string& file, int line) { return {{"file", file}, {"line", line}}; }

void PutTime(Json& json, const std::string& prefix, const Time& time) {
  json[prefix + "cycles"] = time.cycles;
  json[prefix + "seconds"] = time.seconds;
}

Time TimeAt(const Json& json, const std::string& prefix) {
  return {json.at(prefix + "cycles"), json.at(prefix + "seconds")};
}

auto MostTimeFirst(const ProgramTime& program) {
  std::vector<std::pair<ProgramTime::OpKey, ProgramTime::OpTotal>> ops(program.ops.begin(),
                                                                       program.ops.end());
  std::ranges::stable_sort(ops, std::greater(),
                           [](const auto& op) { return op.second.time.seconds; });
  return ops;
}

Json JsonOf(const std::vector<ProgramEvent>& events) {
  Json all = Json::array();
  for (const ProgramEvent& event : events) {
    all.push_back({{"kind", kKindNames.at(static_cast<size_t>(event.kind))},
                   {"name", event.op.name},
                   {"site", SiteJson(event.op.file, event.op.line)},
                   {"device", event.device},
                   {"lane", kLaneNames.at(static_cast<size_t>(event.lane))},
                   {"begin", event.begin},
                   {"cycles", event.op.cycles}});
  }
  return all;
}

}  // namespace

std::string EventsJson(const std::vector<ProgramEvent>& events) {
  return traces::Dump(JsonOf(events));
}

void ProgramTime::Merge(const ProgramTime& other) {
  runs += other.runs;
  total.Add(other.total);
  kernels.Add(other.kernels);
  xla.Add(other.xla);
  peak_hbm_bytes = std::max(peak_hbm_bytes, other.peak_hbm_bytes);
  for (const auto& [key, added] : other.ops) {
    OpTotal& op = ops[key];
    op.count += added.count;
    op.time.Add(added.time);
    op.flops += added.flops;
    op.hbm_bytes += added.hbm_bytes;
  }
  const auto room = static_cast<ptrdiff_t>(kMostEvents) - std::ssize(events);
  const ptrdiff_t taken = std::min(room, std::ssize(other.events));
  events.insert(events.end(), other.events.begin(), other.events.begin() + taken);
  events_left_out += other.events_left_out + std::ssize(other.events) - taken;
  notes.insert(other.notes.begin(), other.notes.end());
}

std::string ProgramTime::ToJson() const {
  Json json = {{"runs", runs}};
  PutTime(json, "", total);
  PutTime(json, "kernel_", kernels);
  PutTime(json, "xla_", xla);
  json["peak_hbm_bytes"] = peak_hbm_bytes;
  json["notes"] = notes;
  json["text"] = Describe();
  Json& list = json["ops"] = Json::array();
  for (const auto& [key, op] : MostTimeFirst(*this)) {
    const auto& [file, line, name, bound] = key;
    list.push_back({{"name", name},
                    {"site", SiteJson(file, line)},
                    {"bound", bound},
                    {"count", op.count},
                    {"flops", op.flops},
                    {"hbm_bytes", op.hbm_bytes}});
    PutTime(list.back(), "", op.time);
  }
  json["timeline"] = JsonOf(events);
  json["timeline_left_out"] = events_left_out;
  return traces::Dump(json);
}

ProgramTime ProgramTime::FromJson(std::string_view text) {
  const Json json = Json::parse(text);
  ProgramTime program{.runs = json.at("runs"),
                      .total = TimeAt(json, ""),
                      .kernels = TimeAt(json, "kernel_"),
                      .xla = TimeAt(json, "xla_"),
                      .peak_hbm_bytes = json.at("peak_hbm_bytes"),
                      .events_left_out = json.at("timeline_left_out")};
  json.at("notes").get_to(program.notes);
  for (const Json& op : json.at("ops")) {
    const Json& site = op.at("site");
    program.ops[OpKey(site.at("file").get<std::string>(), site.at("line").get<int>(),
                      op.at("name").get<std::string>(), op.at("bound").get<std::string>())] = {
        op.at("count"), TimeAt(op, ""), op.at("flops"), op.at("hbm_bytes")};
  }
  for (const Json& event : json.at("timeline")) {
    program.events.push_back({.kind = Named<ProgramEvent::Kind>(kKindNames, event.at("kind")),
                              .device = event.at("device"),
                              .lane = Named<Lane>(kLaneNames, event.at("lane")),
                              .begin = event.at("begin"),
                              .op = {.name = event.at("name"),
                                     .file = event.at("site").at("file"),
                                     .line = event.at("site").at("line"),
                                     .cycles = event.at("cycles")}});
  }
  return program;
}

std::string ProgramTime::Describe() const {
  if (runs == 0) return "";
  std::string text = absl::StrCat(
      runs == 1 ? "the whole program" : WithCommas(runs) + " runs of programs with kernels", ": ",
      Duration(total.seconds), "\n  kernels take ", Duration(kernels.seconds),
      ", and XLA's own ops about ", Duration(xla.seconds), " (a rougher estimate)");
  const double saved = kernels.seconds + xla.seconds - total.seconds;
  if (saved > total.seconds * kWorthTelling) {
    absl::StrAppend(&text, "\n  running side by side saves ", Duration(saved));
  }
  size_t shown = 0;
  for (const auto& [key, op] : MostTimeFirst(*this)) {
    if (shown++ == kOpsInWords || op.time.seconds <= total.seconds * kWorthTelling) break;
    const auto& [file, line, name, bound] = key;
    absl::StrAppendFormat(&text, "\n  %10s  %s%s%s, bound by %s", Duration(op.time.seconds),
                          op.count > 1 ? WithCommas(op.count) + " x " : "", Printable(name),
                          file.empty() ? "" : " at " + Printable(ToString(Site{file, line})),
                          Printable(bound));
  }
  for (const std::string& note : notes) absl::StrAppend(&text, "\n  note: ", Printable(note));
  return text;
}

}  // namespace pallas_sim
