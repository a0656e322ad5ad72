#include "triage/report/issue_draft.h"

#include <fmt/core.h>

#include "program/constructs/values/opaque.h"
#include "support/text.h"
#include "triage/report/repro.h"
#include "triage/report/title.h"
#include "triage/report/wording.h"

namespace gradiff {
namespace {

// Wraps `text` in a Markdown code fence that is longer than any run of backticks in `text`.
std::string fenced(const std::string& text, std::string_view language) {
  std::string fence = "```";
  while (text.find(fence) != std::string::npos) fence += '`';
  return fmt::format("{0}{1}\n{2}{3}{0}\n", fence, language, text,
                     text.ends_with('\n') ? "" : "\n");
}

}  // namespace

std::string draft_issue(const Program& program, const Target& target,
                        const Explanation& explanation, const PyTorch& torch) {
  const Judgement& judgement = explanation.judgement;
  std::string text = fmt::format(
      "<!-- A draft. Run the script, search for an existing report and put it in your own words "
      "before filing. -->\n\n# [{}] {}\n\n### 🐛 Describe the bug\n\n",
      markdown_escape(explanation.first_backend),
      markdown_escape(title_of(program, target, explanation)));
  for (const std::string& paragraph : in_words(explanation))
    text += markdown_escape(paragraph) + "\n\n";
  // A PyTorch maintainer has a GPU, so the script in the issue uses real Inductor and not Triton's
  // interpreter.
  Target to_file = target;
  // The maintainer lacks the user's code, so the script does without it where it can.
  const bool shows_without_backend =
      target.is_third_party() && backend_named(explanation.first_backend).is_tried_by_doctor;
  if (shows_without_backend) to_file.backend = explanation.first_backend;
  if (!to_file.is_third_party() && custom_ops_in(program).empty()) to_file.imports.clear();
  if (target.is_interpreted()) {
    to_file.backend = name_in_torch(target.backend);
    to_file.picks_device = true;
  }
  // The repro also prints PyTorch's own accuracy check, `torch._dynamo.utils.same`, if values
  // differ. PyTorch's bug template asks for that in reports from fuzzers.
  text += fenced(
      write_repro(program, to_file, explanation, {torch.describe(), judgement.figures.has_value()}),
      "python");
  const std::optional<RaisedError>& error = judgement.divergence.value().error;
  text += "\nThe captured graphs are in graphs.txt.\n\n### Error logs\n\n" +
          fenced(error && !error->traceback.empty() ? error->traceback : judgement.reason, "");
  const TorchInfo& info = torch.info();
  return text + "\n### Versions\n\n" +
         fenced(fmt::format("{}\nPython {}\nCUDA {}", torch.describe(), info.python_version,
                            info.cuda_version.empty() ? "none" : info.cuda_version),
                "") +
         "\n<!-- Replace this with the output of: python -m torch.utils.collect_env -->\n";
}

}  // namespace gradiff
