// Edits the programs in corpus/constructs, to test what the checker accepts for each construct.
#include <gmock/gmock.h>

#include "program/check/checker.h"
#include "programs.h"
#include "support/files.h"
#include "support/text.h"

namespace gradiff {
namespace {

using testing::HasSubstr;

std::string construct_source(const std::string& name) {
  return read_file(GRADIFF_SOURCE_DIR "/corpus/constructs/" + name + ".prog", limits::kFileBytes);
}

std::string type_in(const std::string& name, const Name& tensor) {
  const Program program = parse(construct_source(name));
  return to_string(check(program).tensor(tensor).type());
}

std::string refusal_of(const std::string& name, std::string_view from, std::string_view to,
                       Strictness strictness = Strictness::kLenient) {
  try {
    check(parse(replace_all(construct_source(name), from, to)), Device::kCpu, strictness);
  } catch (const ProgramError& error) {
    return error.what();
  }
  return "";
}

TEST(Transforms, GiveTheTypesOfTheirDerivativesAndBatches) {
  EXPECT_EQ(type_in("torch_func", "out"), "f32[4, 6]");
  EXPECT_EQ(type_in("forward_ad", "tangent"), "f32[4, 6]");
  EXPECT_THAT(refusal_of("torch_func", "c = sum(b)", "c = sin(b)"), HasSubstr("returns a scalar"));
  EXPECT_THAT(refusal_of("torch_func", "[p], [pulled]", "[p], [w]"),
              HasSubstr("a tangent of each"));
  EXPECT_THAT(refusal_of("torch_func", "gradient, [p])", "gradient, [p], in_dim=2)"),
              HasSubstr("dim"));
}

TEST(Transforms, AreGeneratedWithoutSideEffectsOrRandomOps) {
  for (const char* impure : {"b = dropout(a, 0.5)", "b = tanh(a)\n  mul_(b, 2)"}) {
    EXPECT_EQ(refusal_of("torch_func", "b = tanh(a)", impure), "");
    EXPECT_THAT(refusal_of("torch_func", "b = tanh(a)", impure, Strictness::kStrict),
                HasSubstr("a side effect"));
  }
}

TEST(WhileLoop, KeepsItsTypesAndIsGeneratedWithASmallCount) {
  EXPECT_THAT(refusal_of("while_loop", "mul(speed, 0.5)", "sum(speed)"),
              HasSubstr("dtypes and shapes"));
  const std::string count = "literal(i64, [], [3])";
  EXPECT_EQ(
      refusal_of("while_loop", count, "tensor(i64, [], integers, high=5)", Strictness::kStrict),
      "");
  EXPECT_THAT(
      refusal_of("while_loop", count, "tensor(i64, [], integers, high=9999)", Strictness::kStrict),
      HasSubstr("may be large"));
}

TEST(FlexAttention, ChecksItsHeadsAndItsFunctions) {
  EXPECT_EQ(type_in("flex_attention", "y"), "f32[1, 2, 33, 16]");
  EXPECT_THAT(refusal_of("flex_attention", ", enable_gqa", ""), HasSubstr("as many heads"));
  EXPECT_THAT(refusal_of("flex_attention", "ge(row", "sub(row"), HasSubstr("returns one bool"));
}

TEST(DataDependent, NoStatedShapeMayDependOnAValue) {
  EXPECT_THAT(refusal_of("data_dependent", "sum(a, dim=0)", "sum(a, dim=1)"),
              HasSubstr("does not depend on the rows"));
  EXPECT_THAT(refusal_of("data_dependent", "mul(p, factor)", "narrow(p, 0, 0, factor)"),
              HasSubstr("'factor'"));
}

TEST(PythonState, FollowsWhatIsStored) {
  EXPECT_EQ(type_in("python_state", "last"), "f32[4]");
  EXPECT_THAT(refusal_of("python_state", "index=-2", "index=3"), HasSubstr("an index within"));
  EXPECT_THAT(refusal_of("python_state", "increment(calls)", "increment(history)"),
              HasSubstr("holds a number"));
  EXPECT_THAT(refusal_of("python_state", "store(history, y)", "store(x, y)"),
              HasSubstr("a result of state"));
}

TEST(Optimizer, TakesOnlyItsAlgorithmsOptions) {
  EXPECT_THAT(refusal_of("optimizer", "weight_decay=0.1", "momentum=0.9"),
              HasSubstr("SGD or RMSprop"));
  EXPECT_THAT(refusal_of("grad_scaler", "scaler=scaler", "scaler=sgd"),
              HasSubstr("a result of grad_scaler"));
}

TEST(ComplexAndFloat8, GoOnlyToOpsThatTakeThem) {
  EXPECT_EQ(type_in("complex", "rotated"), "c64[4, 3]");
  EXPECT_THAT(refusal_of("complex", "mul(z, q)", "maximum(p, q)"), HasSubstr("no c64 operand"));
  EXPECT_THAT(refusal_of("float8", "to(p, f8e4m3)", "add(p, weight)"),
              HasSubstr("no f8e4m3 operand"));
  EXPECT_THAT(refusal_of("float8", "to(p, f8e4m3)", "cat([p, weight])"), HasSubstr("float8"));
}

}  // namespace
}  // namespace gradiff
