#include "triage/calls/function_check.h"

#include "triage/calls/diagnosis.h"
#include "triage/confirm/first_backend.h"

namespace gradiff {

CheckReport check_function(Replayer& replayer, const KnownCauses& known,
                           const CheckedFunction& function) {
  CallCheck check(replayer, function.call, function.target, [](const std::string&) {});
  CheckReport report{{check.judgement()}, function.target.backend};
  if (check.judgement().verdict == Verdict::kInvalid) return report;
  if (blame_custom_op(replayer, function.call, report)) return report;
  if (!check.judgement().diverges()) {
    if (std::string how = check.how_it_was_tested(); !how.empty()) report.notes = {std::move(how)};
    if (check.was_tested_in_part()) report.warnings = report.notes;
    return report;
  }
  if (!add_origin(check, report)) return report;
  Explanation& explanation = report.explanation;
  explanation.first_backend =
      first_backend(report.backend, check.judgement().divergence.value().kind, nullptr,
                    [&](const std::string& backend) { return check.retest({backend}); });
  const auto try_cure = [&](const Cure& cure) {
    // A cure that drops an option would have to edit the user's source.
    return cure.dropped_options.empty() ? check.retest({.settings = cure.settings})
                                        : check.judgement();
  };
  std::optional<Cause> cause =
      known.recognise(check.judgement(), function.identifiers, function.torch_version, try_cure);
  // The API runs the backward pass outside autocast, as PyTorch recommends.
  const Setting outside{"torch._functorch.config.backward_pass_autocast", R"("off")"};
  if (!cause && try_cure({{outside}}).agrees()) cause = known.false_assumption(outside.value);
  if (cause) explanation.causes.push_back(*std::move(cause));
  add_workaround(check, report);
  return report;
}

}  // namespace gradiff
