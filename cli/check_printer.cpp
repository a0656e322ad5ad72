#include "cli/check_printer.h"

#include <fmt/core.h>

#include "support/text.h"

namespace gradiff {
namespace {

Colour colour_of(const Judgement& judgement) {
  if (judgement.agrees()) return Colour::kGreen;
  return judgement.diverges() ? Colour::kRed : Colour::kYellow;
}

}  // namespace

void CheckPrinter::show(const CheckReport& report) {
  const Judgement& judgement = report.explanation.judgement;
  if (shown_.empty()) {
    const std::string verdict(name_of(judgement.verdict));
    output_.say(fmt::format("{}: {} ({}PyTorch {})", printable(script_),
                            output_.results.paint(colour_of(judgement), verdict),
                            names_backend_ ? report.backend + ", " : "", torch_));
  }
  const auto show_new = [&](const std::vector<std::string>& paragraphs) {
    for (const std::string& paragraph : paragraphs) {
      if (shown_.insert(paragraph).second) output_.say_paragraphs({paragraph});
    }
  };
  show_new(in_words(report));
  // Code is not wrapped, so that it can be pasted.
  for (const std::string& line : report.workaround.value_or(Workaround{}).lines) {
    if (shown_.insert(line).second) output_.say("      " + printable(line));
  }
  show_new(report.notes);
}

}  // namespace gradiff
