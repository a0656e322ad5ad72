#include "triage/identify/known_causes.h"

#include <gmock/gmock.h>

#include "programs.h"
#include "support/error.h"
#include "triage/identify/program_terms.h"

namespace gradiff {
namespace {

Judgement raising(const std::string& message) {
  return {Verdict::kDiverge, message,
          Divergence{DivergenceKind::kException,
                     {.type = Symptom::Type::kException, .detail = message}}};
}

Judgement showing(Symptom::Type type, bool in_gradient) {
  return {Verdict::kDiverge, "a reason",
          Divergence{DivergenceKind::kStructure, {type, in_gradient}}};
}

KnownCauses with(const std::string& cause) {
  const TemporaryFolder folder;
  write_file(folder.path() / "known.json",
             "\xef\xbb\xbf{\"format\": 1,\r\n\"causes\": [" + cause + "]}");
  KnownCauses known;
  known.add_file(folder.path() / "known.json");
  return known;
}

TEST(KnownCauses, NeedTheirCureToWork) {
  Judgement failure = raising("compiled with non-empty donated buffers");
  const KnownCauses known;
  EXPECT_FALSE(known.recognise(failure, {}, "2.14.1", [&](const auto&) { return failure; }));
  const auto cause =
      known.recognise(failure, {}, "2.14.1", [](const auto&) { return Judgement{}; });
  ASSERT_TRUE(cause);
  EXPECT_EQ(cause->remedy, "set torch._functorch.config.donated_buffer = False");
}

TEST(KnownCauses, AreNotCuredByFallingBackToEager) {
  Judgement before = showing(Symptom::Type::kOtherDType, false);
  before.calls_with_graph = 2;
  Judgement after{.verdict = Verdict::kNotCompiled, .reason = "", .calls_without_graph = 1};
  EXPECT_FALSE(KnownCause::is_cured(raising("donated buffers"), after));
  after.calls_with_graph = 1;
  EXPECT_TRUE(KnownCause::is_cured(raising("donated buffers"), after));
  EXPECT_FALSE(KnownCause::is_cured(before, after));
  after.calls_with_graph = 2;
  EXPECT_TRUE(KnownCause::is_cured(before, after));
}

TEST(KnownCauses, HoldWhenTheCureUncoversWhatTheExceptionHid) {
  const auto uncovering = [](const auto&) {
    return Judgement{Verdict::kDiverge, "",
                     Divergence{DivergenceKind::kStructure, {Symptom::Type::kOtherDType}}};
  };
  EXPECT_TRUE(KnownCauses().recognise(raising("donated buffers"), {}, "2.14.1", uncovering));
}

TEST(KnownCauses, MayBeCuredByDroppingAnOption) {
  const auto checkpointed = [](const std::string& options) {
    return program_of("def f(a) checkpoint" + options + " {\nreturn a\n}");
  };
  const Program reentrant = checkpointed("(use_reentrant)");
  const Program plain = checkpointed("");
  const Judgement failure = raising("Oops!");
  const auto cured_if_plain = [&](const Cure& cure) {
    return cure.applied_to(reentrant) == plain ? Judgement{} : failure;
  };
  const KnownCauses known;
  EXPECT_EQ(
      known.recognise(failure, names_used(reentrant), "2.14.1", cured_if_plain).value().remedy,
      "drop the option use_reentrant");
  EXPECT_FALSE(known.recognise(failure, names_used(plain), "2.14.1", cured_if_plain));
  const auto never_cured = [](const Cure&) { return raising("Oops!"); };
  EXPECT_FALSE(known.recognise(failure, names_used(reentrant), "2.14.1", never_cured));
}

TEST(KnownCauses, FromUsersKeepToTheirVersionsAndOps) {
  const KnownCauses known = with(R"({"name": "ours", "since": "2.10", "before": "2.15",
                                     "recognise": {"message": "Oops", "uses": ["linear", "autocast"]}})");
  const Program island = parse(kFloat32Region);
  const Program other = program_of("x = tensor(f32, [2], ones)");
  EXPECT_EQ(known.recognise(raising("Oops!"), names_used(island), "2.14.1+cpu", {})->name, "ours");
  EXPECT_FALSE(known.recognise(raising("Oops!"), names_used(island), "2.9.1", {}));
  EXPECT_FALSE(known.recognise(raising("Oops!"), names_used(island), "2.15.0", {}));
  EXPECT_FALSE(known.recognise(raising("Oops!"), names_used(other), "2.14.1", {}));
}

TEST(KnownCauses, MatchASymptomByItsName) {
  const KnownCauses known;
  for (const auto type : {Symptom::Type::kZerosForNone, Symptom::Type::kZerosAndNansForNone}) {
    EXPECT_EQ(known.recognise(showing(type, true), {}, "2.14.1", {}).value().name, kZerosCause);
    EXPECT_FALSE(known.recognise(showing(type, false), {}, "2.14.1", {}));
  }
  EXPECT_FALSE(known.recognise(showing(Symptom::Type::kTensorForNone, true), {}, "2.14.1", {}));
}

TEST(KnownCauses, FromUsersStillMatchAMessageAgainstASymptomsOldWords) {
  const KnownCauses known =
      with(R"({"name": "ours", "recognise": {"message": "a result has another dtype"}})");
  EXPECT_TRUE(known.recognise(showing(Symptom::Type::kOtherDType, false), {}, "2.14.1", {}));
  EXPECT_FALSE(known.recognise(showing(Symptom::Type::kOtherDType, true), {}, "2.14.1", {}));
}

TEST(KnownCauses, RefuseWhatWouldHideEverything) {
  const auto refuses = [](const char* words) {
    return testing::ThrowsMessage<InputError>(testing::HasSubstr(words));
  };
  EXPECT_THAT([] { with(R"({"name": "a", "recognise": {"mesage": "x"}})"); },
              refuses("did you mean 'message'?"));
  EXPECT_THAT([] { with(R"({"name": "a", "recognise": {"symptom": "wrong_gradiant"}})"); },
              refuses("did you mean 'wrong_gradient'?"));
  EXPECT_THAT([] { with(R"({"name": "a"})"); }, refuses("a: expected recognise"));
  EXPECT_THAT([] { with("{"); }, refuses("line 2"));
}

}  // namespace
}  // namespace gradiff
