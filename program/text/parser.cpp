#include <fmt/core.h>

#include <array>
#include <cmath>
#include <set>

#include "program/check/checker.h"
#include "program/constructs/values/opaque.h"
#include "program/target/expectation.h"
#include "program/text/arguments.h"
#include "program/text/lexer.h"
#include "program/text/text.h"
#include "support/containers.h"
#include "support/numbers.h"
#include "support/text.h"

namespace gradiff {
namespace {

using Type = Token::Type;

constexpr std::array<std::string_view, 2> kKeywords{"def", "return"};

class Parser {
 public:
  explicit Parser(std::string_view source) : tokens_(tokenize(source)) {}

  Program parse() {
    header();
    while (skip_newlines(), peek().type != Type::kEnd) {
      if (peek().is("def")) {
        function();
      } else {
        top_level_statement();
      }
    }
    return std::move(program_);
  }

 private:
  const Token& peek(size_t ahead = 0) const {
    return tokens_[std::min(at_ + ahead, tokens_.size() - 1)];
  }
  const Token& next() { return tokens_[std::min(at_++, tokens_.size() - 1)]; }
  bool accept(char symbol) { return peek().is(symbol) && (++at_, true); }
  void skip_newlines() {
    while (peek().type == Type::kNewline) ++at_;
  }

  [[noreturn]] static void fail(std::string_view expected, const Token& found,
                                std::string_view hint = "") {
    throw ProgramError(fmt::format("expected {}, but found {}{}", expected, describe(found), hint),
                       found.location);
  }
  void expect(char symbol, std::string_view expected) {
    if (!accept(symbol)) fail(expected, peek());
  }
  void end_of_statement() {
    if (peek().type != Type::kNewline && !peek().is('}')) fail("the end of the line", peek());
  }

  void header() {
    skip_newlines();
    if (!peek().is("gradiff")) fail(fmt::format("'gradiff {}' first", kProgramFormat), peek());
    const Token& version = peek(1);
    const auto number = read_whole<int64_t>(version.text);
    if (!number || *number < 1) fail("the format's number", version);
    if (*number > kProgramFormat) {
      fail(fmt::format("format {}", kProgramFormat), version, "; this file needs a newer gradiff");
    }
    at_ += 2;
    end_of_statement();
  }

  Name name() {
    const Token& token = next();
    if (token.type != Type::kName || token.is_qualified() || contains(kKeywords, token.text) ||
        constant_named(token.text)) {
      fail("a name", token);
    }
    return token.text;
  }

  std::vector<Name> names() {
    std::vector<Name> list{name()};
    while (accept(',') && peek().type == Type::kName) list.push_back(name());
    return list;
  }

  Value value(int depth) {
    const Token& token = next();
    if (token.type == Type::kText) return Word{token.text};
    if (token.type == Type::kName) return constant_named(token.text).value_or(Ref{token.text});
    if (token.type == Type::kNumber) return number(token);
    if (!token.is('[')) fail("a value", token);
    require_nesting(depth, token);
    Value::List items;
    while (!accept(']')) {
      items.push_back(value(depth + 1));
      if (!peek().is(']')) expect(',', "',' or ']'");
    }
    return items;
  }

  static Value number(const Token& token) {
    const std::string_view text = std::string_view(token.text).substr(token.text[0] == '+' ? 1 : 0);
    const bool integral = text.find_first_not_of("-0123456789") == std::string_view::npos;
    if (const auto whole = read_whole<int64_t>(text)) return *whole;
    // Every NaN is parsed to one bit pattern. All NaNs print as "nan" and values compare by their
    // bits, so a program would otherwise change when it is printed and parsed again.
    if (const auto real = read_whole<double>(text); real && !integral)
      return std::isnan(*real) ? *constant_named("nan") : Value(*real);
    fail("a number that fits 64 bits", token);
  }

  static void require_nesting(int depth, const Token& token) {
    if (depth < limits::kNesting) return;
    throw ProgramError(fmt::format("this nests past the limit of {}", limits::kNesting),
                       token.location);
  }

  std::vector<TypedArgument> arguments() {
    std::vector<TypedArgument> typed;
    if (!accept('(')) return typed;
    while (!accept(')')) {
      TypedArgument& argument = typed.emplace_back();
      argument.location = peek().location;
      if (peek().type == Type::kName && !peek().is_qualified() && peek(1).is('=')) {
        argument.keyword = next().text;
        ++at_;
      }
      argument.value = value(0);
      if (peek().is('(')) fail("',' or ')'", peek(), "; give each op a statement of its own");
      if (!peek().is(')')) expect(',', "',' or ')'");
    }
    return typed;
  }

  // Reads an op with its arguments, or a call. A function hides an op of the same name, so that
  // adding an op to gradiff never changes what an old file means.
  Statement application() {
    const Token& head = next();
    if (head.type != Type::kName || contains(kKeywords, head.text)) fail("a statement", head);
    Statement statement;
    statement.location = head.location;
    std::vector<TypedArgument> typed = arguments();
    if (head.is_qualified()) return opaque_op(head, typed);
    if (program_.function(head.text) != nullptr) {
      statement.op = make_call(head.text, {}).op;
      typed = as_call(head, typed);
    } else {
      statement.op = find_op(head.text);
      // Records with their own syntax cannot be used by name. For example, a call is written
      // `f(x)`, so `call(...)` is reported as an unknown op.
      if (statement.op == nullptr || statement.op->printer) fail_unknown(head);
      used_ops_.insert(head.text);
    }
    statement.args = bind_arguments(*statement.op, typed, head.location);
    return statement;
  }

  // Reads a type such as `f32[4, 8]`.
  TensorType tensor_type() {
    const Token& head = next();
    const std::optional<DType> dtype = find_dtype(head.text);
    if (head.type != Type::kName || !dtype || !peek().is('['))
      fail("a type such as f32[4, 8]", head);
    TensorType type{*dtype, {}};
    for (const Value& size : value(0).items()) {
      if (!size.is<int64_t>()) fail("a type whose sizes are integers", head);
      type.shape.push_back(size.as<int64_t>());
    }
    return type;
  }

  // Reads what follows `->`: one type, or a list of types and `none`s.
  void result_types(OpaqueCall& call) {
    call.returns_sequence = accept('[');
    if (!call.returns_sequence) {
      call.results = {tensor_type()};
      return;
    }
    do {
      const bool is_none = peek().type == Type::kName && constant_named(peek().text) == kNone;
      at_ += is_none ? 1 : 0;
      call.results.push_back(is_none ? std::nullopt : std::optional(tensor_type()));
    } while (accept(',') && !peek().is(']'));
    expect(']', "',' or ']'");
  }

  // Converts each constant such as `torch.float32` in an opaque op's argument from a `Ref` to a
  // `Word`, since it is not a name that the program defines. Throws RuleError for other dotted
  // names.
  static Value with_constants(const Value& value) {
    if (value.is<Value::List>()) return map_to_vector(value.items(), with_constants);
    if (!value.is<Ref>() || value.name().find('.') == std::string::npos) return value;
    require(is_opaque_constant(value.name()),
            "a dtype, a memory format or target.device, not " + value.name());
    return Word{value.name()};
  }

  Statement opaque_op(const Token& head, const std::vector<TypedArgument>& typed) {
    OpaqueCall call{head.text};
    if (peek().type == Type::kArrow) {
      ++at_;
      result_types(call);
    }
    try {
      for (const TypedArgument& argument : typed) {
        require(argument.keyword || call.keywords.empty(), "arguments by position before keywords");
        if (argument.keyword) {
          call.keywords.emplace_back(*argument.keyword, with_constants(argument.value));
        } else {
          call.arguments.push_back(with_constants(argument.value));
        }
      }
      Statement statement = make_opaque(call);
      statement.location = head.location;
      return statement;
    } catch (const RuleError& error) {
      throw ProgramError(head.text + ": " + error.what(), head.location);
    }
  }

  static std::vector<TypedArgument> as_call(const Token& head,
                                            const std::vector<TypedArgument>& typed) {
    const Value::List values = map_to_vector(typed, [](const TypedArgument& argument) {
      if (!argument.keyword) return argument.value;
      throw ProgramError("expected a function's arguments by position", argument.location);
    });
    return {{{}, Ref{head.text}, head.location}, {{}, values, head.location}};
  }

  [[noreturn]] void fail_unknown(const Token& head) const {
    auto known = map_to_vector(filter(all_ops(), [](const Op* op) { return !op->printer; }),
                               [](const Op* op) { return op->name; });
    for (const Function& function : program_.functions) known.push_back(function.name);
    fail("an op, or a function defined above", head, suggestion(head.text, known));
  }

  Statement statement(int depth) {
    const Token& first = peek();
    if (++statement_count_ > limits::kStatements) {
      throw ProgramError(
          fmt::format("this is past the limit of {} statements", limits::kStatements),
          first.location);
    }
    std::vector<Name> results;
    if (peek(1).is('=') || peek(1).is(',')) {
      results = names();
      expect('=', "'='");
    }
    Statement statement = application();
    statement.results = std::move(results);
    const Form form = statement.op->form;
    if (form == Form::kWrapper) fail("a statement", first, "; that belongs after 'def f(...)'");
    if (depth > 0 && (form == Form::kDeclaration || form == Form::kExpectation)) {
      throw ProgramError(fmt::format("expected {} at the top level, outside scopes and functions",
                                     statement.op->name),
                         statement.location);
    }
    if ((form == Form::kScope || form == Form::kExpectation) && !statement.results.empty()) {
      fail(fmt::format("no name before {}", statement.op->name), first);
    }
    if (statement.has(Trait::kOpaque) && statement.has(Trait::kInPlace) &&
        !statement.results.empty())
      fail("'->' and the result's type, as in -> f32[4, 8]", peek());
    if (form == Form::kScope) {
      statement.body = block(depth + 1);
      expect('}', "'}', since only a function's last statement may return");
    }
    end_of_statement();
    return statement;
  }

  // Reads a body from its opening brace, and stops before the closing brace or `return`.
  Block block(int depth) {
    require_nesting(depth - 1, peek());
    skip_newlines();
    const int opened = peek().location.line;
    expect('{', "'{'");
    Block body;
    while (skip_newlines(), !peek().is('}') && !peek().is("return")) {
      if (peek().type == Type::kEnd) fail(fmt::format("a '}}' for line {}", opened), peek());
      if (peek().is("def")) fail("a statement", peek(), "; define functions at the top level");
      body.push_back(statement(depth));
    }
    return body;
  }

  void top_level_statement() {
    Statement parsed = statement(0);
    const Form form = parsed.op->form;
    if (form == Form::kExpectation) {
      validate_expectation(parsed);
      program_.expectations.push_back(std::move(parsed));
    } else {
      (form == Form::kDeclaration ? program_.declarations : program_.main)
          .push_back(std::move(parsed));
    }
  }

  void function() {
    Function function;
    function.location = next().location;
    const Token& name_token = peek();
    function.name = name();
    if (program_.function(function.name) != nullptr || used_ops_.contains(function.name)) {
      fail("a function name that is not in use above", name_token);
    }
    expect('(', "'('");
    if (!peek().is(')')) function.params = names();
    expect(')', "',' or ')'");
    while (peek().type == Type::kName) function.wrappers.push_back(wrapper(function));
    function.body = block(1);
    if (peek().is("return")) {
      ++at_;
      if (peek().type == Type::kName) function.returns = names();
      if (peek().is('(')) fail("only names after return", peek());
      skip_newlines();
    }
    expect('}', "'}' after return");
    end_of_statement();
    require_defined_before_use(function);
    program_.functions.push_back(std::move(function));
  }

  Statement wrapper(const Function& function) {
    const Token& head = peek();
    const Op* op = find_op(head.text);
    if (op == nullptr || op->form != Form::kWrapper ||
        std::ranges::count(function.wrappers, op, &Statement::op) > 0 ||
        program_.function(head.text) != nullptr) {
      const auto wrappers =
          filter(all_ops(), [](const Op* op) { return op->form == Form::kWrapper; });
      fail(fmt::format("'{{', or each of {} at most once",
                       join(map_to_vector(wrappers, [](const Op* op) { return op->name; }))),
           head);
    }
    return application();
  }

  // Throws ProgramError if the function uses a name before assigning it, even if a global has that
  // name. Python makes an assigned name local to the whole function, so the use would fail.
  static void require_defined_before_use(const Function& function) {
    const std::vector<Name> locals = defined_names(function.body);
    std::set<Name> pending(locals.begin(), locals.end());
    for (const Name& param : function.params) pending.erase(param);
    for_each_statement(function.body, [&](const Statement& statement) {
      for_each_use(statement, [&](const Name& used) {
        if (!pending.contains(used)) return;
        throw ProgramError(fmt::format("expected '{}' to be assigned before this use", used),
                           statement.location);
      });
      for (const Name& result : statement.results) pending.erase(result);
    });
  }

  std::vector<Token> tokens_;
  size_t at_ = 0;
  size_t statement_count_ = 0;
  std::set<std::string> used_ops_;
  Program program_;
};

}  // namespace

Program parse(std::string_view source) { return Parser(source).parse(); }

Program load_program(const Path& path) {
  const std::string source = read_file(path, limits::kFileBytes);
  try {
    Program program = parse(source);
    check(program);
    return program;
  } catch (const ProgramError& error) {
    throw InputError(fmt::format("{}:{}:{}: {}", path.string(), error.location().line,
                                 error.location().column, error.what()));
  }
}

}  // namespace gradiff
