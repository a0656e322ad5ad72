#include "program/constructs/values/opaque.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cctype>

#include "program/check/checker.h"
#include "program/language/table.h"
#include "program/python/python_names.h"
#include "program/python/writer.h"
#include "support/containers.h"
#include "support/text.h"

namespace gradiff {
namespace {

// A program names no device, so this constant stands for the device that the program runs on.
constexpr std::string_view kTargetDevice = "target.device";

constexpr std::array kLayoutConstants{"torch.contiguous_format", "torch.channels_last",
                                      "torch.channels_last_3d", "torch.preserve_format",
                                      "torch.strided"};

// The modules whose functions may be opaque ops. Other namespaces of `torch.ops` hold ops that work
// on raw memory, communicate with other processes or call their arguments.
constexpr std::array kOpModules{
    "torch",         "torch.Tensor", "torch.nn.functional",  "torch.fft",      "torch.linalg",
    "torch.special", "torch.masked", "torch.signal.windows", "torch.ops.aten", "torch.ops.prims"};

// An op in any other namespace of `torch.ops` counts as a custom op. The worker runs such an op
// only if the user's own `--import` has defined it.
constexpr std::array kPyTorchsNamespaces{"aten", "prims", "prim", "inductor", "higher_order"};

// A function with one of these words in its name uses files or raw memory, runs code that it is
// given, or changes the state of the process.
constexpr std::array kUnsafeWords{
    "apply",  "cache", "compile", "file",    "fork",    "get",     "handle", "import",   "ir",
    "load",   "map",   "map2",    "nesting", "parse",   "print",   "ptr",    "register", "save",
    "script", "seed",  "set",     "share",   "storage", "threads", "use",    "vital",    "warn"};

// Returns the function's own name, which for `torch.ops.aten.add_.Tensor` is "add_". Throws
// RuleError unless a file may call the function. Before it runs a program, the worker also asks
// PyTorch whether each such function is an op.
std::string require_tensor_function(const std::string& callable) {
  std::vector<std::string> parts = split(callable, '.');
  const bool is_registered = callable.starts_with("torch.ops.");
  const bool names_an_overload = is_registered && parts.size() == 5;
  if (names_an_overload) parts.pop_back();
  std::string name = std::move(parts.back());
  parts.pop_back();
  require(contains(kOpModules, join(parts, ".")),
          "an op of " + join({kOpModules.begin(), kOpModules.end()}));
  const bool is_op_name = is_registered ? callable.find(".__") == std::string::npos
                                        : std::islower(static_cast<unsigned char>(name.at(0))) != 0;
  const auto is_unsafe = [](const std::string& word) { return contains(kUnsafeWords, word); };
  require(is_op_name && std::ranges::none_of(split(name, '_'), is_unsafe),
          "a public function that only computes with tensors, since a file may call nothing else");
  return name;
}

// Throws RuleError if a string argument of an opaque op holds anything but letters, digits and the
// punctuation that `einsum` needs. Slashes are refused so that a string cannot be a path into
// another folder.
void require_plain_texts(const Value& value) {
  if (value.is<Value::List>()) std::ranges::for_each(value.as<Value::List>(), require_plain_texts);
  const auto is_plain = [](unsigned char c) {
    return std::isalnum(c) != 0 || std::string_view("_ ,.->").find(c) != std::string_view::npos;
  };
  require(!value.is<Word>() || std::ranges::all_of(value.word(), is_plain),
          "text of letters, digits, spaces and _ , . - >");
}

// Encodes a tensor type as the list [dtype, shape], so that it can be stored among a statement's
// arguments. A missing type becomes `none`.
Value encoded(const std::optional<TensorType>& type) {
  return type ? Value(Value::List{type->dtype, type->shape}) : kNone;
}

TensorType decoded(const Value& type) {
  const auto& parts = type.as<Value::List>();
  return {find_dtype(parts[0].word()).value(),
          map_to_vector(parts[1].items(), [](const Value& size) { return size.as<int64_t>(); })};
}

Types stated_types(const Value& results) {
  return map_to_vector(filter(results.items(), [](const Value& each) { return !each.is_none(); }),
                       decoded);
}

using ItemText = std::function<std::string(const Value&)>;

// The text "callable(a, [b, c], key=d)", with each value that is not a list written by `item_text`.
std::string call_text(const Statement& statement, const ItemText& item_text) {
  const ItemText text = [&](const Value& value) {
    return value.is<Value::List>() ? "[" + join(map_to_vector(value.items(), text)) + "]"
                                   : item_text(value);
  };
  std::vector<std::string> parts = map_to_vector(statement["arguments"].items(), text);
  for (const Value& keyword : statement["keywords"].items())
    parts.push_back(keyword.items()[0].word() + "=" + text(keyword.items()[1]));
  return fmt::format("{}({})", op_name(statement), join(parts));
}

std::string print_item(const Value& value) {
  if (!value.is<Word>()) return to_string(value);
  return is_opaque_constant(value.word()) ? value.word() : '"' + value.word() + '"';
}

std::string print_results(const Statement& statement) {
  const std::string types = join(map_to_vector(statement["results"].items(), [](const Value& each) {
    return each.is_none() ? "none" : to_string(decoded(each));
  }));
  if (types.empty()) return "";
  return statement.flag("returns_sequence") ? " -> [" + types + "]" : " -> " + types;
}

std::string print_opaque(const Statement& statement) {
  return call_text(statement, print_item) + print_results(statement);
}

// The left side of the assignment, such as "a, _, b" or "a,".
std::string assigned_names(const PythonWriter& out, const Statement& statement) {
  auto next = statement.results.begin();
  const auto names = map_to_vector(statement["results"].items(), [&](const Value& type) {
    return type.is_none() ? "_" : out.name(*next++);
  });
  return join(names) + (names.size() == 1 && statement.flag("returns_sequence") ? "," : "");
}

void lift_opaque(PythonWriter& out, const Statement& statement) {
  const Spelling s = out.spell(statement);
  const std::string call = call_text(statement, [&](const Value& value) {
    if (!value.is<Word>() || !is_opaque_constant(value.word())) return s.spell(value, Kind::kText);
    return value.word() == kTargetDevice ? out.target().device_in_python() : value.word();
  });
  if (out.checks_opaque_ops)
    out.add_helper(fmt::format("_require_op({})\n", python_quote(op_name(statement))));
  if (statement.results.empty()) return out.line(call);
  out.line(assigned_names(out, statement) + " = " + call);
  if (!out.checks_opaque_ops) return;
  const auto types = map_to_vector(stated_types(statement["results"]), [](const TensorType& type) {
    return fmt::format("(torch.{}, {})", torch_name(type.dtype), to_string(type.shape));
  });
  // The stated result types are checked only outside compiled code. Dynamo evaluates this condition
  // while tracing, so the check adds nothing to the compiled graph.
  out.suite("if not torch.compiler.is_compiling():", [&] {
    out.line(fmt::format("_check_result_types({}, [{}], [{}])", python_quote(op_name(statement)),
                         out.list(statement.results), join(types)));
  });
}

void finish_opaque(Checker& checker, const Statement& statement, const Args& args) {
  if (statement.results.empty()) return;
  // A result may be a view of an operand, so a generated program must not write to it.
  for (const Name& result : statement.results) checker.tensor(result).read_only = true;
  // The stated types fit one call, so a generated program must not run the op again on others.
  const Autocast autocast = checker.context().autocast();
  std::string operands(autocast ? name_of(*autocast) : "");
  for (const Args::Argument& argument : args.all()) {
    for (const Tensor& tensor : argument.tensors) {
      const bool is_tracked = tensor.requires_grad() && checker.context().records_grad();
      operands += (is_tracked ? " tracked " : " ") + to_string(tensor.type());
    }
  }
  const auto first =
      checker.facts().opaque_operands.try_emplace(statement.results[0], operands).first;
  checker.avoid(first->second != operands, "an opaque op whose operands change their types");
}

// Declares the record for an opaque op. The function that it calls is unknown, so the traits allow
// for anything: it may be random, take empty tensors and give non-contiguous results.
Op& declare_call_of_any_function(Table& t, const std::string& name) {
  return t.add(name)
      .arg("arguments", {Kind::kOperands})
      .arg("keywords", {Kind::kOperands})
      .arg("callable", {Kind::kText})
      .arg("results", {Kind::kOperands})
      .arg("returns_sequence", {Kind::kFlag})
      .with(Trait::kOpaque)
      .with(Trait::kNeverDrawn)
      .with(Trait::kRandom)
      .with(Trait::kOnceDifferentiable)
      .with(Trait::kStrided)
      .with(Trait::kTakesEmpty)
      .printed(print_opaque)
      .lifted(lift_opaque);
}

}  // namespace

Statement make_opaque(const OpaqueCall& call) {
  if (custom_op_of(call.callable).empty()) {
    require(!require_tensor_function(call.callable).ends_with('_') || call.results.empty(),
            "no result, since this op works in place");
  }
  Value::List keywords;
  for (const auto& [keyword, value] : call.keywords) {
    require(std::ranges::count(call.keywords, keyword,
                               [](const auto& each) { return each.first; }) == 1,
            keyword + " only once");
    require(!is_python_keyword(keyword) && !keyword.starts_with("__"),
            "a keyword that Python allows, not " + keyword);
    keywords.emplace_back(Value::List{Word{keyword}, value});
  }
  require_plain_texts(call.arguments);
  require_plain_texts(keywords);
  return make(call.results.empty() ? "opaque_write" : "opaque",
              {call.arguments, keywords, Word{call.callable}, map_to_vector(call.results, encoded),
               call.returns_sequence});
}

bool is_allowed_callable(const std::string& callable) {
  try {
    return !require_tensor_function(callable).ends_with('_');
  } catch (const RuleError&) {
    return false;
  }
}

std::string callable_of_custom_op(const std::string& name) {
  return "torch.ops." + replace_all(name, "::", ".");
}

std::string custom_op_of(const std::string& callable) {
  const std::vector<std::string> parts = split(callable, '.');
  if (!callable.starts_with("torch.ops.") || parts.size() < 4 || parts.size() > 5 ||
      contains(kPyTorchsNamespaces, parts[2]))
    return "";
  const bool has_overload = parts.size() == 5 && parts[4] != "default";
  return parts[2] + "::" + parts[3] + (has_overload ? "." + parts[4] : "");
}

std::vector<std::string> custom_ops_in(const Program& program) {
  std::vector<std::string> names;
  for_each_statement(program, [&](const Statement& statement) {
    if (!statement.has(Trait::kOpaque)) return;
    if (const std::string name = custom_op_of(op_name(statement)); !name.empty())
      append_unique(names, name);
  });
  return names;
}

bool is_opaque_constant(std::string_view name) {
  const auto names_it = [&](const DTypeTraits& each) {
    return name == fmt::format("torch.{}", each.torch_name);
  };
  return name == kTargetDevice || contains(kLayoutConstants, name) ||
         std::ranges::any_of(kDTypeTraits, names_it);
}

void for_each_stated_type(Program& program, const std::function<void(TensorType&)>& change) {
  for_each_statement(program, [&](Statement& statement) {
    if (!statement.has(Trait::kOpaque)) return;
    for (Value& stated : statement["results"].as<Value::List>()) {
      if (stated.is_none()) continue;
      TensorType type = decoded(stated);
      change(type);
      stated = encoded(type);
    }
  });
}

void resize_opaque_ops(Program& program, int64_t from, int64_t to) {
  for_each_stated_type(program,
                       [&](TensorType& type) { std::ranges::replace(type.shape, from, to); });
  for_each_statement(program, [&](Statement& statement) {
    if (!statement.has(Trait::kOpaque)) return;
    for (Value& argument : statement["arguments"].as<Value::List>()) {
      if (argument.is<Value::List>())
        std::ranges::replace(argument.as<Value::List>(), Value(from), Value(to));
    }
  });
}

std::set<std::string> opaque_call_types(const Program& program, Device device) {
  std::set<std::string> calls;
  if (!uses(program, Trait::kOpaque)) return calls;
  Checker checker(program, device, Strictness::kLenient);
  checker.observe({}, [&](const Statement& statement, const Checker& now) {
    if (!statement.has(Trait::kOpaque)) return;
    const std::string call = call_text(statement, [&](const Value& value) {
      const Args::Argument argument = now.resolve(statement.op->params[0], value);
      if (!argument.tensors.empty()) return to_string(argument.tensors[0].type());
      // The description omits the values of floating-point arguments, since they seldom affect a
      // result's type. If one does, the eager run finds the stated type wrong and refuses the
      // program.
      return argument.value.is<double>() ? "a real" : to_string(argument.value);
    });
    const Autocast autocast = now.context().autocast();
    calls.insert(fmt::format("{}{} under {}", call, print_results(statement),
                             autocast ? name_of(*autocast) : "no autocast"));
  });
  checker.run_program();
  return calls;
}

void declare_opaque(Table& t) {
  t.group("opaque");
  declare_call_of_any_function(t, "opaque")
      .gives_many([](const Args& args) { return stated_types(args["results"].value); })
      .does(finish_opaque);
  declare_call_of_any_function(t, "opaque_write")
      .with(Trait::kInPlace)
      .gives_many([](const Args& args) {
        require(args.is_tensor("arguments"), "'->' and the result's type, or a tensor to write to");
        return Types();
      });
}

}  // namespace gradiff
