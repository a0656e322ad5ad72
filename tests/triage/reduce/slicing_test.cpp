#include "triage/reduce/slicing.h"

#include <gtest/gtest.h>

#include <string>
#include <vector>

#include "programs.h"
#include "support/containers.h"
#include "triage/reduce/repair.h"

namespace gradiff {
namespace {

// Returns the text of a program after the reducer has cut it down to the tensor ops named in `ops`.
// Statements that are not tensor ops, such as calls and `backward`, are kept as well.
std::string slice_of(const std::string& text, const std::vector<std::string>& ops) {
  Program program = program_of(text);
  const std::vector<bool> is_suspect = map_to_vector(places(program), [&](const Place& place) {
    const Op& op = *place.statement().op;
    return op.form != Form::kTensorOp || contains(ops, op.name);
  });
  Program sliced = Slicer(program, Device::kCpu).slice(is_suspect);
  repair(sliced, Device::kCpu, DeadOps::kRemove);
  for (Statement& input : sliced.declarations) input["seed"] = 0;
  return print(sliced);
}

std::string printed(const std::string& text) { return print(program_of(text)); }

TEST(Slicing, ReplacesWhatComesBeforeASuspectAndBypassesWhatComesAfter) {
  EXPECT_EQ(slice_of(R"(
x = tensor(f32, [4], normal, requires_grad)
a = sin(x)
b = erf(a)
c = cos(b)
d = sum(c)
e = tanh(d)
backward(e))",
                     {"erf"}),
            printed(R"(
a = tensor(f32, [4], normal, requires_grad)
b = erf(a)
d = sum(b)
backward(d))"));
}

TEST(Slicing, KeepsTheOpThatJoinsTwoSuspects) {
  EXPECT_EQ(slice_of(R"(
x = tensor(f32, [4], normal)
def f(p) compile {
  a = erf(p)
  b = sin(a)
  c = tanh(p)
  d = add(b, c)
  e = cos(d)
  return e
}
y = f(x))",
                     {"erf", "tanh"}),
            printed(R"(
x = tensor(f32, [4], normal)
def f(p) compile {
  a = erf(p)
  c = tanh(p)
  d = add(a, c)
  return d
}
y = f(x))"));
}

TEST(Slicing, DropsTheOutputsCallsAndBackwardsThatNoSuspectReaches) {
  EXPECT_EQ(slice_of(R"(
x = tensor(f32, [], normal, requires_grad)
def g(q) {
  r = sin(q)
  return r
}
def f(p) compile {
  a = cos(p)
  b = erf(p)
  c = g(b)
  return a, c
}
y, z = f(x)
backward(y, retain_graph)
backward(z))",
                     {"erf"}),
            printed(R"(
x = tensor(f32, [], normal, requires_grad)
def f(p) compile {
  b = erf(p)
  return b
}
z = f(x)
backward(z))"));
}

TEST(Slicing, KeepsOnlyTheWritesThatCarryASuspectsData) {
  EXPECT_EQ(slice_of(R"(
x = tensor(f32, [4], normal)
buffer = clone(x)
mul_(buffer, 2)
a = erf(x)
add_(buffer, a)
neg_(buffer)
b = tanh(buffer))",
                     {"erf", "tanh"}),
            printed(R"(
x = tensor(f32, [4], normal)
buffer = clone(x)
a = erf(x)
add_(buffer, a)
b = tanh(buffer))"));
}

TEST(Slicing, GivesANewInputValuesThatItsReaderAccepts) {
  EXPECT_EQ(slice_of("x = tensor(f32, [4], normal)\na = exp(x)\nb = log(a)", {"log"}),
            printed("a = tensor(f32, [4], unit)\nb = log(a)"));
}

}  // namespace
}  // namespace gradiff
