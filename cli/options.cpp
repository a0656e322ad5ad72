#include "cli/options.h"

#include <fmt/core.h>
#include <fmt/ostream.h>

#include <algorithm>
#include <boost/program_options.hpp>
#include <cmath>

#include "support/containers.h"
#include "support/error.h"
#include "support/numbers.h"
#include "support/text.h"

namespace gradiff {
namespace {

namespace po = boost::program_options;

}  // namespace

struct Options::Parser {
  static constexpr unsigned kHelpWidth = 100;

  po::options_description declared{"Options", kHelpWidth, kHelpWidth * 2 / 3};
  po::variables_map given;
};

Options::Options(std::vector<std::string> arguments, std::string usage)
    : arguments_(std::move(arguments)),
      usage_(std::move(usage)),
      parser_(std::make_unique<Parser>()) {}

Options::~Options() = default;

Options& Options::add_flag(const char* name, const char* help) {
  parser_->declared.add_options()(name, help);
  return *this;
}

Options& Options::add(const char* name, const char* value_name, const char* help) {
  parser_->declared.add_options()(name, po::value<std::string>()->value_name(value_name), help);
  return *this;
}

Options& Options::add_repeatable(const char* name, const char* value_name, const char* help) {
  parser_->declared.add_options()(
      name, po::value<std::vector<std::string>>()->value_name(value_name), help);
  return *this;
}

void Options::abbreviate(const std::string& short_form, const std::string& long_form) {
  std::ranges::replace(arguments_, short_form, long_form);
}

void Options::parse(const std::string& operand, size_t most_operands) {
  add_flag("json", "print the result as one JSON object, and send other text to standard error");
  add_flag("help", "show this help");
  abbreviate("-h", "--help");
  try {
    // Boost must not accept an abbreviation such as `--back` for `--backend`, because an option
    // added in a future release could make it ambiguous. Short options are off so that a value may
    // start with a dash, as in `--ops -conv2d`.
    const int style = po::command_line_style::allow_long |
                      po::command_line_style::long_allow_adjacent |
                      po::command_line_style::long_allow_next;
    const po::parsed_options parsed =
        po::command_line_parser(arguments_).options(parser_->declared).style(style).run();
    po::store(parsed, parser_->given);
    operands_ = po::collect_unrecognized(parsed.options, po::include_positional);
  } catch (const po::unknown_option& error) {
    const auto names = map_to_vector(parser_->declared.options(),
                                     [](const auto& each) { return "--" + each->long_name(); });
    throw InputError(error.what() + suggestion(split(error.get_option_name(), '=')[0], names));
  } catch (const po::error& error) {
    throw InputError(error.what());
  }
  if (has("help")) {
    fmt::print("{}\n{}", usage_, fmt::streamed(parser_->declared));
    throw HelpShown();
  }
  if (operands_.size() > most_operands)
    throw InputError(fmt::format("unexpected argument '{}'", printable(operands_[most_operands])));
  if (operands_.empty() && most_operands > 0 && !operand.empty())
    throw InputError(fmt::format("expected {}; see --help", operand));
}

bool Options::has(const std::string& name) const { return parser_->given.count(name) > 0; }

std::string Options::text(const std::string& name, const std::string& otherwise) const {
  return has(name) ? parser_->given[name].as<std::string>() : otherwise;
}

std::vector<std::string> Options::texts(const std::string& name) const {
  return has(name) ? parser_->given[name].as<std::vector<std::string>>()
                   : std::vector<std::string>{};
}

std::string Options::choice(const std::string& name,
                            const std::vector<std::string>& choices) const {
  std::string value = text(name, choices[0]);
  if (contains(choices, value)) return value;
  throw InputError(
      fmt::format("--{}: expected one of {}, not '{}'", name, join(choices), printable(value)));
}

std::optional<uint64_t> Options::count(const std::string& name) const {
  if (!has(name)) return std::nullopt;
  if (const auto number = read_whole<uint64_t>(text(name))) return number;
  throw InputError(
      fmt::format("--{}: expected a whole number, not '{}'", name, printable(text(name))));
}

std::optional<double> Options::positive_number(const std::string& name) const {
  if (!has(name)) return std::nullopt;
  const auto number = read_whole<double>(text(name));
  if (number && *number > 0 && std::isfinite(*number)) return number;
  throw InputError(
      fmt::format("--{}: expected a positive number, not '{}'", name, printable(text(name))));
}

std::vector<std::string> Options::take_trailing() {
  const auto separator = std::ranges::find(arguments_, "--");
  if (separator == arguments_.end()) return {};
  std::vector<std::string> trailing(separator + 1, arguments_.end());
  arguments_.erase(separator, arguments_.end());
  return trailing;
}

}  // namespace gradiff
