#include "triage/store/finding.h"

#include <gmock/gmock.h>

#include <nlohmann/json.hpp>
#include <string>
#include <vector>

#include "support/containers.h"

namespace gradiff {
namespace {

// Returns the JSON of a gradient finding as a release without the `symptom` field stored it.
nlohmann::json stored_without_symptom(const std::string& id, const std::string& signature,
                                      int hits) {
  nlohmann::json json = Finding{
      .id = id, .title = "a title", .kind = "gradient", .hits = hits, .signature = signature};
  json.erase("symptom");
  json.erase("harm");
  return json;
}

std::vector<std::string> ranked_ids(std::vector<Finding> findings) {
  rank(findings);
  return map_to_vector(findings, [](const Finding& finding) { return finding.id; });
}

TEST(Ranking, PutsNewsFirstAndThenTheMostHarmful) {
  EXPECT_THAT(ranked_ids({{.id = "known", .causes = {"a"}, .hits = 20},
                          {.id = "nan", .harm = Harm::kCornerCase, .hits = 9},
                          {.id = "raises", .harm = Harm::kFailure, .hits = 5},
                          {.id = "wrong", .harm = Harm::kWrongNumber}}),
              testing::ElementsAre("wrong", "raises", "nan", "known"));
}

TEST(Finding, KeepsItsWholeException) {
  const RaisedError error{"KeyError", std::string(9000, 'x') + "\nmore", "Traceback", "a.py:f"};
  const auto read = nlohmann::json(Finding{.harm = Harm::kFailure, .error = error}).get<Finding>();
  EXPECT_EQ(read.error.value().message, error.message);
  EXPECT_EQ(read.error.value().traceback, "Traceback");
  EXPECT_EQ(read.harm, Harm::kFailure);
}

TEST(Ranking, RecognisesNansInFindingsThatWereStoredWithoutASymptom) {
  const auto nan =
      stored_without_symptom("nan", "NaN or infinity differs in a gradient: log from inductor", 5);
  const auto wrong = stored_without_symptom("wrong", "wrong gradient: log from inductor", 1);
  EXPECT_THAT(ranked_ids({nan.get<Finding>(), wrong.get<Finding>()}),
              testing::ElementsAre("wrong", "nan"));
}

}  // namespace
}  // namespace gradiff
