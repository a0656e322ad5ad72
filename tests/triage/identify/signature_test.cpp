// A stored finding's id must never change, so never edit the expected ids in this file. They were
// computed by commit 12b8e9b, the first release of format 1. That release did not compare Python
// values, so the ids for divergences in those come from commit c165aa6.
#include "triage/identify/signature.h"

#include <gtest/gtest.h>

#include <limits>
#include <string>
#include <vector>

#include "fake_trial.h"
#include "programs.h"
#include "runtime/native/engine.h"
#include "triage/confirm/judge.h"

namespace gradiff {
namespace {

constexpr double kNan = std::numeric_limits<double>::quiet_NaN();

// Each test changes the observations of a trial that agrees, and checks the id that results.
class FrozenId : public testing::Test {
 protected:
  std::string id(const Target& target = {}, const std::string& cause = "") {
    const Program program = program_of(R"(
x = tensor(f32, [8], normal, seed=1)
def f(a) compile {
  no_grad {
    b = exp(a)
  }
  sub_(b, b)
  return b
}
y = f(x))");
    const Judgement judgement = judge(trial, trial.eager, trial.compiled);
    trial = {};
    return signature_of(program, target, judgement.divergence.value(), cause, target.backend)
        .id(target.device);
  }

  Step& eager() { return trial.eager.steps[0]; }
  Step& compiled() { return trial.compiled.steps[0]; }
  void set_compiled(size_t tensor, const std::vector<double>& values) {
    compiled().tensors[tensor].array = observed("", values).array;
  }

  // Finding ids. `result_and_gradient_ids` returns two: the id after `change` alters the trial's
  // result (tensor 0), and the id after it alters the trial's gradient (tensor 1).
  using Ids = std::vector<std::string>;
  template <class Change>
  Ids result_and_gradient_ids(Change change) {
    Ids ids;
    for (const size_t tensor : {0, 1}) {
      change(tensor);
      ids.push_back(id());
    }
    return ids;
  }

  FakeTrial trial;
};

TEST_F(FrozenId, OfWrongAndNonFiniteNumbers) {
  EXPECT_EQ(result_and_gradient_ids([&](size_t i) {
              set_compiled(i, {9, 9});
            }),
            (Ids{"1c25907aad33", "3605955b8f9a"}));
  EXPECT_EQ(result_and_gradient_ids([&](size_t i) {
              set_compiled(i, {kNan, kNan});
            }),
            (Ids{"1822843e068c", "d495b8ba439a"}));
}

TEST_F(FrozenId, OfNoneInOneRun) {
  const auto in_place_of_none = [&](const std::vector<double>& values) {
    return result_and_gradient_ids([&](size_t i) {
      eager().tensors[i].array.reset();
      set_compiled(i, values);
    });
  };
  EXPECT_EQ(in_place_of_none({0, 0}), (Ids{"e655351f727c", "400b25bd0af5"}));
  EXPECT_EQ(in_place_of_none({0, kNan}), (Ids{"93152833250b", "c251757ad841"}));
  EXPECT_EQ(in_place_of_none({0, 1}), (Ids{"fe8536d62d5b", "2e8a1d1b2cb7"}));
  EXPECT_EQ(result_and_gradient_ids([&](size_t i) { compiled().tensors[i].array.reset(); }),
            (Ids{"f6e31441cfcc", "a10aacdd39ff"}));
}

TEST_F(FrozenId, OfADifferentStructure) {
  const auto ids = [&](auto change) { return result_and_gradient_ids(change); };
  EXPECT_EQ(ids([&](size_t i) { compiled().tensors[i].dtype = "float16"; }),
            (Ids{"371f2ac134c8", "736f790a038a"}));
  EXPECT_EQ(ids([&](size_t i) {
              set_compiled(i, {1, 2, 3});
            }),
            (Ids{"2f43c18254a5", "c243c98b10c6"}));
  EXPECT_EQ(ids([&](size_t i) { eager().tensors[i].requires_grad = true; }),
            (Ids{"4baaea196668", "e9d4e331345d"}));
  EXPECT_EQ(ids([&](size_t i) { compiled().tensors[i].requires_grad = true; }),
            (Ids{"18e2f7320671", "70e7ce063ab6"}));
  EXPECT_EQ(ids([&](size_t i) { eager().tensors[i].aliases = "x"; }),
            (Ids{"d635d01bccb4", "251725056076"}));
  EXPECT_EQ(ids([&](size_t i) { compiled().tensors[i].aliases = "x"; }),
            (Ids{"ac36b2e277fc", "8486a82ab712"}));
  EXPECT_EQ(ids([&](size_t i) { compiled().tensors[i].label = "renamed"; }),
            (Ids{"5399170241b0", "3cee43a72553"}));
  compiled().tensors.push_back(observed("extra", {1, 2}));
  EXPECT_EQ(id(), "ca45ea5a9deb");
}

TEST_F(FrozenId, OfChangedGlobalState) {
  const auto id_of_state = [&](const std::string& name) {
    eager().state = {{name, "", "True"}};
    compiled().state = {{name, "", "False"}};
    return id();
  };
  EXPECT_EQ(id_of_state("grad mode"), "42a363621c4e");
  EXPECT_EQ(id_of_state("None of requires_grad"), "5a1e041aac57");
}

TEST_F(FrozenId, OfFailuresInEitherRun) {
  const auto compiled_and_eager_ids = [&](const Failure& failure) {
    compiled().failure = failure;
    const std::string when_compiled = id();
    eager().failure = failure;
    return Ids{when_compiled, id()};
  };
  EXPECT_EQ(
      compiled_and_eager_ids({.type = "TypeError",
                              .message = "node add_7 of shape [2, 3] got None for requires_grad"}),
      (Ids{"615a6599cd5a", "e1ecb43743b2"}));
  EXPECT_EQ(compiled_and_eager_ids({.type = "AssertionError", .function = "graph.py:run"}),
            (Ids{"ffedced7db86", "ccee2fd77333"}));
  EXPECT_EQ(compiled_and_eager_ids({Failure::Kind::kCrash, "SIGSEGV"}),
            (Ids{"5fc00cdf6b92", "16fcc612a75a"}));
  EXPECT_EQ(compiled_and_eager_ids({Failure::Kind::kHang}), (Ids{"a3e59832817e", "4b66270945aa"}));
  EXPECT_EQ(compiled_and_eager_ids({Failure::Kind::kOutOfMemory}),
            (Ids{"a1912b118ea5", "f53490d7c5da"}));
}

TEST_F(FrozenId, OfKnownCausesAndOtherTargets) {
  const auto id_of_none = [&](const Target& target, const std::string& cause = "") {
    compiled().tensors[1].array.reset();
    return id(target, cause);
  };
  const Target planted{.backend = "native", .settings = {{std::string(kPlantSetting), "all"}}};
  EXPECT_EQ(id_of_none({}, "zeros-for-none"), "78832021ba6b");
  EXPECT_EQ(id_of_none({"inductor", Device::kCuda}), "50df78fcb0d9");
  EXPECT_EQ(id_of_none({.backend = "native", .reference = "torch"}), "7e2c0f69246b");
  EXPECT_EQ(id_of_none(planted), "a73b43cb56c0");
  EXPECT_EQ(id_of_none(planted, "zeros-for-none"), "5604e8a7c5d3");
}

TEST_F(FrozenId, OfPythonValues) {
  eager().tensors[0].array.reset();
  compiled().tensors[0].text = "3";
  EXPECT_EQ(id(), "e5a92abe4933");

  compiled().tensors[0].text = "3";
  compiled().tensors[0].dtype = "int";
  EXPECT_EQ(id(), "ae7c5adb3bb4");

  eager().tensors[0].role = Role::kState;
  set_compiled(0, {9, 9});
  EXPECT_EQ(id(), "d523af479b1f");

  compiled().tensors.push_back(observed("counter", {1, 2}, Role::kState));
  EXPECT_EQ(id(), "cb5e0271e3d7");
}

}  // namespace
}  // namespace gradiff
