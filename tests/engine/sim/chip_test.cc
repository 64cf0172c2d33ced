#include "sim/chip.h"

#include <gmock/gmock.h>

#include <string>

namespace pallas_sim {
namespace {

using ::testing::AllOf;
using ::testing::HasSubstr;
using ::testing::StartsWith;

std::string ErrorOf(const std::string& lines) {
  return std::string(
      ParseChip("version = 1\nbase = \"v6e\"\n" + lines, "my.toml").status().message());
}

std::string Widened(const std::string& ascii, int width, bool big_endian) {
  std::string bytes;
  for (const char letter : ascii) {
    if (big_endian) bytes.append(width - 1, '\0');
    bytes.push_back(letter);
    if (!big_endian) bytes.append(width - 1, '\0');
  }
  return bytes;
}

TEST(ChipFile, EveryBuiltInOneLoadsUnderItsOwnName) {
  ASSERT_THAT(BuiltInChipNames(), testing::IsSupersetOf({"v4", "v5e", "v5p", "v6e", "7x"}));
  for (const std::string& name : BuiltInChipNames()) {
    const absl::StatusOr<Chip> chip = LoadChip(name);
    ASSERT_TRUE(chip.ok()) << chip.status();
    EXPECT_EQ(chip->name, name);
  }
}

TEST(ChipFile, ChangesOnlyWhatItListsOfItsBase) {
  const Chip chip = *ParseChip("version = 1\nbase = \"v5p\"\n[tensor_core]\nmxus = 8", "my.toml");
  EXPECT_EQ(chip.tensor_core.mxus, 8);
  EXPECT_EQ(chip.hbm_bytes, LoadChip("v5p")->hbm_bytes);
}

TEST(ChipFile, AMisspeltKeyIsRefusedWithItsLineAndTheRightSpelling) {
  EXPECT_EQ(ErrorOf("[tensor_core]\nmxu_sied = 4\n"),
            "my.toml:4: unknown key `tensor_core.mxu_sied`; did you mean `tensor_core.mxu_side`?");
  EXPECT_THAT(ErrorOf("[tensorcore]\n"),
              AllOf(StartsWith("my.toml:3"), HasSubstr("`tensor_core`")));
  EXPECT_THAT(ErrorOf("[dma]\nclock_hz = 1e9\n"), HasSubstr("did you mean `clock_hz`"));
}

TEST(ChipFile, AnImpossibleValueIsRefusedWithItsLine) {
  for (const char* line :
       {"clock_hz = 0", "clock_hz = nan", "clock_hz = -1e9", "clock_hz = \"fast\"",
        "clock_hz = 1 2", "hbm_bytes = 2048.5", "tensor_core.megacore = 1",
        "tensor_core.megacore = true", "tensor_core.mxus = true", "tensor_core.vmem_bytes = 4096",
        "dma.hbm_efficiency = 1.1", "name = 4", "clock_hz = { guessed = 1e9 }",
        "clock_hz = { fitted = 1e9, measured = 2e9 }"}) {
    EXPECT_THAT(ErrorOf(line), StartsWith("my.toml:3: ")) << line;
  }
}

TEST(ChipFile, NeedsItsVersionAndEveryKey) {
  EXPECT_THAT(ParseChip("", "my.toml").status().ToString(), HasSubstr("version = 1"));
  EXPECT_THAT(ParseChip("version = 2", "my.toml").status().ToString(), HasSubstr("my.toml:1"));
  EXPECT_THAT(ParseChip("version = 1", "my.toml").status().ToString(), HasSubstr("is missing"));
}

TEST(ChipFile, ReadsTheSameHoweverItWasSaved) {
  const std::string text = "version = 1\r\nbase = \"v4\"\r\nclock_hz = 2e9\r\n";
  for (const std::string& saved :
       {text, "\xEF\xBB\xBF" + text, "\xFF\xFE" + Widened(text, 2, false),
        "\xFE\xFF" + Widened(text, 2, true), Widened(text, 2, false), Widened(text, 4, true),
        text + "# 5 \xB5s\n", std::string("version = 1\rbase = \"v4\"\rclock_hz\xC2\xA0= 2e9")}) {
    const absl::StatusOr<Chip> chip = ParseChip(saved, "my.toml");
    ASSERT_TRUE(chip.ok()) << chip.status();
    EXPECT_EQ(chip->clock_hz, 2e9);
  }
}

TEST(ChipFile, AnUnknownChipGetsOneLineWithTheKnownOnes) {
  EXPECT_THAT(std::string(LoadChip("v9\n").status().message()),
              AllOf(HasSubstr("v5e, v5p, v6e"), testing::Not(HasSubstr("\n"))));
  EXPECT_THAT(LoadChip("absent.toml").status().ToString(), HasSubstr("absent.toml: cannot read"));
}

}  // namespace
}  // namespace pallas_sim
