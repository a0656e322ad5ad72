#include "triage/store/finding.h"

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>
#include <tuple>

#include "triage/identify/frozen_key.h"
#include "triage/identify/signature.h"

namespace gradiff {
namespace {

Symptom non_finite_symptom(const Finding& finding) {
  return {Symptom::Type::kNonFinite, finding.kind == name_of(DivergenceKind::kGradient)};
}

// Fills in `symptom` for a finding from an earlier release, which did not store that field. Only a
// wrong NaN or infinity is recovered, from the start of the signature, because `rank` looks at no
// other symptom.
void recover_symptom(Finding& finding) {
  const Symptom non_finite = non_finite_symptom(finding);
  if (finding.signature.starts_with(frozen_key(non_finite))) finding.symptom = name_of(non_finite);
}

}  // namespace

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

void rank(std::vector<Finding>& findings) {
  std::ranges::stable_sort(findings, {}, [](const Finding& finding) {
    const bool numeric = finding.kind == "gradient" || finding.kind == "value";
    const bool is_failure =
        finding.kind == "exception" || finding.kind == "crash" || finding.kind == "hang";
    const bool non_finite =
        finding.causes.empty() && finding.symptom == name_of(non_finite_symptom(finding));
    return std::tuple(is_failure, finding.kind == kMissingError, finding.state() != "new", !numeric,
                      non_finite, -finding.hits);
  });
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
          {"symptom", finding.symptom},
          {"backend", finding.backend},
          {"first_backend", finding.first_backend},
          {"stage", finding.stage.empty() ? nlohmann::json() : nlohmann::json(finding.stage)},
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
          {"reference", finding.reference},
          {"imports", finding.imports}};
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
  optional("symptom", finding.symptom);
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
  optional("imports", finding.imports);
  // Earlier releases stored no stage, but it follows from the first backend.
  if (json.value("stage", nlohmann::json()).is_string()) {
    json["stage"].get_to(finding.stage);
  } else if (!finding.first_backend.empty()) {
    finding.stage = backend_named(finding.first_backend).stage_key;
  }
  if (!json.contains("signature")) return;
  json["signature"].at("version").get_to(finding.signature_version);
  json["signature"].at("text").get_to(finding.signature);
  if (finding.symptom.empty()) recover_symptom(finding);
}

}  // namespace gradiff
