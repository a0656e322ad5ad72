#include "program/python/python_names.h"

#include <gmock/gmock.h>

#include <map>
#include <set>

#include "generators/generate.h"
#include "program/ir/edit.h"
#include "programs.h"
#include "runtime/torch/standalone.h"
#include "support/text.h"
#include "triage/report/repro.h"

namespace gradiff {
namespace {

// Every name in this test's programs starts with this prefix. Any other identifier in the Python
// that gradiff writes for them must therefore come from gradiff itself.
constexpr std::string_view kStem = "zq";

bool is_name_character(char c) {
  return std::isalnum(static_cast<unsigned char>(c)) != 0 || c == '_';
}

// Returns the index just past the Python string literal that starts at index `at`.
size_t end_of_string(const std::string& source, size_t at) {
  const std::string triple(3, source[at]);
  const std::string quote = source.compare(at, 3, triple) == 0 ? triple : triple.substr(2);
  for (at += quote.size(); source.compare(at, quote.size(), quote) != 0; ++at) {
    if (source[at] == '\\') ++at;
  }
  return at + quote.size();
}

// Adds the keywords and variable names in the Python `source` to `found`. Skips attributes, the
// names of keyword arguments, numbers, strings and comments.
void collect_identifiers(const std::string& source, std::set<std::string>& found) {
  for (size_t at = 0; at < source.size();) {
    if (source[at] == '"' || source[at] == '\'') {
      at = end_of_string(source, at);
    } else if (source[at] == '#') {
      at = source.find('\n', at);
    } else if (!is_name_character(source[at])) {
      ++at;
    } else {
      const size_t start = at;
      while (is_name_character(source[at])) ++at;
      const bool is_attribute = start > 0 && source[start - 1] == '.';
      const bool is_prefix_or_keyword_argument =
          std::string_view("\"'=").find(source[at]) != std::string_view::npos;
      if (!is_attribute && !is_prefix_or_keyword_argument && std::isdigit(source[start]) == 0)
        found.insert(source.substr(start, at - start));
    }
  }
}

std::set<std::string> identifiers_in_scripts_and_repros() {
  const std::vector<Target> targets{
      {"inductor", Device::kCuda, "reduce-overhead"}, {.reference = "torch"}, {"inductor_triton"}};
  std::set<std::string> found;
  Program program;
  for (uint64_t index = 0; index < 300; ++index) {
    Rng rng = rng_for(3, index);
    program = generate(Selection(), rng).program;
    renumber(program, std::string(kStem));
    collect_identifiers(lift_script(program, targets[index % 2]), found);
  }
  const std::vector<Witness> witnesses{witness::Outcome{false},
                                       witness::Outcome{true},
                                       witness::Element{{0}, 1},
                                       witness::Element{{0}, 0},
                                       witness::Scale{1},
                                       witness::Distance{1},
                                       witness::Precision{DType::kBF16},
                                       witness::Property{"t.dtype"},
                                       witness::Alias{"zqx0"},
                                       witness::State{"min(torch.is_grad_enabled(), 1)"}};
  for (const Witness& witness : witnesses) {
    const Explanation explanation{
        {Verdict::kDiverge, "wrong", Divergence{DivergenceKind::kHang, {}, "zqx0", 0, witness}}};
    for (const Target& target : targets)
      collect_identifiers(write_repro(program, target, explanation, {"", true}), found);
  }
  std::erase_if(found, [](const std::string& name) { return name.starts_with(kStem); });
  return found;
}

// `python_name` turns a name in a program into a Python identifier, and may add a prefix or a
// suffix. Returns the names that it could conceivably turn into `identifier`.
std::vector<Name> names_that_may_become(const std::string& identifier) {
  std::vector<Name> names{identifier, identifier.substr(0, identifier.size() - 1)};
  if (identifier.starts_with("user")) names.push_back(identifier.substr(4));
  return names;
}

TEST(PythonNames, NeverEqualAnIdentifierOfTheLiftedSourceOrOfARepro) {
  const std::set<std::string> identifiers = identifiers_in_scripts_and_repros();
  ASSERT_THAT(identifiers,
              testing::IsSupersetOf({"_out", "_g", "ctx", "Float64", "give_up", "lambda"}));
  for (const std::string& identifier : identifiers) {
    for (const Name& name : names_that_may_become(identifier))
      EXPECT_NE(python_name(name), identifier);
  }
}

TEST(PythonNames, StayDifferentFromEachOtherAndFromModuleClasses) {
  const std::vector<std::string> pieces{"_", "user", "v", "x", "lambda", "_module", "module"};
  std::set<Name> names(pieces.begin(), pieces.end());
  for (int length = 2; length <= 5; ++length) {
    for (const Name& name : std::set(names)) {
      for (const std::string& piece : pieces) names.insert(name + piece);
    }
  }
  std::map<std::string, Name> owners;
  for (const Name& name : names) {
    for (const std::string& spelled : {python_name(name), module_class_name(name)}) {
      ASSERT_TRUE(owners.emplace(spelled, name).second) << name << " and " << owners[spelled];
      ASSERT_FALSE(spelled.starts_with('_')) << name;
    }
  }
}

TEST(PythonNames, LeaveTheAttributesOfAModuleAlone) {
  const std::string script = lift_script(program_of(R"(
state_dict = tensor(f32, [2], normal, seed=1)
training = tensor(f32, [2], normal, seed=2, parameter)
def net() module {
  y = add(state_dict, training)
  return y
}
out = net())"),
                                         {});
  EXPECT_THAT(script,
              testing::HasSubstr(R"(self.register_buffer("buffer_state_dict", state_dict))"));
  EXPECT_THAT(script, testing::HasSubstr("self.param_training = training"));
  EXPECT_THAT(script, testing::Not(testing::ContainsRegex("self\\.(state_dict|training)")));
}

}  // namespace
}  // namespace gradiff
