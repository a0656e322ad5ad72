// The JSON form of an explanation, which triage/report/wording.h declares.
#include <nlohmann/json.hpp>

#include "support/containers.h"
#include "triage/report/wording.h"

namespace gradiff {

void to_json(nlohmann::json& json, const Explanation& explanation) {
  const Judgement& judgement = explanation.judgement;
  json = {
      {"verdict", name_of(judgement.verdict)},
      {"reason", judgement.reason},
      {"causes", map_to_vector(explanation.causes, [](const Cause& cause) { return cause.name; })},
      {"remedies",
       map_to_vector(explanation.causes, [](const Cause& cause) { return cause.remedy; })},
      {"interpreted", explanation.interpreter.has_value()},
      {"explanation", in_words(explanation)}};
  for (const VersionVerdict& other : explanation.versions)
    json["versions"][other.torch] = name_of(other.verdict);
  if (!explanation.native_agrees_with.empty())
    json["native_agrees_with"] = explanation.native_agrees_with;
  if (const auto& divergence = judgement.divergence) {
    json.update({{"kind", name_of(divergence->kind)},
                 {"line", divergence->line},
                 {"first_backend", explanation.first_backend}});
    if (!divergence->label.empty()) json["tensor"] = divergence->label;
  }
  if (const auto& figures = judgement.figures) {
    json.update({{"tensor", figures->label},
                 {"eager_error", figures->eager_error},
                 {"compiled_error", figures->compiled_error},
                 {"eager_is_far", figures->eager_is_far},
                 {"largest_difference", figures->largest_difference}});
  }
}

}  // namespace gradiff
