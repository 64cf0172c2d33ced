#include "sim/chip.h"

#include <toml++/toml.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <filesystem>
#include <fstream>
#include <iterator>
#include <map>
#include <numeric>
#include <optional>
#include <stdexcept>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "host/encoding.h"
#include "host/text.h"
#include "sim/chip_fields.h"
#include "sim/chip_files.h"

namespace pallas_sim {
namespace {

constexpr int kFormatVersion = 1;
constexpr uintmax_t kMostFileBytes = 1 << 20;
constexpr std::string_view kExtension = ".toml";
constexpr std::array<std::string_view, 5> kMarks = {"documented", "measured", "derived", "fitted",
                                                    "assumed"};

std::string Quoted(std::string_view text) {
  return absl::StrCat("`", absl::Utf8SafeCEscape(ToAbsl(text)), "`");
}

std::optional<std::string_view> BuiltInText(std::string_view name) {
  const std::string file_name = absl::AsciiStrToLower(ToAbsl(name)).append(kExtension);
  for (const EmbeddedFile& file : ChipFiles()) {
    if (file.name == file_name) return file.text;
  }
  return std::nullopt;
}

std::string UnknownChip(std::string_view name) {
  return absl::StrCat("unknown chip ", Quoted(name), "; the known ones are ",
                      absl::StrJoin(BuiltInChipNames(), ", "));
}

size_t EditDistance(std::string_view a, std::string_view b) {
  std::vector<size_t> row(b.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char letter : a) {
    size_t diagonal = row[0]++;
    for (size_t j = 1; j <= b.size(); ++j) {
      const size_t replaced = diagonal + (letter == b[j - 1] ? 0 : 1);
      diagonal = row[j];
      row[j] = std::min({replaced, row[j] + 1, row[j - 1] + 1});
    }
  }
  return row.back();
}

std::string_view WithoutSection(std::string_view key) { return key.substr(key.rfind('.') + 1); }

class BadFile : public std::runtime_error {
 public:
  // Line 0 stands for the file as a whole.
  BadFile(size_t line, const std::string& why) : std::runtime_error(why), line_(line) {}
  BadFile(const toml::node& at, const std::string& why) : BadFile(at.source().begin.line, why) {}
  size_t line() const { return line_; }

 private:
  size_t line_;
};

// The value of `{ documented = 4, source = "..." }`, or of a plain `4`.
const toml::node& Unmarked(const toml::node& node, std::string_view key) {
  const toml::table* table = node.as_table();
  if (table == nullptr) return node;  // NOLINT(bugprone-return-const-ref-from-parameter)
  const size_t values = table->size() - (table->contains("source") ? 1 : 0);
  for (const std::string_view mark : kMarks) {
    if (values == 1 && table->contains(mark)) return *table->get(mark);
  }
  throw BadFile(node, absl::StrCat(Quoted(key), " must be a value, or { MARK = value, source = ",
                                   "\"...\" } with one MARK of documented, measured, derived, ",
                                   "fitted and assumed"));
}

double Number(const toml::node& node, const ChipField& field, bool whole) {
  const std::optional<double> value = node.value<double>();
  if (!value || !(*value >= field.least && *value <= field.most) ||
      (whole && *value != std::floor(*value))) {
    throw BadFile(node, absl::StrCat(Quoted(field.key), " must be a ", whole ? "whole " : "",
                                     "number from ", field.least, " to ", field.most,
                                     value ? absl::StrCat(", not ", *value) : ""));
  }
  return *value;
}

void Store(const toml::node& node, const ChipField& field) {
  if (const auto* text = std::get_if<std::string*>(&field.target)) {
    **text = node.value_or(std::string());
    if ((*text)->empty() || std::ranges::any_of(**text, absl::ascii_iscntrl)) {
      throw BadFile(node, Quoted(field.key) + " must be one line of text, in quotes");
    }
  } else if (const auto* flag = std::get_if<bool*>(&field.target)) {
    if (!node.is_boolean()) throw BadFile(node, Quoted(field.key) + " must be true or false");
    **flag = node.value_or(false);
  } else if (const auto* real = std::get_if<double*>(&field.target)) {
    **real = Number(node, field, false);
  } else if (const auto* count = std::get_if<int*>(&field.target)) {
    **count = static_cast<int>(Number(node, field, true));
  } else {
    *std::get<int64_t*>(field.target) = static_cast<int64_t>(Number(node, field, true));
  }
}

// Fills a chip from a file, and first from the built-in ones that the file is based on.
class ChipReader {
 public:
  Chip Read(std::string_view text) {
    ReadFile(text);
    RequireEveryField();
    RequireConsistency();
    return chip_;
  }

 private:
  void ReadFile(std::string_view text) {
    toml::table file = toml::parse(DecodeText(text));
    const toml::node* version = file.get("version");
    if (version == nullptr) throw BadFile(0, "a chip file starts with `version = 1`");
    if (version->value_exact<int64_t>() != kFormatVersion) {
      throw BadFile(*version, "this release reads only chip files with `version = 1`");
    }
    if (const toml::node* base = file.get("base")) {
      const std::string name = base->value_or(std::string());
      const std::optional<std::string_view> base_text = BuiltInText(name);
      if (!base_text) throw BadFile(*base, UnknownChip(name));
      ReadFile(*base_text);
      for (auto& [key, line] : lines_) line = 0;
    }
    file.erase("version");
    file.erase("base");
    ReadTable(file, "");
  }

  void ReadTable(const toml::table& table, const std::string& prefix) {
    for (const auto& [name, node] : table) {
      const std::string key = prefix + std::string(name.str());
      if (const auto field = std::ranges::find(fields_, key, &ChipField::key);
          field != fields_.end()) {
        Store(Unmarked(node, key), *field);
        lines_[field->key] = node.source().begin.line;
      } else if (node.is_table() && IsSection(key)) {
        ReadTable(*node.as_table(), key + ".");
      } else if (!IsRetiredChipKey(key)) {
        throw BadFile(node, absl::StrCat("unknown key ", Quoted(key), Suggestion(key)));
      }
    }
  }

  bool IsSection(const std::string& key) const {
    return std::ranges::any_of(
        fields_, [&](const ChipField& field) { return field.key.starts_with(key + "."); });
  }

  // For a misspelt key or section, or a key in the wrong section.
  std::string Suggestion(std::string_view key) const {
    std::string_view nearest;
    size_t least = 4;
    for (const ChipField& field : fields_) {
      if (WithoutSection(field.key) == WithoutSection(key) && least > 3) {
        nearest = field.key;
        least = 3;
      }
      for (const std::string_view known : {field.key, field.key.substr(0, field.key.find('.'))}) {
        if (const size_t distance = EditDistance(key, known); distance > 0 && distance < least) {
          nearest = known;
          least = distance;
        }
      }
    }
    return nearest.empty() ? "" : absl::StrCat("; did you mean ", Quoted(nearest), "?");
  }

  void RequireEveryField() const {
    for (const ChipField& field : fields_) {
      const bool unused =
          chip_.sparse_core.per_device == 0 && absl::StrContains(ToAbsl(field.key), "sparse_core");
      if (!unused && !field.is_optional && !lines_.contains(field.key)) {
        throw BadFile(0, absl::StrCat(Quoted(field.key), " is missing; give it, or take it from a ",
                                      "built-in chip with a line such as `base = \"v6e\"`"));
      }
    }
  }

  void RequireConsistency() const {
    if (chip_.tensor_core.megacore && chip_.tensor_core.per_chip < 2) {
      Conflict("tensor_core.megacore", "needs two cores in", "tensor_core.per_chip");
    }
    if (chip_.tensor_core.default_vmem_limit_bytes > chip_.tensor_core.vmem_bytes) {
      Conflict("tensor_core.default_vmem_limit_bytes", "is more than", "tensor_core.vmem_bytes");
    }
  }

  [[noreturn]] void Conflict(std::string_view key, const char* relation,
                             std::string_view other) const {
    throw BadFile(std::max(lines_.at(key), lines_.at(other)),
                  absl::StrCat(Quoted(key), " ", relation, " ", Quoted(other)));
  }

  Chip chip_;
  std::vector<ChipField> fields_ = FieldsOf(chip_);
  // Where each key was given, or 0 if it comes from the base.
  std::map<std::string_view, size_t> lines_;
};

absl::Status FileError(std::string_view source, size_t line, std::string_view why) {
  return absl::InvalidArgumentError(
      absl::StrCat(ToAbsl(source), line > 0 ? absl::StrCat(":", line) : "", ": ", ToAbsl(why)));
}

absl::StatusOr<std::string> ReadChipFile(std::string_view path) {
  std::error_code error;
  const uintmax_t size = std::filesystem::file_size(path, error);
  if (error) return FileError(path, 0, "cannot read the chip file: " + error.message());
  if (size > kMostFileBytes) return FileError(path, 0, "too large for a chip file");
  std::ifstream file(std::string(path), std::ios::binary);
  if (!file) return FileError(path, 0, "cannot open the chip file");
  return DecodeText(std::string(std::istreambuf_iterator<char>(file), {}));
}

}  // namespace

std::vector<std::string> BuiltInChipNames() {
  std::vector<std::string> names;
  for (const EmbeddedFile& file : ChipFiles()) {
    names.emplace_back(file.name.substr(0, file.name.size() - kExtension.size()));
  }
  // Oldest first: the names lost their "v" with the seventh generation.
  std::ranges::sort(names, {},
                    [](const std::string& name) { return std::pair(name[0] != 'v', name); });
  return names;
}

absl::StatusOr<std::string> ChipText(std::string_view name_or_path) {
  if (absl::EndsWithIgnoreCase(ToAbsl(name_or_path), ToAbsl(kExtension))) {
    return ReadChipFile(name_or_path);
  }
  if (const auto text = BuiltInText(name_or_path)) return std::string(*text);
  return absl::InvalidArgumentError(UnknownChip(name_or_path) + ", or give a .toml file");
}

absl::StatusOr<Chip> ParseChip(std::string_view text, std::string_view source) {
  try {
    return ChipReader().Read(text);
  } catch (const toml::parse_error& error) {
    return FileError(source, error.source().begin.line, error.description());
  } catch (const BadFile& error) {
    return FileError(source, error.line(), error.what());
  }
}

absl::StatusOr<Chip> LoadChip(std::string_view name_or_path) {
  const absl::StatusOr<std::string> text = ChipText(name_or_path);
  if (!text.ok()) return text.status();
  return ParseChip(*text, name_or_path);
}

}  // namespace pallas_sim
