#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

namespace gradiff {

// One command's options: declare them, parse, then read them by name. It keeps Boost's headers to
// one file. Reading throws InputError for a value that does not fit.
class Options {
 public:
  struct HelpShown {};

  Options(std::vector<std::string> arguments, std::string usage);
  ~Options();

  Options& add_flag(const char* name, const char* help);
  Options& add(const char* name, const char* value_name, const char* help);
  Options& add_repeatable(const char* name, const char* value_name, const char* help);
  // Lets a short option such as `-m` stand for a long one. Call it before `parse`.
  void abbreviate(const std::string& short_form, const std::string& long_form);
  // Adds `--json` and `--help`. `operand` names what must follow the command, from one to
  // `most_operands` times. Throws HelpShown after printing the help.
  void parse(const std::string& operand = "", size_t most_operands = 0);

  bool has(const std::string& name) const;
  std::string text(const std::string& name, const std::string& otherwise = "") const;
  std::vector<std::string> texts(const std::string& name) const;
  // The first of `choices` is the default.
  std::string choice(const std::string& name, const std::vector<std::string>& choices) const;
  std::optional<uint64_t> count(const std::string& name) const;
  std::optional<double> positive_number(const std::string& name) const;

  const std::vector<std::string>& operands() const { return operands_; }
  // Takes what follows `--` out of the arguments. Call it before `parse`.
  std::vector<std::string> take_trailing();

 private:
  struct Parser;

  std::vector<std::string> arguments_;
  std::string usage_;
  std::vector<std::string> operands_;
  std::unique_ptr<Parser> parser_;
};

}  // namespace gradiff
