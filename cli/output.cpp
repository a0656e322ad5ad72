#include "cli/output.h"

#include <unistd.h>

#include <nlohmann/json.hpp>

#include "support/text.h"
#include "triage/store/finding.h"

namespace gradiff {

Output::Output(const Options& options)
    : json(options.has("json")),
      results(json ? STDERR_FILENO : STDOUT_FILENO),
      progress(STDERR_FILENO) {}

void Output::say(std::string_view text) {
  progress.clear_status();
  results.say(text);
}

void Output::say_paragraphs(const std::vector<std::string>& paragraphs) {
  constexpr size_t kWidth = 100;
  for (const std::string& paragraph : paragraphs) say(wrap(printable(paragraph), kWidth, "  "));
}

std::function<void(const std::string&)> Output::warner() {
  return [this](const std::string& text) {
    if (warnings.insert(text).second) progress.say(printable(text));
  };
}

void print_json(nlohmann::json object) {
  object["format"] = kJsonFormat;
  print_text(json_text(object));
}

}  // namespace gradiff
