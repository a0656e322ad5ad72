#include "triage/calls/check_report.h"

#include <fmt/core.h>

#include <nlohmann/json.hpp>

#include "support/containers.h"
#include "support/text.h"
#include "triage/report/wording.h"

namespace gradiff {
namespace {

// Returns a phrase such as "in the module h.1.mlp (GPT2MLP), at model.py:20".
std::string where_in_the_model(const ModelPlace& place) {
  std::vector<std::string> parts;
  if (place.module && !place.module->empty()) {
    parts.push_back(fmt::format("in the module {} ({})", *place.module, place.module_type));
  } else if (place.module) {
    parts.push_back("in " + place.module_type + " itself");
  } else if (!place.function.empty()) {
    parts.push_back("in " + place.function);
  }
  if (!place.file.empty()) parts.push_back(fmt::format("at {}:{}", place.file, place.line));
  return parts.empty() ? "in the compiled call" : join(parts);
}

std::string how_a_piece_showed_it(const Origin& origin) {
  constexpr size_t kMostListed = 8;
  if (origin.together.empty())
    return "That op is wrong even when it is cut off from the others and given eager's values.";
  const auto name = [](const ModelPlace& each) {
    return fmt::format("{} (line {})", each.op, each.line);
  };
  return fmt::format(
      "It takes {} together, which are wrong when they are cut off from the others and given "
      "eager's values{}.",
      counted(origin.together.size(), "op"),
      origin.together.size() > kMostListed ? ""
                                           : ": " + join(map_to_vector(origin.together, name)));
}

std::string origin_in_words(const Origin& origin) {
  const ModelPlace& place = origin.place;
  const std::string where = where_in_the_model(place);
  const std::string op_and_pass =
      fmt::format("{} of {}", origin.is_in_backward ? "backward" : "forward", place.op);
  switch (origin.evidence) {
    case Origin::Evidence::kPiece:
      return fmt::format("Origin: the {}, {}. {}", op_and_pass, where,
                         how_a_piece_showed_it(origin));
    case Origin::Evidence::kDynamo:
      return fmt::format(
          "Origin: {}{}. The graph that Dynamo captures there is wrong even when it runs eagerly, "
          "so no backend is to blame.{}",
          place.op.empty() ? "" : "the " + op_and_pass + ", ", where,
          origin.is_line_guessed ? " The line within that function is a guess." : "");
    case Origin::Evidence::kCheckpoint:
      return fmt::format(
          "Origin: probably a checkpoint, since the ops are right without theirs. The first op in "
          "one is {}, {}.",
          place.op, where);
    case Origin::Evidence::kCustomOp:
      return fmt::format("Origin: the {} of your op {}, {}.", origin.part, place.op, where);
    default:
      return fmt::format(
          "Origin: somewhere {}. No part of that call shows it when compiled afresh, so it may "
          "depend on earlier calls, on dynamic shapes or on code outside the call.",
          where);
  }
}

nlohmann::json origin_json(const Origin& origin) {
  const ModelPlace& place = origin.place;
  const auto or_null = [](const std::string& text) {
    return text.empty() ? nlohmann::json() : nlohmann::json(text);
  };
  return {{"module", place.module ? nlohmann::json(*place.module) : nlohmann::json()},
          {"op", or_null(place.op)},
          {"file", or_null(place.file)},
          {"line", place.line},
          {"phase", origin.is_in_backward ? "backward" : "forward"},
          {"confirmed", origin.evidence != Origin::Evidence::kNone &&
                            origin.evidence != Origin::Evidence::kCheckpoint &&
                            !origin.is_line_guessed}};
}

}  // namespace

std::vector<std::string> in_words(const CheckReport& report) {
  std::vector<std::string> paragraphs = in_words(report.explanation);
  if (report.origin) paragraphs.push_back(origin_in_words(*report.origin));
  if (report.workaround) {
    paragraphs.push_back(
        fmt::format("Workaround, tried and seen to work: {}:", report.workaround->description));
  }
  return paragraphs;
}

void to_json(nlohmann::json& json, const CheckReport& report) {
  json = report.explanation;
  json.update({{"explanation", in_words(report)},
               {"backend", report.backend},
               {"notes", report.notes},
               {"steps", report.steps}});
  if (report.explanation.judgement.diverges())
    json["origin"] = report.origin ? origin_json(*report.origin) : nlohmann::json();
  if (!report.warnings.empty()) json["warnings"] = report.warnings;
  if (report.workaround) {
    json["workaround"] = {{"description", report.workaround->description},
                          {"lines", report.workaround->lines}};
  }
}

}  // namespace gradiff
