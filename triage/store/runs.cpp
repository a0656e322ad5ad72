#include "triage/store/runs.h"

#include <nlohmann/json.hpp>

#include "triage/store/formats.h"

namespace gradiff {
namespace {

template <class Visit>
void for_each_count(Visit visit) {
  visit("programs", &Counts::programs);
  visit("valid", &Counts::valid);
  visit("rejected", &Counts::rejected);
  visit("compiles", &Counts::compiles);
  visit("compiled_ops", &Counts::compiled_ops);
  visit("comparisons", &Counts::comparisons);
  visit("inconclusive", &Counts::inconclusive);
  visit("not_compiled", &Counts::not_compiled);
  visit("skipped", &Counts::skipped);
  visit("flaky", &Counts::flaky);
  visit("restarts", &Counts::restarts);
  visit("job_seconds", &Counts::job_seconds);
  visit("torch_seconds", &Counts::torch_seconds);
  visit("judging_seconds", &Counts::judging_seconds);
  visit("triage_seconds", &Counts::triage_seconds);
}

}  // namespace

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Run::Moment, seconds, programs, lines, findings)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Tested, torch, engines, backends)

Counts& Counts::operator+=(const Counts& other) {
  for_each_count([&](const char*, auto member) { this->*member += other.*member; });
  for (const auto& [backend, count] : other.conclusive) conclusive[backend] += count;
  for (const auto& [op, count] : other.declined) declined[op] += count;
  return *this;
}

void to_json(nlohmann::json& json, const Counts& counts) {
  for_each_count([&](const char* name, auto member) { json[name] = counts.*member; });
  json["conclusive"] = counts.conclusive;
  json["declined"] = counts.declined;
}

void from_json(const nlohmann::json& json, Counts& counts) {
  for_each_count(
      [&](const char* name, auto member) { counts.*member = json.value(name, counts.*member); });
  counts.declined = json.value("declined", counts.declined);
  const uint64_t others = counts.inconclusive + counts.not_compiled + counts.skipped;
  if (json.contains("conclusive")) {
    json["conclusive"].get_to(counts.conclusive);
  } else if (counts.comparisons > others) {
    counts.conclusive["unknown"] = counts.comparisons - others;
  }
}

void to_json(nlohmann::json& json, const Run& run) {
  json = {{"format", kJsonFormat},  {"id", run.id},         {"started", run.started},
          {"seconds", run.seconds}, {"counts", run.counts}, {"history", run.history},
          {"tested", run.tested}};
}

void from_json(const nlohmann::json& json, Run& run) {
  run = {json.at("id"),     json.at("started"), json.at("seconds"),
         json.at("counts"), json.at("history"), json.value("tested", Tested{})};
}

}  // namespace gradiff
