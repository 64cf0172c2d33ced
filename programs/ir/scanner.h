#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "sim/site.h"

namespace pallas_sim::ir {

// A cursor over MLIR text. Every method skips white space and comments first.
class Scanner {
 public:
  // Counts one level of nesting for as long as it lives, and refuses too many.
  class Nested {
   public:
    explicit Nested(Scanner& scanner);
    Nested(const Nested&) = delete;
    Nested& operator=(const Nested&) = delete;
    ~Nested() { --scanner_.depth_; }

   private:
    Scanner& scanner_;
  };

  // Errors are blamed on `launch`.
  Scanner(std::string_view text, const Site* launch) : text_(text), launch_(launch) {}

  // 0 at the end.
  char Peek() {
    // Most tokens follow the last one directly, and this is the reader's innermost step.
    if (at_ < text_.size() && text_[at_] > ' ' && text_[at_] != '/') return text_[at_];
    return PeekPastSpace();
  }
  bool AtEnd() { return Peek() == '\0' && at_ == text_.size(); }
  bool Accept(std::string_view token) {
    if (Peek() != token.front() || !text_.substr(at_).starts_with(token)) return false;
    at_ += token.size();
    return true;
  }
  void Expect(std::string_view token);
  // Letters, digits and `_$.`; empty if there are none.
  std::string_view Word();
  std::string String();
  // Digits alone, as in a shape or a location.
  int64_t Natural();
  // The text of an integer or a float.
  std::string_view Number();
  // Skips to just past the `>` that closes one that has been read.
  void SkipToClosingAngle();

  // Calls `item` for each of the items between here and `close`, which commas part.
  template <typename Item>
  void List(std::string_view close, const Item& item) {
    if (Accept(close)) return;
    do {
      item();
    } while (Accept(","));
    Expect(close);
  }

  size_t position() const { return at_; }
  void Seek(size_t position) { at_ = position; }
  std::string_view Since(size_t position) const { return text_.substr(position, at_ - position); }

  [[noreturn]] void Fail(std::string_view why) const;
  [[noreturn]] void Refuse(std::string_view limit) const;

 private:
  char PeekPastSpace();

  std::string_view text_;
  const Site* launch_;
  size_t at_ = 0;
  int depth_ = 0;
};

}  // namespace pallas_sim::ir
