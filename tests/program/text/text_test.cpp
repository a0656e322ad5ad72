#include "program/text/text.h"

#include <gmock/gmock.h>
#include <rapidcheck.h>

#include "generators/generate.h"
#include "generators/mutate.h"
#include "program/check/checker.h"
#include "programs.h"
#include "support/text.h"

namespace gradiff {
namespace {

using testing::HasSubstr;

// Parses and checks the source, and returns the error as "LINE:COLUMN: message".
std::string error_in(const std::string& source) {
  try {
    check(parse(source));
  } catch (const ProgramError& error) {
    return std::to_string(error.location().line) + ":" + std::to_string(error.location().column) +
           ": " + error.what();
  }
  return "no error";
}

std::string repeated(const std::string& text, int count) {
  return join(std::vector(count, text), "");
}

template <class Property>
void expect_for_all(const Property& property) {
  const rc::detail::TestResult result = rc::detail::checkTestable(
      property, rc::detail::TestMetadata{}, rc::detail::TestParams{.seed = 1, .maxSuccess = 400});
  std::ostringstream report;
  rc::detail::printResultMessage(result, report);
  EXPECT_TRUE(result.is<rc::detail::SuccessResult>()) << report.str();
}

TEST(ProgramText, RoundTripsGeneratedAndMutatedPrograms) {
  expect_for_all([](uint64_t seed, bool on_cuda) {
    Rng rng(seed);
    const Selection selection(on_cuda ? Device::kCuda : Device::kCpu);
    const Program program = generate(selection, rng).program;
    const Program mutant = mutate(program, selection, rng).value_or(program);
    for (const Program& each :
         {program, mutant, splice(mutant, program, selection, rng).value_or(program)}) {
      const bool same = parse(print(each)) == each;
      RC_ASSERT(same);
    }
  });
}

TEST(ProgramText, GivesOnlyLocatedErrorsForDamagedFiles) {
  expect_for_all([](uint64_t seed) {
    Rng rng(seed);
    const std::string source = print(generate(Selection(), rng).program);
    for (int i = 0; i < 30; ++i) {
      std::string damaged = source;
      const size_t at = rng.below(source.size());
      damaged.replace(at, rng.below(3),
                      rng.pick({"", "0", "-1", "[]", "none", "x0", "99999", ",", "}", "\xff"}));
      RC_ASSERT(!error_in(damaged).starts_with("0:"));
    }
  });
}

TEST(ProgramText, PrintsTheCanonicalFormUnchanged) {
  EXPECT_EQ(print(parse(kFloat32Region)), kFloat32Region);
}

TEST(ProgramText, RoundTripsWhatLooksLikeAConstant) {
  const Program program =
      parse("gradiff 1\nexpect(diverge, cause=\"nan\")\nx = literal(f32, [1], [-nan])");
  EXPECT_EQ(parse(print(program)), program);
}

TEST(ProgramText, ReadsFilesAsPeopleSaveThem) {
  std::string utf16 = "\xFF\xFE";
  for (const char c : kFloat32Region) utf16 += {c, '\0'};
  for (const std::string& variant :
       {replace_all(kFloat32Region, "\n", "\r\n"), replace_all(kFloat32Region, "\n", "\r"),
        "\xEF\xBB\xBF" + kFloat32Region, replace_all(kFloat32Region, " ", "\t"),
        replace_all(kFloat32Region, " ", "\u00A0"), "\n\n# naïve\n" + kFloat32Region,
        replace_all(kFloat32Region, "\n", "  # note\n\n"),
        kFloat32Region.substr(0, kFloat32Region.size() - 1),
        replace_all(kFloat32Region, ", normal", ",\n  normal"),
        replace_all(kFloat32Region, "f32", "float32"),
        replace_all(kFloat32Region, "requires_grad", "requires_grad=True,"), utf16}) {
    EXPECT_EQ(parse(variant), parse(kFloat32Region)) << variant;
  }
}

TEST(ProgramText, ErrorsSayWhereAndWhatWasExpected) {
  const std::string x = "gradiff 1\nx = tensor(f32, [2, 3], normal)\n";
  const std::vector<std::pair<std::string, std::string>> cases{
      {"", "expected 'gradiff 1' first"},
      {"gradiff 2", "1:9: expected format 1, but found '2'; this file needs a newer gradiff"},
      {x + "y = rellu(x)",
       "3:5: expected an op, or a function defined above, but found 'rellu'; did you mean 'relu'?"},
      {x + "y = relu(x", "3:11: expected ',' or ')'"},
      {x + "y = relu(z)", "3:5: relu: expected a name that is defined here, not 'z'"},
      {x + "y = sum(x, dims=0)", "3:12: sum: expected a parameter of sum(x, dim=none"},
      {x + "y = softmax(x)", "3:5: softmax: expected the argument dim"},
      {x + "y = softmax(x, 2)", "3:5: softmax: expected a dim from -2 to 1, not 2"},
      {x + "y = matmul(x, x)", "expected inner sizes that match, not [2, 3] and [2, 3]"},
      {x + "y = to(x, f8)", "3:11: to: expected dtype to be a dtype"},
      {x + "x = relu(x)", "'x' is already defined"},
      {x + "y = add_(x, 1)", "expected no result to be named"},
      {x + "backward(x)", "expected a gradient, since x is not a scalar"},
      {x + "no_grad {\ny = relu(x)", "expected a '}' for line 3"},
      {x + "y = relu(sin(x))", "give each op a statement of its own"},
      {x + "y = x + x", "3:5: expected an op"},
      {x + "def f() {\nx = relu(x)\n}", "4:5: expected 'x' to be assigned before this use"},
      {x + "expect(agree, since=\"soon\")", "expected since to be a version"},
  };
  for (const auto& [source, message] : cases) EXPECT_THAT(error_in(source), HasSubstr(message));
}

TEST(ProgramText, RefusesWhatIsPastALimit) {
  const std::string header = "gradiff 1\n";
  EXPECT_THAT(error_in(header + repeated("graph_break()\n", 2001)),
              HasSubstr("limit of 2000 statements"));
  EXPECT_THAT(error_in(header + repeated("no_grad {\n", 1000)),
              HasSubstr("nests past the limit of 16"));
  EXPECT_THAT(error_in(header + "x = literal(f32, " + repeated("[", 100000)),
              HasSubstr("limit of 16"));
  EXPECT_THAT(error_in(header + "x = tensor(f32, [99999, 99999, 99999, 99999], ones)"),
              HasSubstr("limit of 16777216 elements"));
  EXPECT_THAT(error_in(header + "x = tensor(f32, [4, 2, 2], ones)\n" +
                       "def f(n) {\ny = pixel_shuffle(x, n)\n}\nf(4294967296)"),
              HasSubstr("'n' to be within the limit of 16777216"));
  std::string doubling = header + "def f0() {\ngraph_break()\n}\n";
  for (int i = 1; i <= 14; ++i) {
    doubling += "def f" + std::to_string(i) + "() {\n" +
                repeated("f" + std::to_string(i - 1) + "()\n", 9) + "}\n";
  }
  EXPECT_THAT(error_in(doubling + "f14()"), HasSubstr("more than the limit of 10000 statements"));
}

TEST(ProgramText, LetsAFunctionHideAnOpSoThatNewOpsBreakNoFile) {
  const Program program = program_of(
      "x = tensor(f32, [2], ones)\ndef relu(a) {\nb = relu(a)\nreturn b\n}\ny = relu(x)");
  EXPECT_TRUE(op_name(program.functions[0].body[0]) == "relu");
  EXPECT_TRUE(program.main[0].has(Trait::kCall));
}

// The files in tests/formats were written by releases. They must open for ever, so never edit them.
TEST(ProgramText, StillReadsEveryReleasedFormat) {
  const std::vector<Path> files = list_folder(GRADIFF_SOURCE_DIR "/tests/formats/1/programs");
  ASSERT_FALSE(files.empty());
  for (const Path& file : files)
    EXPECT_EQ(print(load_program(file)), read_file(file, SIZE_MAX)) << file;
}

}  // namespace
}  // namespace gradiff
