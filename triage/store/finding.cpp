#include "triage/store/finding.h"

#include <fmt/core.h>

#include <nlohmann/json.hpp>

#include "program/text/text.h"
#include "support/containers.h"
#include "triage/explain/signature.h"
#include "triage/report/wording.h"

namespace gradiff {

using nlohmann::json;

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Setting, name, value)

void Finding::note_baseline(const VersionVerdict& baseline) {
  versions[baseline.torch] = name_of(baseline.verdict);
  on_baseline = baseline.diverges();
}

std::string Finding::state() const {
  if (!marks.empty()) return marks.back().state;
  if (!causes.empty()) return "known";
  return on_baseline ? "old" : "new";
}

Finding make_finding(const Program& program, const Target& target, const Explanation& explanation,
                     const std::string& torch_version) {
  const Judgement& judgement = explanation.judgement;
  const Divergence& divergence = judgement.divergence.value();
  const Signature signature = signature_of(program, target, divergence, explanation.cause_name(),
                                           explanation.first_backend);
  Finding finding{
      .id = signature.id(target.device),
      .title = signature.title,
      .kind = std::string(name_of(divergence.kind)),
      .backend = target.backend,
      .first_backend = explanation.first_backend,
      .device = std::string(name_of(target.device)),
      .torch = torch_version,
      .causes = map_to_vector(explanation.causes, [](const Cause& cause) { return cause.name; }),
      .op_count = op_count(program),
      .explanation = in_words(explanation),
      .blame = explanation.blame,
      .tensor = divergence.label,
      .signature_version = kSignatureVersion,
      .signature = signature.text,
      .mode = target.mode,
      .settings = target.settings,
      .reference = target.reference};
  for (const VersionVerdict& other : explanation.versions)
    finding.versions[other.torch] = name_of(other.verdict);
  return finding;
}

void rank(std::vector<Finding>& findings) {
  std::ranges::stable_sort(findings, {}, [](const Finding& finding) {
    const bool numeric = finding.kind == "gradient" || finding.kind == "value";
    const bool loud =
        finding.kind == "exception" || finding.kind == "crash" || finding.kind == "hang";
    return std::tuple(loud, finding.state() != "new", !numeric, finding.title.starts_with("NaN"),
                      -finding.hits);
  });
}

void write_case(const Path& folder, const Case& found) {
  write_file(folder / "case.prog", print(found.program));
  std::string errors = found.samples.empty() ? "" : "limit\teager\tcompiled\n";
  for (const Sample& each : found.samples)
    errors +=
        fmt::format("{:.3g}\t{:.3g}\t{:.3g}\n", each.limit, each.eager_error, each.compiled_error);
  const std::map<Path, std::string_view> texts{{"repro.py", found.repro},
                                               {"issue.md", found.issue},
                                               {"graphs.txt", found.graphs},
                                               {"errors.tsv", errors}};
  for (const auto& [name, text] : texts) {
    // An earlier case may have left one.
    text.empty() ? void(std::filesystem::remove(folder / name)) : write_file(folder / name, text);
  }
  write_file(folder / "finding.json", json_text(found.finding));
}

void to_json(json& json, const Mark& mark) {
  json = {{"format", kJsonFormat}, {"state", mark.state}, {"note", mark.note}, {"time", mark.time}};
}

void from_json(const json& json, Mark& mark) {
  mark = {json.at("state"), json.at("note"), json.at("time")};
}

void to_json(json& json, const Finding& finding) {
  json = {{"format", kJsonFormat},
          {"id", finding.id},
          {"title", finding.title},
          {"kind", finding.kind},
          {"backend", finding.backend},
          {"first_backend", finding.first_backend},
          {"interpreted", finding.target().is_interpreted()},
          {"device", finding.device},
          {"torch", finding.torch},
          {"causes", finding.causes},
          {"op_count", finding.op_count},
          {"hits", finding.hits},
          {"reduced", finding.reduced},
          {"reduction_seconds", std::round(finding.reduction_seconds * 10) / 10},
          {"explanation", finding.explanation},
          {"blame", finding.blame},
          {"versions", finding.versions},
          {"on_baseline", finding.on_baseline},
          {"tensor", finding.tensor},
          {"signature", {{"version", finding.signature_version}, {"text", finding.signature}}},
          {"mode", finding.mode},
          {"config", finding.settings},
          {"reference", finding.reference}};
}

void from_json(const json& json, Finding& finding) {
  json.at("id").get_to(finding.id);
  json.at("title").get_to(finding.title);
  json.at("kind").get_to(finding.kind);
  json.at("backend").get_to(finding.backend);
  json.at("device").get_to(finding.device);
  json.at("torch").get_to(finding.torch);
  json.at("causes").get_to(finding.causes);
  json.at("op_count").get_to(finding.op_count);
  json.at("hits").get_to(finding.hits);
  const auto optional = [&](const char* field, auto& member) {
    if (const auto found = json.find(field); found != json.end()) found->get_to(member);
  };
  optional("first_backend", finding.first_backend);
  optional("reduced", finding.reduced);
  optional("reduction_seconds", finding.reduction_seconds);
  optional("explanation", finding.explanation);
  optional("blame", finding.blame);
  optional("versions", finding.versions);
  optional("on_baseline", finding.on_baseline);
  optional("tensor", finding.tensor);
  optional("mode", finding.mode);
  optional("config", finding.settings);
  optional("reference", finding.reference);
  if (!json.contains("signature")) return;
  json["signature"].at("version").get_to(finding.signature_version);
  json["signature"].at("text").get_to(finding.signature);
}

void to_json(json& json, const Explanation& explanation) {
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

std::string json_text(const json& json) {
  return json.dump(2, ' ', false, json::error_handler_t::replace) + "\n";
}

}  // namespace gradiff
