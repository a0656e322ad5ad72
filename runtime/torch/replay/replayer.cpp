#include "runtime/torch/replay/replayer.h"

#include <nlohmann/json.hpp>

#include "runtime/torch/replies.h"
#include "runtime/torch/requests.h"
#include "support/containers.h"

namespace gradiff {
namespace {

template <class T>
std::optional<T> unless_null(const Json& object, const char* field) {
  if (!object.contains(field) || object[field].is_null()) return std::nullopt;
  return object[field].get<T>();
}

ModelPlace read_place(const Json& json) {
  return {unless_null<std::string>(json, "module"),
          json.value("module_type", ""),
          json.value("op", ""),
          json.at("file"),
          json.at("line"),
          json.value("function", "")};
}

Cut read_cut(const Json& reply) {
  const auto read_piece = [](const Json& json) {
    return Piece{json.at("id"), {json.at("first"), json.at("end")}};
  };
  return {map_to_vector(reply.at("pieces"), read_piece), reply.at("untested")};
}

Json fields_of(const CompilerChange& change) {
  Json fields = backend_fields({change.backend}, 0);
  fields.update(
      {{"settings", to_json(change.settings)}, {"dropped_options", change.dropped_options}});
  if (const auto& excluded = change.excluded) {
    fields["dropped_options"].push_back("fullgraph");
    fields["disabled"] = {{"identity", excluded->identity},
                          {"function", excluded->function},
                          {"file", excluded->file},
                          {"line", excluded->line}};
  }
  return fields;
}

}  // namespace

CapturedCall read_captured_call(const Json& json) {
  return {json.at("id"),
          json.at("name"),
          read_place(json.at("place")),
          json.at("elements"),
          json.value("ops", 0),
          json.value("step", size_t{0}),
          unless_null<size_t>(json, "backward_step")};
}

class Replayer::ReplayTrial final : public Trial {
 public:
  ReplayTrial(Replayer& replayer, SubjectId subject, int light_runs)
      : replayer_(replayer), subject_(subject), light_runs_(light_runs) {}

  Observations run(Side side) override {
    Observations observed = replayer_.observe(subject_, side, !has_samples_);
    has_samples_ = has_samples_ || side == Side::kCompiled;
    return observed;
  }

  std::optional<Failure> run_in_float64(const Float64Request& all,
                                        const Float64Sink& sink) override {
    std::optional<Failure> raised;
    for (Float64Request runs = all; runs.first_run < all.end_run; runs.first_run = runs.end_run) {
      size_t received = 0;
      // The Python process makes as many of the runs at once as fit in memory, and says how many.
      const auto listen = [&](const Json& message, const std::string& payload) {
        if (message.at("type") == "runs") return void(runs.end_run = message.at("end"));
        if (auto failure = read_float64_run(message, payload, runs, sink)) raised = failure;
        received += message["type"] == "step" ? 0 : 1;
      };
      replayer_.ask("run", subject_,
                    {{"side", "float64"},
                     {"runs", {runs.first_run, all.end_run}},
                     {"labels", all.labels},
                     {"has_light_noise", all.end_run <= light_runs_}},
                    listen);
      if (received != all.labels.size())
        return raised.value_or(Failure{.message = "it took another path than the eager run"});
    }
    return std::nullopt;
  }

 private:
  Replayer& replayer_;
  SubjectId subject_;
  int light_runs_;
  bool has_samples_ = false;
};

Json Replayer::ask(const char* action, SubjectId subject, Json fields, const Listener& listen) {
  if (!death_.empty()) throw ReplayError(death_);
  if (fields.is_null()) fields = Json::object();
  fields.update({{"op", "replay"}, {"action", action}, {"subject", subject}});
  Json done;
  if (const std::optional<Failure> failure = exchange_(fields, listen, done)) {
    death_ = "the replay ended with " + describe(*failure);
    throw ReplayError(death_);
  }
  if (done.contains("error")) throw ReplayError(done.value("error", ""));
  return done;
}

Observations Replayer::observe(SubjectId subject, Side side, bool picks_samples) {
  Observations observed;
  const auto listen = [&](const Json& message, std::string& payload) {
    read_observation(message, payload, observed);
  };
  const Json request{{"side", name_of(side)}, {"picks_samples", picks_samples}};
  read_summary(ask("run", subject, request, listen), observed);
  return observed;
}

std::unique_ptr<Trial> Replayer::trial(SubjectId subject, int light_runs) {
  return std::make_unique<ReplayTrial>(*this, subject, light_runs);
}

Observations Replayer::run_compiled(SubjectId subject) {
  return observe(subject, Side::kCompiled, false);
}

void Replayer::forget(const std::vector<SubjectId>& subjects) {
  if (!subjects.empty()) ask("forget", subjects[0], {{"subjects", subjects}});
}

SubjectId Replayer::vary(SubjectId call, const CompilerChange& change) {
  return ask("vary", call, fields_of(change)).at("id");
}

SubjectId Replayer::without_backend(SubjectId call) {
  return ask("without_backend", call, {}).at("id");
}

SubjectId Replayer::with_errors_of(SubjectId call, const Piece& piece) {
  return ask("with_errors_of", call, {{"piece", piece.id}}).at("id");
}

std::vector<GraphOp> Replayer::ops(SubjectId call) {
  return map_to_vector(ask("ops", call, {}).at("ops"), [](const Json& op) {
    return GraphOp{read_place(op), op.at("bytes"), op.at("is_under_autocast"),
                   op.at("is_in_checkpoint")};
  });
}

Cut Replayer::cut(SubjectId call, const std::vector<OpRange>& ranges, CutOptions options) {
  Json pairs = Json::array();
  for (const OpRange& range : ranges) pairs.push_back({range.first, range.end});
  return read_cut(ask("cut", call,
                      {{"ranges", pairs},
                       {"quick_build", options.quick_build},
                       {"allows_half_backward", options.allows_half_backward}}));
}

Cut Replayer::compile_alone(SubjectId call, const Piece& piece, const CompilerChange& change) {
  Json fields = fields_of(change);
  fields["piece"] = piece.id;
  return read_cut(ask("compile_alone", call, fields));
}

int Replayer::op_behind(const Piece& piece, const std::string& label) {
  return ask("op_behind", piece.id, {{"label", label}}).at("op");
}

std::string Replayer::program_text(const Piece& piece, ProgramInputs inputs) {
  const Json fields{{"has_real_values", inputs == ProgramInputs::kReal},
                    {"widens", inputs == ProgramInputs::kSeededInFloat32}};
  return ask("program", piece.id, fields).at("text");
}

std::vector<CapturedCall> Replayer::calls_of_submodules(SubjectId call) {
  return map_to_vector(ask("submodules", call, {}).at("calls"), read_captured_call);
}

std::optional<int> Replayer::first_op_unlike_eager(SubjectId call) {
  return unless_null<int>(ask("op_unlike_eager", call, {}), "op");
}

std::vector<Exclusion> Replayer::exclusions(SubjectId call, SubjectId inner,
                                            std::optional<int> op) {
  const Json reply =
      ask("exclusions", call, {{"inner", inner}, {"index", op ? Json(*op) : Json()}});
  return map_to_vector(reply.at("candidates"), [&](const Json& json) {
    return Exclusion{
        json.value("module", ""),   json.value("owner", ""), json.value("identity", uint64_t{0}),
        json.value("function", ""), json.value("file", ""),  json.value("line", 0),
        reply.at("is_fullgraph")};
  });
}

std::optional<PlacedCustomOpFault> Replayer::check_custom_ops(SubjectId call) {
  const Json reply = ask("check_custom_ops", call, {});
  const std::optional<CustomOpFault> fault = read_custom_op_fault(reply);
  if (!fault) return std::nullopt;
  return PlacedCustomOpFault{*fault, reply["fault"].at("part"), read_place(reply["fault"])};
}

std::string Replayer::source_of_backend(SubjectId call) {
  return ask("source_of_backend", call, {}).at("source");
}

}  // namespace gradiff
