#include "targets.h"

#include <nlohmann/json.hpp>
#include <stdexcept>

#include "oracles/comparison.h"
#include "program/check/checker.h"
#include "program/python/lifter.h"
#include "program/text/text.h"
#include "runtime/torch/replies.h"
#include "runtime/torch/standalone.h"
#include "support/error.h"
#include "support/text.h"
#include "triage/identify/cause_files.h"
#include "triage/identify/compiler_parts.h"
#include "triage/report/wording.h"
#include "triage/store/store.h"

namespace gradiff {
namespace {

struct Message {
  Json header;
  std::string payload;
};

// Parses each line of the input as a worker's message: a JSON header, a tab and a payload. Skips a
// line whose header is not a JSON object, because gradiff's socket reader would refuse it.
std::vector<Message> messages_in(std::string_view input) {
  std::vector<Message> messages;
  for (const std::string& line : split(input, '\n')) {
    const size_t tab = std::min(line.find('\t'), line.size());
    Json header = Json::parse(line.substr(0, tab), nullptr, false);
    if (header.is_object())
      messages.push_back({std::move(header), line.substr(std::min(tab + 1, line.size()))});
  }
  return messages;
}

}  // namespace

void fuzz_programs(std::string_view input) {
  Program program;
  try {
    program = parse(input);
    check(program);
  } catch (const ProgramError&) {
    return;
  }
  if (parse(print(program)) != program) throw std::logic_error("printing changed the program");
  passes(program, Device::kCuda, Strictness::kStrict);
  lift_script(program, {});
}

void fuzz_replies(std::string_view input) {
  std::vector<Message> messages = messages_in(input);
  auto next = messages.begin();
  const auto read_run = [&] {
    Observations observed;
    for (; next != messages.end() && !is_last_reply(next->header); ++next)
      read_observation(next->header, next->payload, observed);
    read_summary(next == messages.end() ? Json::object() : next++->header, observed);
    return observed;
  };
  try {
    const Observations eager = read_run();
    const Observations compiled = read_run();
    Comparison comparison(eager, compiled);
    const Float64Sink fold = [&](const std::string& label, int run,
                                 std::span<const double> values) {
      comparison.fold(label, run, values);
    };
    for (; next != messages.end(); ++next) {
      const std::optional<Float64Request> runs = comparison.next_request();
      if (!runs) break;
      if (const auto failure = read_float64_run(next->header, next->payload, *runs, fold))
        comparison.give_up(*failure);
    }
    if (comparison.next_request()) comparison.give_up({.message = "no more runs"});
    if (comparison.needs_second_eager_run()) comparison.discount(compiled);
    in_words({comparison.judgement()});
  } catch (const GarbledReply&) {
  }
}

void fuzz_catalogue(std::string_view input) {
  try {
    const KnownCause known = read_catalogue_entry(input, "entry.prog").known;
    known.pattern.fits({Verdict::kDiverge, "a reason", Divergence{DivergenceKind::kValue}},
                       {"sum"});
    without_parts({}, known.cure.skipped_parts);
    cause_in_words(known.with_tried_cure());
  } catch (const InputError&) {
  }
}

void fuzz_findings(std::string_view input) {
  static const TemporaryFolder folder;
  static const Store store = Store::create(folder.path(), [](const std::string&) {});
  for (const char* file :
       {"findings/a/finding.json", "findings/a/notes/b.json", "runs/c.json", "coverage/d.json"})
    write_file(folder.path() / file, input);
  for (const Finding& finding : store.findings()) json_text(finding);
  json_text(store.runs());
  write_file(folder.path() / "coverage" / ("files-" + content_name("2.14") + ".json"), input);
  store.reach_by_file("2.14");
  try {
    read_json_causes(input, "known.json");
  } catch (const InputError&) {
  }
}

}  // namespace gradiff
