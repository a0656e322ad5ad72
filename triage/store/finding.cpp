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
// wrong NaN or infinity is recovered, from the start of the signature, because no other
// symptom bears on the finding's harm.
void recover_symptom(Finding& finding) {
  const Symptom non_finite = non_finite_symptom(finding);
  if (finding.signature.starts_with(frozen_key(non_finite))) finding.symptom = name_of(non_finite);
}

// Estimates the harm of a finding from an earlier release, which did not store that field.
Harm estimated_harm(const Finding& finding) {
  const bool is_non_finite =
      finding.causes.empty() && finding.symptom == name_of(non_finite_symptom(finding));
  return is_non_finite ? Harm::kCornerCase : harm_of_kind(finding.kind);
}

}  // namespace

using nlohmann::json;

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Setting, name, value)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(RaisedError, type, message, traceback, function)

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
    return std::tuple(finding.state() != "new", finding.harm, -finding.hits);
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
          {"python", finding.python},
          {"causes", finding.causes},
          {"link", finding.link},
          {"seen_in", finding.seen_in},
          {"harm", name_of(finding.harm)},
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
  if (finding.error) json["exception"] = *finding.error;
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
  optional("python", finding.python);
  optional("link", finding.link);
  optional("seen_in", finding.seen_in);
  if (json.contains("exception")) finding.error = json["exception"].get<RaisedError>();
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
  if (json.contains("signature")) {
    json["signature"].at("version").get_to(finding.signature_version);
    json["signature"].at("text").get_to(finding.signature);
    if (finding.symptom.empty()) recover_symptom(finding);
  }
  finding.harm = find_harm(json.value("harm", "")).value_or(estimated_harm(finding));
}

}  // namespace gradiff
