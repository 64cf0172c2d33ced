#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

// What running a launch again under other schedules has shown.
namespace pallas_sim {

// A schedule that makes a race happen, and what comes of it.
struct Witness {
  // From the least that a witness can show to the most.
  enum class Outcome : uint8_t { kNotFound, kSameResult, kChangesResult, kHangs };

  // How one output differs from the plain run's.
  struct Change {
    std::string output;
    int device = 0;
    int64_t elements = 0;
    int64_t of = 0;
    // How many of those elements are undefined in one of the two runs.
    int64_t undefined = 0;
    // The least box that has them all: its first index, and the one past its last.
    std::vector<int64_t> from;
    std::vector<int64_t> to;
    // The element that differs most. The values are in words, since JSON has no NaN.
    std::vector<int64_t> index;
    std::string plain;
    std::string witnessed;
    // Over the elements that are finite and defined in both.
    double largest_difference = 0;
  };

  bool ShowsDamage() const { return outcome >= Outcome::kChangesResult; }
  // The note of its finding, and its object in the report.
  std::string InWords() const;
  std::string ToJson() const;

  Outcome outcome = Outcome::kNotFound;
  // What had to be slow, in one line. Empty if none was found.
  std::string slow;
  // What then happens, or why none was found.
  std::string effect;
  std::vector<Change> changes;
  // The schedule as the data of a page, if the run writes one.
  std::string page;
};

// The name in reports, such as "changes-result".
std::string_view NameOf(Witness::Outcome outcome);

// How far the orders that one kernel leaves open were tried, over its launches.
struct Exploration {
  void Add(const Exploration& other);

  int64_t launches = 0;
  int64_t orders = 0;
  bool is_complete = true;
  bool results_differ = false;
  // Why it is not complete.
  std::string limit;
};

}  // namespace pallas_sim
