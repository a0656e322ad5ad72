#include "runtime/native/eager/noise_table.h"

#include <gtest/gtest.h>

#include <nlohmann/json.hpp>
#include <stdexcept>
#include <string>

namespace gradiff::native {
namespace {

// Returns the built-in table of each op's rounding noise, with the entry at the JSON pointer
// `pointer` set to `value`.
NoiseTable noise_table_with(const std::string& pointer, const nlohmann::json& value) {
  auto table = nlohmann::json::parse(noise_table_json());
  table[nlohmann::json::json_pointer(pointer)] = value;
  return NoiseTable(table.dump());
}

TEST(NoiseTable, ANumberThatChangesInTheTableChangesEveryClassThatInheritsIt) {
  const NoiseTable table = noise_table_with("/classes/sum/noise/operands/working", 3);
  EXPECT_EQ(table.class_of("sum").operands.on(DType::kF64), 3 * 0x1p-52);
  EXPECT_EQ(table.class_of("convolution").operands.on(DType::kBF16), 3 * 0x1p-23);
  EXPECT_EQ(noise_table_with("/constants/dither", 0.125).constants().dither, 0.125);
}

TEST(NoiseTable, TheUnitsForHalfPrecisionAndFloat64ApplyToNoOtherDtype) {
  const NoiseSize size{.half = 1, .float64 = 2};
  EXPECT_EQ(size.on(DType::kF16), 0x1p-10);
  EXPECT_EQ(size.on(DType::kF32), 0);
  EXPECT_EQ(size.on(DType::kF64), 0x1p-51);
}

TEST(NoiseTable, RefusesAnUnknownConstantOrUnitAndANumberGivenAsText) {
  EXPECT_THROW(noise_table_with("/constants/new_constant", 1), std::logic_error);
  EXPECT_THROW(noise_table_with("/classes/sum/noise/results/ulps", 1), std::logic_error);
  EXPECT_THROW(noise_table_with("/constants/dither", "0.25"), nlohmann::json::type_error);
}

TEST(NoiseTable, RefusesToUseAClassWithNoiseThatTheNativeEnginesWouldIgnore) {
  EXPECT_EQ(noise_table().class_of("gelu").name, "cancelling");
  EXPECT_THROW(noise_table_with("/classes/sum/noise/of_row/working", 2).class_of("mm"),
               std::logic_error);
  EXPECT_THROW(noise_table_with("/classes/function/noise/results/working", 2).class_of("exp"),
               std::logic_error);
}

TEST(NoiseTable, RefusesToOmitNoiseThatTheNativeEnginesDoApply) {
  EXPECT_THROW(noise_table_with("/classes/sum/native_omits/0", "results"), std::logic_error);
}

}  // namespace
}  // namespace gradiff::native
