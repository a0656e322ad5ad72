#include "oracles/envelope.h"

#include <gtest/gtest.h>

#include <cmath>

#include "support/rng.h"

namespace gradiff {
namespace {

using Finding = Assessment::Finding;
using Values = std::vector<double>;

// Eager is the truth rounded to nearest, and each run is off by up to `noise`.
class Scene {
 public:
  Scene(DType dtype, Values truth, double relative_noise, double absolute_noise = 0)
      : truth(std::move(truth)),
        type_{dtype, {std::ssize(this->truth)}},
        eager_(Array::from(type_, this->truth)),
        envelope(eager_) {
    envelope.add_run(this->truth);
    Rng rng(1);
    for (int run = 0; run < 32; ++run) {
      Values noisy = this->truth;
      for (double& value : noisy) {
        if (std::isfinite(value))
          value += (2 * rng.unit() - 1) * (relative_noise * value + absolute_noise);
      }
      envelope.add_run(noisy);
    }
  }

  Assessment with(size_t index, double value) const {
    Values values = truth;
    values[index] = value;
    return with(values);
  }
  Assessment with(const Values& values, double excess_by_chance = 1) const {
    return envelope.assess(Array::from(type_, values), excess_by_chance);
  }

  Values truth;

 private:
  TensorType type_;
  Array eager_;

 public:
  Envelope envelope;
};

Values ramp(size_t count) {
  Values values(count);
  for (size_t i = 0; i < count; ++i) values[i] = 1 + std::sin(static_cast<double>(i)) / 2;
  return values;
}

TEST(Envelope, FindsOneWrongElementAmongAMillion) {
  const Scene scene(DType::kF32, ramp(1000000), 1e-6);
  const Assessment assessment = scene.with(777777, scene.truth[777777] * 1.0001);
  EXPECT_EQ(assessment.finding, Finding::kOutlier);
  EXPECT_EQ(assessment.figures.index, Shape{777777});
  EXPECT_EQ(assessment.figures.outside, 1);
}

TEST(Envelope, InAWholeModelTakesARareSmallOutlierForAFlip) {
  Values truth = ramp(1000);
  std::fill_n(truth.begin(), 50, 0);
  const Scene scene(DType::kF32, truth, 1e-2);
  Values moved = truth;
  moved[0] = 1e-2;
  EXPECT_EQ(scene.with(moved).finding, Finding::kOutlier);
  EXPECT_EQ(scene.with(moved, 4).finding, Finding::kInside);
  moved[0] = 1e-1;
  EXPECT_EQ(scene.with(moved, 4).finding, Finding::kOutlier);
  std::fill_n(moved.begin(), 50, 1e-2);
  EXPECT_EQ(scene.with(moved, 4).finding, Finding::kOutlier);
}

TEST(Envelope, AcceptsAHugeRelativeErrorWhereTermsCancel) {
  const Scene scene(DType::kF32, {1, 1e-9, -2}, 0, 1e-6);
  EXPECT_EQ(scene.with(1, -5e-7).finding, Finding::kInside);
}

TEST(Envelope, SeesFloat32ThatWentThroughBfloat16) {
  const Scene scene(DType::kF32, ramp(64), 1e-6);
  Values coarse = scene.truth;
  for (double& value : coarse) value = round_to(DType::kBF16, value);
  const Assessment assessment = scene.with(coarse);
  EXPECT_EQ(assessment.finding, Finding::kOutlier);
  EXPECT_EQ(assessment.figures.compiled_grid, DType::kBF16);
}

Values in_bfloat16(Values values) {
  for (double& value : values) value = round_to(DType::kBF16, value);
  return values;
}

TEST(Envelope, SeesALastStepInBfloat16BeneathTheNoiseOfEarlierOnes) {
  const Scene scene(DType::kF32, ramp(64), 2 * epsilon(DType::kBF16));
  EXPECT_EQ(scene.with(in_bfloat16(scene.truth)).finding, Finding::kNarrowed);
}

TEST(Envelope, TakesNoShortValuesForBfloat16WhereTermsCancelOrValuesAreFew) {
  const Scene cancelling(DType::kF32, ramp(64), 1);
  EXPECT_EQ(cancelling.with(in_bfloat16(cancelling.truth)).finding, Finding::kInside);
  const Scene constant(DType::kF32, Values(64, 0.3), 2 * epsilon(DType::kBF16));
  EXPECT_EQ(constant.with(in_bfloat16(constant.truth)).finding, Finding::kInside);
}

TEST(Envelope, AcceptsBfloat16ValuesIfSomeRunHasThemToo) {
  Scene scene(DType::kF32, ramp(64), 2 * epsilon(DType::kBF16));
  scene.envelope.add_run(in_bfloat16(scene.truth));
  EXPECT_EQ(scene.with(in_bfloat16(scene.truth)).finding, Finding::kInside);
}

TEST(Envelope, SeesASmallBiasThatNoOneElementShows) {
  const Scene scene(DType::kBF16, ramp(512), epsilon(DType::kBF16));
  Values scaled = scene.truth;
  for (double& value : scaled) value *= 1.01;
  EXPECT_EQ(scene.with(scaled).finding, Finding::kBiased);
}

TEST(Envelope, HasNoAbsoluteToleranceToHideTinyGradients) {
  EXPECT_EQ(Scene(DType::kF32, {1e-30}, 1e-6).with(0, 0).finding, Finding::kOutlier);
}

TEST(Envelope, DoesNotBlameEagerWhileCompiledIsWrongElsewhere) {
  const TensorType type{DType::kF32, {2}};
  const Array eager = Array::from(type, Values{NAN, 3});
  Envelope envelope(eager);
  for (int run = 0; run < 2; ++run) envelope.add_run(Values{1, 3});
  EXPECT_TRUE(envelope.assess(Array::from(type, Values{1, 3}), 1).figures.eager_is_far);
  const Assessment wrong = envelope.assess(Array::from(type, Values{1, 0}), 1);
  EXPECT_EQ(wrong.finding, Finding::kOutlier);
  EXPECT_FALSE(wrong.figures.eager_is_far);
}

TEST(Envelope, HoldsNonFiniteValuesToWhatAllReferencesAgreeOn) {
  Scene scene(DType::kF32, {1, INFINITY, 3}, 1e-6);
  EXPECT_EQ(scene.with(0, NAN).finding, Finding::kNonFinite);
  EXPECT_EQ(scene.with(1, 5).finding, Finding::kNonFinite);
  scene.envelope.add_run(Values{NAN, 7, 3});
  EXPECT_EQ(scene.with(0, NAN).finding, Finding::kInside);
  EXPECT_EQ(scene.with(1, 5).finding, Finding::kInside);
}

TEST(Envelope, LetsNanStandForInfinityOnlyWhereARunDoes) {
  Scene scene(DType::kF32, {INFINITY}, 0);
  EXPECT_EQ(scene.with(0, NAN).finding, Finding::kNonFinite);
  scene.envelope.add_run(Values{NAN});
  EXPECT_EQ(scene.with(0, NAN).finding, Finding::kInside);
  EXPECT_EQ(scene.with(0, 5).finding, Finding::kNonFinite);
}

TEST(Envelope, CannotRuleOutNanWhereRoundingLeavesNoDigit) {
  const Assessment assessment = Scene(DType::kF32, {1, 2}, 3).with(0, NAN);
  EXPECT_EQ(assessment.finding, Finding::kInside);
  EXPECT_TRUE(assessment.too_wide);
}

TEST(Envelope, LetsAnIntegerDifferOnlyWhereRoundingFlipsIt) {
  Scene scene(DType::kI64, {3, 5}, 0);
  scene.envelope.add_run(Values{3, 6});
  EXPECT_EQ(scene.with(0, 4).finding, Finding::kOutlier);
  EXPECT_EQ(scene.with(1, 9).finding, Finding::kInside);
}

TEST(Envelope, ProvesNothingOfATensorThatIsAllNoiseUnlessItIsFarOut) {
  const Array eager = Array::from({DType::kF32, {2}}, Values{2e7, 4e6});
  Envelope envelope(eager);
  for (const Values& run : {Values{1e16, 0}, Values{-3e7, 5e6}, Values{1e7, -1e6}})
    envelope.add_run(run);
  const Assessment noise = envelope.assess(Array::from(eager.type, Values{1e7, -9e7}));
  EXPECT_EQ(noise.finding, Finding::kInside);
  EXPECT_TRUE(noise.too_wide);
  EXPECT_EQ(envelope.assess(Array::from(eager.type, Values{1e7, 1e20})).finding, Finding::kOutlier);
}

TEST(Envelope, AdmitsWhenItIsTooWideToTell) {
  const Assessment assessment = Scene(DType::kF32, {1, 2}, 0.5).with({1.6, 3});
  EXPECT_EQ(assessment.finding, Finding::kInside);
  EXPECT_TRUE(assessment.too_wide);
}

}  // namespace
}  // namespace gradiff
