#include "program/python_names.h"

#include <set>
#include <string_view>

#include "program/distributions.h"
#include "support/text.h"

namespace gradiff {
namespace {

constexpr std::string_view kClassSuffix = "_module";

bool is_reserved(const std::string& name) {
  static const std::set<std::string> reserved = [] {
    const std::vector<std::string> words = split(
        // Python's keywords, and the builtins that lifted source calls.
        "and as assert async await break class continue del elif else except finally for from "
        "global if import in is lambda nonlocal not or pass raise try while with yield "
        "Exception IndexError RuntimeError abs float int len print repr staticmethod str super "
        "type "
        // What lifted source and repros define.
        "F checkpoint compiled ctx device eager grads main observe rand results run self sys torch "
        // Attributes of torch.nn.Module.
        "apply buffers children compile cpu cuda double eval forward half modules parameters to "
        "train training",
        ' ');
    std::set<std::string> all(words.begin(), words.end());
    for (const Distribution& distribution : distributions()) all.insert(distribution.name);
    return all;
  }();
  return reserved.contains(name) || name.ends_with(kClassSuffix);
}

}  // namespace

std::string python_name(const Name& name) {
  // Python mangles or reserves names that start with underscores, and the lifter's own start so.
  if (name.starts_with('_')) return "v" + name + "_module_";
  return is_reserved(name.substr(0, name.find_last_not_of('_') + 1)) ? name + "_" : name;
}

std::string module_class_name(const Name& name) {
  return python_name(name) + std::string(kClassSuffix);
}

}  // namespace gradiff
