#include <fmt/core.h>
#include <gtest/gtest.h>

#include "program/text/text.h"
#include "runtime/torch/real_torch.h"

namespace gradiff {
namespace {

// Declares an input twice: once in `dtype`, and once in float64 with a conversion in the program,
// which is how the language defines its values. Expects PyTorch to make the same bytes of both.
void expect_defined_values(std::string_view dtype, std::string_view plain, std::string_view wide) {
  SCOPED_TRACE(fmt::format("{} {}", dtype, plain));
  const bool is_half_dtype = is_half(find_dtype(dtype).value());
  const Program program = parse(fmt::format(
      "gradiff 1\nplain = {}\nwide = {}\nstep = to(wide, {})\ndefined = to(step, {})\n",
      fmt::format(fmt::runtime(plain), dtype), wide, is_half_dtype ? "f32" : "f64", dtype));
  TorchEngine engine(real_torch());
  const Observations run = engine.prepare(program, {})->run(Side::kEager);
  ASSERT_FALSE(run.failure()) << describe(*run.failure());
  const std::vector<TensorObservation>& tensors = run.steps[0].tensors;
  EXPECT_EQ(tensors.front().array.value().type, tensors.back().array.value().type);
  EXPECT_EQ(tensors.front().array.value().bytes, tensors.back().array.value().bytes);
}

TEST(InputSpelling, PlainLiteralsHaveTheDefinedValues) {
  // The second and third numbers round differently if they do not go through float32.
  const std::string reals =
      "[2, 4], [0.1, 1.000488281251, 1.003906250001, 1e10, 1e300, -0.0, 1e-7, -inf])";
  for (const char* dtype : {"f16", "bf16", "f32", "f64", "bool"})
    expect_defined_values(dtype, "literal({}, " + reals, "literal(f64, " + reals);
  for (const std::string integers : {"[3], [0, 100.0, 127])", "[2], [1.5, 3])", "[0], [])"}) {
    for (const char* dtype : {"u8", "i8", "i32", "i64"})
      expect_defined_values(dtype, "literal({}, " + integers, "literal(f64, " + integers);
  }
}

TEST(InputSpelling, PlainCallsHaveTheDefinedValues) {
  for (const char* values : {"ones", "uniform", "unit", "sequence"}) {
    for (const char* shape : {"[]", "[3, 5]"}) {
      // A shift that changes nothing makes the long form be used.
      const std::string wide =
          fmt::format("tensor(f64, {}, {}, seed=3, shift=1e-300)", shape, values);
      for (const char* dtype : {"bf16", "f32", "i16"})
        expect_defined_values(dtype, fmt::format("tensor({{}}, {}, {}, seed=3)", shape, values),
                              wide);
    }
  }
}

}  // namespace
}  // namespace gradiff
