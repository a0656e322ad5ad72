#include "triage/report/issue_draft.h"

#include <fmt/core.h>

#include "support/text.h"
#include "triage/explain/signature.h"
#include "triage/report/repro.h"
#include "triage/report/wording.h"

namespace gradiff {
namespace {

// With a fence longer than any in `text`.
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
  const Divergence& divergence = judgement.divergence.value();
  const Signature signature = signature_of(program, target, divergence, explanation.cause_name(),
                                           explanation.first_backend);
  std::string text = fmt::format(
      "<!-- A draft. Run the script, search for an existing report and put it in your own words "
      "before filing. -->\n\n# [{}] {}\n\n### 🐛 Describe the bug\n\n",
      markdown_escape(explanation.first_backend), markdown_escape(signature.title));
  for (const std::string& paragraph : in_words(explanation))
    text += markdown_escape(paragraph) + "\n\n";
  // A maintainer has a GPU, and no use for the interpreter's stand-ins.
  Target to_file = target;
  if (target.is_interpreted()) {
    to_file.backend = name_in_torch(target.backend);
    to_file.picks_device = true;
  }
  // The template asks this comparison of fuzzers' reports.
  text += fenced(
      write_repro(program, to_file, explanation, {torch.describe(), judgement.figures.has_value()}),
      "python");
  text += "\nThe captured graphs are in graphs.txt.\n\n### Error logs\n\n" +
          fenced(judgement.reason, "");
  const TorchInfo& info = torch.info();
  return text + "\n### Versions\n\n" +
         fenced(fmt::format("{}\nPython {}\nCUDA {}", torch.describe(), info.python_version,
                            info.cuda_version.empty() ? "none" : info.cuda_version),
                "") +
         "\n<!-- Replace this with the output of: python -m torch.utils.collect_env -->\n";
}

}  // namespace gradiff
