#include "triage/finding.h"

#include <fmt/core.h>

#include <algorithm>
#include <nlohmann/json.hpp>
#include <set>

#include "support/containers.h"
#include "support/text.h"
#include "triage/wording.h"

namespace gradiff {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Setting, name, value)

namespace {

using nlohmann::json;

constexpr int kSignatureVersion = 1;

bool is_failure(DivergenceKind kind) { return kind == DivergenceKind::kException; }

bool states_assumption(const Program& program) {
  return std::ranges::any_of(program.functions, [](const Function& function) {
    const Statement* compile = function.wrapper("compile");
    return compile != nullptr && (*compile)["backward_autocast"] != "same_as_forward";
  });
}

// The ops and constructs of a reduced case, less those that nearly every case has.
std::vector<std::string> ingredients(const Program& program, bool with_ops) {
  std::set<std::string> names;
  for_each_statement(program, [&](const Statement& statement) {
    const Op& op = *statement.op;
    if (op.form == Form::kTensorOp && !with_ops) {
      if (op.has(Trait::kInPlace)) names.insert("a write");
      return;
    }
    if (statement.is("config")) {
      for (size_t i = 0; i < op.params.size(); ++i) {
        if (!statement.has_default(i)) names.insert(op.params[i].name);
      }
    } else if (statement.is("backward") || statement.is("grad")) {
      if (statement.flag("create_graph")) names.insert("create_graph");
      if (statement.is("backward") && statement.flag("compiled")) names.insert("compiled_autograd");
    } else if (op.form != Form::kDeclaration && !statement.is("call") && !statement.is("compile")) {
      names.insert(op.name);
    }
  });
  return {names.begin(), names.end()};
}

// Whether the ops matter, or any would do, as when a gradient is zeros instead of None.
bool depends_on_ops(const Divergence& divergence) {
  return divergence.kind != DivergenceKind::kState &&
         divergence.symptom.find("None") == std::string::npos &&
         divergence.symptom.find("requires_grad") == std::string::npos;
}

std::string title_of(const Program& program, const Divergence& divergence,
                     const std::vector<Cause>& causes) {
  if (!causes.empty()) {
    return fmt::format("{}, with the {} assumption", causes[0].name,
                       states_assumption(program) ? "stated" : "default");
  }
  if (is_failure(divergence.kind)) return divergence.symptom;
  const std::vector<std::string> names = ingredients(program, depends_on_ops(divergence));
  return divergence.symptom + (names.empty() ? "" : ": " + join(names));
}

}  // namespace

std::string early_signature(const Program& program, const Divergence& divergence,
                            const std::vector<Cause>& causes) {
  return causes.empty() && !is_failure(divergence.kind) ? ""
                                                        : title_of(program, divergence, causes);
}

Finding make_finding(const Program& program, const Target& target, const Explanation& explanation,
                     const std::string& torch_version) {
  const Divergence& divergence = explanation.judgement.divergence.value();
  Finding finding{
      .title = title_of(program, divergence, explanation.causes),
      .kind = std::string(name_of(divergence.kind)),
      .backend = target.backend,
      .first_backend = explanation.first_backend,
      .device = std::string(name_of(target.device)),
      .torch = torch_version,
      .causes = map_to_vector(explanation.causes, [](const Cause& cause) { return cause.name; }),
      .op_count = op_count(program),
      .explanation = in_words(explanation),
      .signature_version = kSignatureVersion,
      .mode = target.mode,
      .settings = target.settings};
  finding.signature = early_signature(program, divergence, explanation.causes);
  if (finding.signature.empty())
    finding.signature = finding.title + " from " + finding.first_backend;
  finding.id =
      content_name(fmt::format("{} {} {}", kSignatureVersion, finding.device, finding.signature));
  return finding;
}

void to_json(json& json, const Finding& finding) {
  json = {{"format", kJsonFormat},
          {"id", finding.id},
          {"title", finding.title},
          {"kind", finding.kind},
          {"backend", finding.backend},
          {"first_backend", finding.first_backend},
          {"device", finding.device},
          {"torch", finding.torch},
          {"causes", finding.causes},
          {"op_count", finding.op_count},
          {"hits", finding.hits},
          {"reduced", finding.reduced},
          {"explanation", finding.explanation},
          {"signature", {{"version", finding.signature_version}, {"text", finding.signature}}},
          {"mode", finding.mode},
          {"config", finding.settings}};
}

void from_json(const json& json, Finding& finding) {
  finding = {json.at("id"),
             json.at("title"),
             json.at("kind"),
             json.at("backend"),
             json.at("first_backend"),
             json.at("device"),
             json.at("torch"),
             json.at("causes"),
             json.at("op_count"),
             json.at("hits"),
             json.at("reduced"),
             json.at("explanation"),
             json.at("signature").at("version"),
             json.at("signature").at("text"),
             json.at("mode"),
             json.at("config")};
}

void to_json(json& json, const Explanation& explanation) {
  const Judgement& judgement = explanation.judgement;
  json = {
      {"verdict", name_of(judgement.verdict)},
      {"reason", judgement.reason},
      {"causes", map_to_vector(explanation.causes, [](const Cause& cause) { return cause.name; })},
      {"remedies",
       map_to_vector(explanation.causes, [](const Cause& cause) { return cause.remedy; })},
      {"explanation", in_words(explanation)}};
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
                 {"eager_is_far", figures->eager_is_far}});
  }
}

std::string json_text(const json& json) {
  return json.dump(2, ' ', false, json::error_handler_t::replace) + "\n";
}

}  // namespace gradiff
