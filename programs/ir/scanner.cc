#include "programs/ir/scanner.h"

#include <algorithm>
#include <charconv>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "host/text.h"
#include "programs/limits.h"
#include "sim/finding.h"

namespace pallas_sim::ir {

Scanner::Nested::Nested(Scanner& scanner) : scanner_(scanner) {
  if (scanner.depth_ == limits::kNesting) {
    scanner.Refuse(absl::StrCat("nests more than ", limits::kNesting, " levels deep"));
  }
  ++scanner.depth_;
}

char Scanner::PeekPastSpace() {
  while (at_ < text_.size()) {
    const char next = text_[at_];
    if (next == '/' && text_.substr(at_, 2) == "//") {
      at_ = std::min(text_.find('\n', at_), text_.size());
    } else if (absl::ascii_isspace(next)) {
      ++at_;
    } else {
      return next;
    }
  }
  return '\0';
}

void Scanner::Expect(std::string_view token) {
  if (!Accept(token)) Fail(absl::StrCat("expected `", ToAbsl(token), "`"));
}

std::string_view Scanner::Word() {
  Peek();
  const size_t start = at_;
  while (at_ < text_.size() && (absl::ascii_isalnum(text_[at_]) || text_[at_] == '_' ||
                                text_[at_] == '.' || text_[at_] == '$')) {
    ++at_;
  }
  return Since(start);
}

std::string Scanner::String() {
  Expect("\"");
  std::string result;
  while (true) {
    // `find_first_of` would call `memchr` for each character.
    size_t stop = at_;
    while (stop < text_.size() && text_[stop] != '"' && text_[stop] != '\\') ++stop;
    if (stop == text_.size()) Fail("a string does not end");
    result += text_.substr(at_, stop - at_);
    at_ = stop + 1;
    if (text_[stop] == '"') return result;
    const std::string_view escape = text_.substr(at_, 2);
    if (escape.size() < 2) Fail("a string does not end");
    uint8_t byte = 0;
    if (std::from_chars(escape.begin(), escape.end(), byte, 16).ptr == escape.end()) {
      result += static_cast<char>(byte);
      at_ += 2;
    } else {
      result += escape[0] == 'n' ? '\n' : escape[0] == 't' ? '\t' : escape[0];
      ++at_;
    }
  }
}

int64_t Scanner::Natural() {
  if (!absl::ascii_isdigit(Peek())) Fail("expected a number");
  int64_t value = 0;
  const auto [end, error] = std::from_chars(text_.begin() + at_, text_.end(), value);
  if (error != std::errc()) Fail("a number is too large");
  at_ = end - text_.begin();
  return value;
}

std::string_view Scanner::Number() {
  Peek();
  const size_t start = at_;
  Accept("-");
  const std::string_view digits = Word();
  const bool has_exponent =
      !digits.starts_with("0x") && (digits.ends_with('e') || digits.ends_with('E'));
  if (has_exponent && (Accept("+") || Accept("-"))) Word();
  return Since(start);
}

void Scanner::SkipToClosingAngle() {
  for (int64_t open = 1; open > 0;) {
    const char next = Peek();
    if (AtEnd()) Fail("expected `>`");
    if (next == '"') {
      String();
    } else if (!Accept("->")) {
      open += next == '<' ? 1 : next == '>' ? -1 : 0;
      ++at_;
    }
  }
}

void Scanner::Fail(std::string_view why) const {
  const auto line = std::count(text_.begin(), text_.begin() + at_, '\n') + 1;
  throw Fault(FindingKind::kInvalidKernel,
              absl::StrCat("the kernel's IR cannot be read at its line ", line, ": ", ToAbsl(why)),
              launch_);
}

void Scanner::Refuse(std::string_view limit) const {
  throw Fault(FindingKind::kNotSimulated, absl::StrCat("the kernel's IR ", ToAbsl(limit)), launch_);
}

}  // namespace pallas_sim::ir
