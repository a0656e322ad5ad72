#pragma once

// A thin wrapper around Boost.Program_options, so that the commands need not include Boost's
// headers, which are slow to compile.

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

namespace gradiff {

// A command declares its options, calls `parse`, and then reads the options by name. Reading throws
// InputError for a value of the wrong form.
class Options {
 public:
  struct HelpShown {};

  Options(std::vector<std::string> arguments, std::string usage);
  ~Options();

  Options& add_flag(const char* name, const char* help);
  Options& add(const char* name, const char* value_name, const char* help);
  Options& add_repeatable(const char* name, const char* value_name, const char* help);
  // Lets a short option such as `-m` stand for a long one. This must be called before `parse`.
  void abbreviate(const std::string& short_form, const std::string& long_form);
  // Adds `--json` and `--help`, and parses the arguments. The command takes from 1 to
  // `most_operands` positional arguments, or none if that is 0. `operand` describes one for error
  // messages, as in "a .prog file", and is empty if all may be left out. For `--help`, this prints
  // the help and throws HelpShown.
  void parse(const std::string& operand = "", size_t most_operands = 0);

  bool has(const std::string& name) const;
  std::string text(const std::string& name, const std::string& otherwise = "") const;
  std::vector<std::string> texts(const std::string& name) const;
  // Reads an option whose value must be one of `choices`. The first choice is the default.
  std::string choice(const std::string& name, const std::vector<std::string>& choices) const;
  std::optional<uint64_t> count(const std::string& name) const;
  std::optional<double> positive_number(const std::string& name) const;

  const std::vector<std::string>& operands() const { return operands_; }
  // Removes and returns the arguments that follow `--`. This must be called before `parse`.
  std::vector<std::string> take_trailing();

 private:
  struct Parser;

  std::vector<std::string> arguments_;
  std::string usage_;
  std::vector<std::string> operands_;
  std::unique_ptr<Parser> parser_;
};

}  // namespace gradiff
