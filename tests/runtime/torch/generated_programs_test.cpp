// Runs generated programs on real PyTorch, to check the op table's predictions and the generator.
#include <gmock/gmock.h>

#include <cmath>
#include <set>

#include "generators/generate.h"
#include "generators/mutate.h"
#include "oracles/structure.h"
#include "program/check/checker.h"
#include "program/ir/edit.h"
#include "program/language/rules.h"
#include "program/text/text.h"
#include "programs.h"
#include "runtime/torch/inspection.h"
#include "runtime/torch/real_torch.h"
#include "support/text.h"

namespace gradiff {
namespace {

using testing::IsEmpty;

Observations run_eager(Engine& engine, const Program& program) {
  return engine.prepare(program, {})->run(Side::kEager);
}

// Returns the program with its top-level calls inlined where possible. A run reports only top-level
// tensors, so this lets a test see the tensors that were inside functions.
Program exposed(Program program) {
  for (size_t i = 0; i < places(program).size() && places(program)[i].owner == nullptr; ++i) {
    const Statement& statement = places(program)[i].statement();
    if (!statement.has(Trait::kCall) ||
        program.function(statement["function"].name())->has(Trait::kCustomBackward))
      continue;
    Program inlined = program;
    if (inline_call(inlined, places(inlined)[i]) &&
        passes(inlined, Device::kCpu, Strictness::kStrict)) {
      program = std::move(inlined);
      --i;
    }
  }
  return program;
}

// Describes the first tensor whose type is not the one that the checker predicts. Empty if none.
std::string mispredicted_type(const Program& program, const Observations& eager) {
  const Checker checker = check(program, Device::kCpu, Strictness::kStrict);
  for (const Name& name : checker.visible_tensors()) {
    const TensorObservation* observed = find_tensor(eager.steps[0], name);
    if (!observed->array) continue;
    // A complex tensor arrives with its parts in a further dim.
    const DType dtype = find_dtype(observed->dtype).value();
    const TensorType type{dtype,
                          without_last(observed->array->type.shape, is_complex(dtype) ? 1 : 0)};
    if (type == checker.tensor(name).type()) continue;
    return name + " is " + to_string(type) + ", predicted " +
           to_string(checker.tensor(name).type());
  }
  return "";
}

// Eager autocast's weight cache ignores the dtype, so a weight that a bfloat16 scope has cast stays
// bfloat16 in an enclosing float16 scope. That is PyTorch's known fault "eager-autocast-cache", so
// a wrong prediction counts only if it remains with the cache off.
void expect_predicted_types(Engine& engine, Program program, const Observations& eager) {
  if (mispredicted_type(program, eager).empty()) return;
  for_each_statement(program, [](Statement& each) {
    if (each.op->find_param("cache_enabled")) each["cache_enabled"] = false;
  });
  const Observations uncached = run_eager(engine, program);
  ASSERT_FALSE(uncached.failure()) << print(program);
  EXPECT_EQ(mispredicted_type(program, uncached), "") << print(program);
}

bool has_useful_gradient(const Observations& eager) {
  return std::ranges::any_of(eager.steps[0].tensors, [](const TensorObservation& tensor) {
    if (tensor.role != Role::kGradient || !tensor.array) return false;
    bool nonzero = false;
    for (size_t i = 0; i < tensor.array->size(); ++i) {
      if (!std::isfinite((*tensor.array)[i])) return false;
      nonzero = nonzero || (*tensor.array)[i] != 0;
    }
    return nonzero;
  });
}

struct Survey {
  int programs = 0;
  int valid = 0;
  int with_backward = 0;
  int with_useful_gradient = 0;
  std::set<const Op*> ops;
  std::set<const Feature*> features;
  std::string failures;

  bool add(Engine& engine, const Program& program) {
    ++programs;
    const Observations eager = run_eager(engine, program);
    if (eager.failure()) {
      failures += "# " + describe(*eager.failure()) + "\n" + print(program) + "\n";
      return false;
    }
    ++valid;
    expect_predicted_types(engine, program, eager);
    if (uses(program, "backward") || uses(program, "grad")) {
      ++with_backward;
      with_useful_gradient += has_useful_gradient(eager) ? 1 : 0;
    }
    for_each_statement(program, [&](const Statement& statement) { ops.insert(statement.op); });
    return true;
  }
};

void add_generated(Survey& survey, const Selection& selection, int programs) {
  TorchEngine engine(real_torch());
  for (int index = 0; index < programs; ++index) {
    Rng rng = rng_for(1, index);
    const Generated generated = generate(selection, rng);
    if (survey.add(engine, generated.program))
      survey.features.insert(generated.features.begin(), generated.features.end());
  }
}

// Adds programs with the features that only Inductor's have, of which as many must be valid.
void add_generated_for_inductor(Survey& survey) {
  constexpr int kPrograms = 200;
  const InstalledCompiler installed = inspect_compiler(real_torch(), true);
  Selection selection;
  selection.aim_at({"inductor"}, &installed);
  const int valid_before = survey.valid;
  add_generated(survey, selection, kPrograms);
  EXPECT_GE(survey.valid - valid_before, 0.95 * kPrograms) << survey.failures;
}

TEST(GeneratedPrograms, AreValidAndHaveGradientsAndShowEveryFeature) {
  Survey survey;
  Selection selection;
  // Eager compiles these constructs, which at their usual share would take most of the test's time.
  selection.select_features("cond=0.3,while_loop=0.3,flex_attention=0.3");
  add_generated(survey, selection, 2000);
  std::cout << survey.valid << " of " << survey.programs << " valid; "
            << survey.with_useful_gradient << " of " << survey.with_backward
            << " with a backward have a finite, non-zero gradient\n";
  EXPECT_GE(survey.valid, 0.95 * survey.programs) << survey.failures;
  EXPECT_GE(survey.with_useful_gradient, 0.9 * survey.with_backward);

  add_generated_for_inductor(survey);
  for (const Feature* feature : all_features()) {
    // The programs of `rejected` are invalid on purpose, and have their own generator.
    EXPECT_TRUE(feature == &kRejected || survey.features.contains(feature)) << feature->name;
  }
  for (const Op* op : all_ops()) {
    const bool is_typed_by_people = op->name == "literal" || op->name == "expect" ||
                                    op->name == "grad_of" || op->has(Trait::kOpaque);
    if (op->form == Form::kTensorOp && !op->has(Trait::kNeverDrawn)) continue;
    EXPECT_TRUE(is_typed_by_people || survey.ops.contains(op)) << op->name;
  }
}

TEST(GeneratedPrograms, StayValidUnderMutationAndSplicing) {
  constexpr int kParents = 200;
  TorchEngine engine(real_torch());
  Survey survey;
  const Selection selection;
  for (int index = 0; index < kParents; ++index) {
    Rng rng = rng_for(2, index);
    const Program parent = generate(selection, rng).program;
    const Program donor = generate(selection, rng).program;
    if (const auto child = mutate(parent, selection, rng)) survey.add(engine, *child);
    if (const auto child = splice(parent, donor, selection, rng)) survey.add(engine, *child);
  }
  EXPECT_GE(survey.programs, 1.5 * kParents);
  EXPECT_GE(survey.valid, 0.95 * survey.programs) << survey.failures;
}

TEST(GeneratedPrograms, ShowEveryOpWithItsPredictedShapeAndDtype) {
  constexpr int kUsesOfEachOp = 8;
  constexpr int kMostTries = 400;
  TorchEngine engine(real_torch());
  std::vector<std::string> missing;
  for (const Op* op : all_ops()) {
    if (op->form != Form::kTensorOp || op->has(Trait::kNeverDrawn)) continue;
    Selection selection;
    selection.select_ops(op->name + "=2000");
    selection.select_features("autocast,mixed_dtypes,layout,edge_shapes=1.1,integers=1.5" +
                              std::string(op->has(Trait::kInPlace) ? ",write" : ""));
    Survey survey;
    for (int index = 0; index < kMostTries && survey.programs < kUsesOfEachOp; ++index) {
      Rng rng = rng_for(hash64(op->name), index);
      const Program program = generate(selection, rng).program;
      if (uses(program, op->name)) survey.add(engine, exposed(program));
    }
    if (survey.valid < kUsesOfEachOp / 2) missing.push_back(op->name);
  }
  EXPECT_THAT(missing, IsEmpty());
}

}  // namespace
}  // namespace gradiff
