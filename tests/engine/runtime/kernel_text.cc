#include "runtime/kernel_text.h"

#include <algorithm>
#include <array>
#include <filesystem>
#include <nlohmann/json.hpp>
#include <numeric>

#include "programs/compile/program.h"

namespace pallas_sim {
namespace {

using Json = nlohmann::json;

constexpr int kMostDevices = 8;
constexpr double kMostElements = 1 << 22;

// The operands and then the results; none for a kernel that is refused.
std::vector<Capture::Array> ArraysOf(const KernelSpec& spec, const Chip& chip,
                                     const EngineOptions& options, const Json& head) {
  SiteTable sites;
  std::unique_ptr<const Program> program;
  try {
    program = CompileKernel(spec, sites.Intern({}), chip, options, sites);
  } catch (const Fault&) {
    return {};
  }
  const auto shapes = head.value("shapes", std::vector<std::vector<uint32_t>>());
  std::vector<Capture::Array> arrays(program->operand_count + program->result_count);
  for (const AllocationSpec& allocation : program->allocations) {
    const int result = allocation.result < 0 ? -1 : program->operand_count + allocation.result;
    for (const int index : {allocation.operand, result}) {
      if (index < 0) continue;
      Capture::Array& array = arrays.at(index);
      array.type = allocation.is_semaphore() ? ElementType::kI32 : allocation.type;
      array.shape = allocation.shape;
      if (allocation.shape_from_launch && index < std::ssize(shapes)) {
        array.shape.assign(shapes[index].begin(), shapes[index].end());
      }
    }
  }
  return arrays;
}

bool IsSmall(const Capture::Array& array) {
  double elements = 1;
  for (const int64_t size : array.shape) elements *= std::max<int64_t>(size, 1);
  return elements <= kMostElements;
}

size_t BytesOf(const Capture::Array& array) {
  return HostArray{nullptr, array.type, array.shape}.bytes();
}

std::shared_ptr<const std::string> Values(size_t bytes, uint32_t fill) {
  const std::array<uint32_t, 4> words = {fill, fill + 1, fill + 2, fill + 3};
  std::string values(reinterpret_cast<const char*>(words.data()), sizeof(words));
  while (values.size() < bytes) values += values;
  return std::make_shared<const std::string>(std::move(values));
}

std::optional<Capture> LaunchWithHead(std::string_view text, const Json& head) {
  Capture capture;
  SessionOptions& options = capture.options;
  options.chip = head.value("chip", "v6e");
  options.devices = head.value("devices", 1);
  options.engine.seed = head.value("seed", 0U);
  options.engine.timing_only = head.value("timing_only", false);
  options.sources = SourceFiles(std::make_shared<const SourceFiles::Texts>());
  if (std::ranges::count(BuiltInChipNames(), options.chip) == 0) return std::nullopt;
  if (options.devices < 1 || options.devices > kMostDevices) return std::nullopt;

  KernelSpec spec{.name = "kernel", .ir = std::string(text)};
  spec.devices.resize(options.devices);
  std::iota(spec.devices.begin(), spec.devices.end(), 0);
  spec.result_count = head.value("results", 1);
  spec.aliases = head.value("aliases", spec.aliases);
  spec.has_communication = head.value("communicates", false);
  spec.tensor_core_tiling = head.value("tc_tiling", true);
  if (head.contains("collective_id")) spec.collective_id = head["collective_id"].get<int>();

  const std::vector<Capture::Array> arrays =
      ArraysOf(spec, *LoadChip(options.chip), options.engine, head);
  if (!std::ranges::all_of(arrays, IsSmall)) return std::nullopt;
  size_t most_bytes = 0;
  for (const Capture::Array& array : arrays) most_bytes = std::max(most_bytes, BytesOf(array));
  capture.file = Values(most_bytes, head.value("fill", 0U));

  capture.steps.emplace_back(spec);
  int64_t buffers = 0;
  for (const int device : spec.devices) {
    Capture::Launch launch{.device = device};
    for (Capture::Array array : arrays) {
      const bool is_operand = std::ssize(launch.operands) + spec.result_count < std::ssize(arrays);
      array.buffer = buffers++;
      if (is_operand) array.values = std::string_view(*capture.file).substr(0, BytesOf(array));
      (is_operand ? launch.operands : launch.results).push_back(std::move(array));
    }
    capture.steps.emplace_back(std::move(launch));
  }
  return capture;
}

}  // namespace

std::optional<Capture> LaunchOf(std::string_view text) {
  const std::string_view head =
      text.starts_with("// {") ? text.substr(3, text.find('\n') - 3) : "{}";
  // No key takes a fraction, and converting a huge one would be undefined.
  const auto is_whole = [](int /*depth*/, Json::parse_event_t /*event*/, const Json& value) {
    return !value.is_number_float();
  };
  try {
    return LaunchWithHead(text, Json::parse(head, is_whole));
  } catch (const Json::exception&) {
    return std::nullopt;
  }
}

std::map<std::string, std::string> SampleKernels() {
  std::map<std::string, std::string> texts;
  for (const auto& file : std::filesystem::directory_iterator(PALLAS_SIM_SAMPLE_KERNELS)) {
    texts[file.path().stem()] = SourceFiles().Text(file.path()).value();
  }
  return texts;
}

}  // namespace pallas_sim
