#include "oracles/envelope.h"

#include <gtest/gtest.h>

#include <cmath>

#include "support/rng.h"

namespace gradiff {
namespace {

using Fit = Assessment::Fit;
using Values = std::vector<double>;

// Builds a rounding envelope for a test. The eager result is `truth` rounded to `dtype`, and each
// of 32 simulated float64 runs is `truth` plus random noise of at most the given size.
class NoisyEnvelope {
 public:
  NoisyEnvelope(DType dtype, Values truth, double relative_noise, double absolute_noise = 0)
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
    return envelope.assess(Array::from(type_, values), {excess_by_chance, excess_by_chance});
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
  const NoisyEnvelope tensor(DType::kF32, ramp(1000000), 1e-6);
  const Assessment assessment = tensor.with(777777, tensor.truth[777777] * 1.0001);
  EXPECT_EQ(assessment.fit, Fit::kOutlier);
  EXPECT_EQ(assessment.figures.index, Shape{777777});
  EXPECT_EQ(assessment.figures.outside, 1);
}

TEST(Envelope, InAWholeModelTakesARareSmallOutlierForAFlip) {
  Values truth = ramp(1000);
  std::fill_n(truth.begin(), 50, 0);
  const NoisyEnvelope tensor(DType::kF32, truth, 1e-2);
  Values moved = truth;
  moved[0] = 1e-2;
  EXPECT_EQ(tensor.with(moved).fit, Fit::kOutlier);
  EXPECT_EQ(tensor.with(moved, 4).fit, Fit::kInside);
  moved[0] = 1e-1;
  EXPECT_EQ(tensor.with(moved, 4).fit, Fit::kOutlier);
  std::fill_n(moved.begin(), 50, 1e-2);
  EXPECT_EQ(tensor.with(moved, 4).fit, Fit::kOutlier);
}

TEST(Envelope, TestsSuspectsOneByOneButLeavesThemOutOfItsStatistics) {
  const Values truth = ramp(200);
  const TensorType type{DType::kF64, {200}};
  const Array eager = Array::from(type, truth);
  const auto with_last_half_scaled = [&](double factor, size_t suspects) {
    Envelope envelope(eager, suspects);
    Values noisy = truth;
    Values candidate = truth;
    for (size_t i = 0; i < truth.size(); ++i) noisy[i] *= i % 2 == 0 ? 1.01 : 0.99;
    for (size_t i = 100; i < truth.size(); ++i) candidate[i] *= factor;
    envelope.add_run(truth);
    envelope.add_run(noisy);
    return envelope.assess(Array::from(type, candidate)).fit;
  };
  EXPECT_NE(with_last_half_scaled(1.039, 0), Fit::kInside);
  EXPECT_EQ(with_last_half_scaled(1.039, 100), Fit::kInside);
  EXPECT_EQ(with_last_half_scaled(1.1, 100), Fit::kOutlier);
}

TEST(Envelope, InAWholeModelIgnoresABiasThatIsSmallerThanEagersError) {
  const Values truth(1000, 1.0);
  const TensorType type{DType::kF32, {1000}};
  const auto scattered = [&](double bias) {
    Values values = truth;
    for (size_t i = 0; i < values.size(); ++i) values[i] += bias + (i % 2 == 0 ? 0.01 : -0.01);
    return values;
  };
  const Array eager = Array::from(type, scattered(0));
  Envelope envelope(eager);
  envelope.add_run(truth);
  envelope.add_run(scattered(0));
  EXPECT_EQ(envelope.assess(Array::from(type, scattered(0.002))).fit, Fit::kBiased);
  EXPECT_EQ(envelope.assess(Array::from(type, scattered(0.002)), {4, 4}).fit, Fit::kInside);
  EXPECT_EQ(envelope.assess(Array::from(type, scattered(0.02)), {4, 4}).fit, Fit::kBiased);
}

TEST(Envelope, AcceptsAHugeRelativeErrorWhereTermsCancel) {
  const NoisyEnvelope tensor(DType::kF32, {1, 1e-9, -2}, 0, 1e-6);
  EXPECT_EQ(tensor.with(1, -5e-7).fit, Fit::kInside);
}

TEST(Envelope, SeesFloat32ThatWentThroughBfloat16) {
  const NoisyEnvelope tensor(DType::kF32, ramp(64), 1e-6);
  Values coarse = tensor.truth;
  for (double& value : coarse) value = round_to(DType::kBF16, value);
  const Assessment assessment = tensor.with(coarse);
  EXPECT_EQ(assessment.fit, Fit::kOutlier);
  EXPECT_EQ(assessment.figures.compiled_grid, DType::kBF16);
}

Values in_bfloat16(Values values) {
  for (double& value : values) value = round_to(DType::kBF16, value);
  return values;
}

TEST(Envelope, SeesALastStepInBfloat16BeneathTheNoiseOfEarlierOnes) {
  const NoisyEnvelope tensor(DType::kF32, ramp(64), 2 * epsilon(DType::kBF16));
  EXPECT_EQ(tensor.with(in_bfloat16(tensor.truth)).fit, Fit::kNarrowed);
}

TEST(Envelope, TakesNoShortValuesForBfloat16WhereTermsCancelOrValuesAreFew) {
  const NoisyEnvelope cancelling(DType::kF32, ramp(64), 1);
  EXPECT_EQ(cancelling.with(in_bfloat16(cancelling.truth)).fit, Fit::kInside);
  const NoisyEnvelope constant(DType::kF32, Values(64, 0.3), 2 * epsilon(DType::kBF16));
  EXPECT_EQ(constant.with(in_bfloat16(constant.truth)).fit, Fit::kInside);
}

TEST(Envelope, AcceptsBfloat16ValuesIfSomeRunHasThemToo) {
  NoisyEnvelope tensor(DType::kF32, ramp(64), 2 * epsilon(DType::kBF16));
  tensor.envelope.add_run(in_bfloat16(tensor.truth));
  EXPECT_EQ(tensor.with(in_bfloat16(tensor.truth)).fit, Fit::kInside);
}

TEST(Envelope, CountsEqualElementsAsOneInTheTestOfNoise) {
  constexpr double kSmallestHalf = 0x1p-24;
  const Values one_step_off(128, kSmallestHalf);
  EXPECT_EQ(NoisyEnvelope(DType::kF16, Values(128, 1e-17), 0).with(one_step_off).fit, Fit::kInside);
  Values different = ramp(128);
  for (double& value : different) value *= 1e-17;
  EXPECT_EQ(NoisyEnvelope(DType::kF16, different, 0).with(one_step_off).fit, Fit::kNoisy);
}

TEST(Envelope, SeesASmallBiasThatNoOneElementShows) {
  const NoisyEnvelope tensor(DType::kBF16, ramp(512), epsilon(DType::kBF16));
  Values scaled = tensor.truth;
  for (double& value : scaled) value *= 1.01;
  EXPECT_EQ(tensor.with(scaled).fit, Fit::kBiased);
}

TEST(Envelope, HasNoAbsoluteToleranceToHideTinyGradients) {
  EXPECT_EQ(NoisyEnvelope(DType::kF32, {1e-30}, 1e-6).with(0, 0).fit, Fit::kOutlier);
}

TEST(Envelope, DoesNotBlameEagerWhileCompiledIsWrongElsewhere) {
  const TensorType type{DType::kF32, {2}};
  const Array eager = Array::from(type, Values{NAN, 3});
  Envelope envelope(eager);
  for (int run = 0; run < 2; ++run) envelope.add_run(Values{1, 3});
  EXPECT_TRUE(envelope.assess(Array::from(type, Values{1, 3})).figures.eager_is_far);
  const Assessment wrong = envelope.assess(Array::from(type, Values{1, 0}));
  EXPECT_EQ(wrong.fit, Fit::kOutlier);
  EXPECT_FALSE(wrong.figures.eager_is_far);
}

TEST(Envelope, HoldsNonFiniteValuesToWhatAllReferencesAgreeOn) {
  NoisyEnvelope tensor(DType::kF32, {1, INFINITY, 3}, 1e-6);
  EXPECT_EQ(tensor.with(0, NAN).fit, Fit::kNonFinite);
  EXPECT_EQ(tensor.with(1, 5).fit, Fit::kNonFinite);
  tensor.envelope.add_run(Values{NAN, 7, 3});
  EXPECT_EQ(tensor.with(0, NAN).fit, Fit::kInside);
  EXPECT_EQ(tensor.with(1, 5).fit, Fit::kInside);
}

TEST(Envelope, LetsNanStandForInfinityOnlyWhereARunDoes) {
  NoisyEnvelope tensor(DType::kF32, {INFINITY}, 0);
  EXPECT_EQ(tensor.with(0, NAN).fit, Fit::kNonFinite);
  tensor.envelope.add_run(Values{NAN});
  EXPECT_EQ(tensor.with(0, NAN).fit, Fit::kInside);
  EXPECT_EQ(tensor.with(0, 5).fit, Fit::kNonFinite);
}

TEST(Envelope, CannotRuleOutNanWhereRoundingLeavesNoDigit) {
  const Assessment assessment = NoisyEnvelope(DType::kF32, {1, 2}, 3).with(0, NAN);
  EXPECT_EQ(assessment.fit, Fit::kInside);
  EXPECT_TRUE(assessment.too_wide);
}

TEST(Envelope, LetsAnIntegerDifferOnlyWhereRoundingFlipsIt) {
  NoisyEnvelope tensor(DType::kI64, {3, 5}, 0);
  tensor.envelope.add_run(Values{3, 6});
  EXPECT_EQ(tensor.with(0, 4).fit, Fit::kOutlier);
  EXPECT_EQ(tensor.with(1, 9).fit, Fit::kInside);
}

TEST(Envelope, ProvesNothingOfATensorThatIsAllNoiseUnlessItIsFarOut) {
  const Array eager = Array::from({DType::kF32, {2}}, Values{2e7, 4e6});
  Envelope envelope(eager);
  for (const Values& run : {Values{1e16, 0}, Values{-3e7, 5e6}, Values{1e7, -1e6}})
    envelope.add_run(run);
  const Assessment noise = envelope.assess(Array::from(eager.type, Values{1e7, -9e7}));
  EXPECT_EQ(noise.fit, Fit::kInside);
  EXPECT_TRUE(noise.too_wide);
  EXPECT_EQ(envelope.assess(Array::from(eager.type, Values{1e7, 1e20})).fit, Fit::kOutlier);
}

TEST(Envelope, AdmitsWhenItIsTooWideToTell) {
  const Assessment assessment = NoisyEnvelope(DType::kF32, {1, 2}, 0.5).with({1.6, 3});
  EXPECT_EQ(assessment.fit, Fit::kInside);
  EXPECT_TRUE(assessment.too_wide);
}

}  // namespace
}  // namespace gradiff
