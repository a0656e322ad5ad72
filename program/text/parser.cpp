#include <fmt/core.h>

#include <array>
#include <cmath>
#include <set>

#include "program/check/checker.h"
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
    if (token.type != Type::kName || contains(kKeywords, token.text) ||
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
    // NaN has one spelling, so it must have one value.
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
      if (peek().type == Type::kName && peek(1).is('=')) {
        argument.keyword = next().text;
        ++at_;
      }
      argument.value = value(0);
      if (peek().is('(')) fail("',' or ')'", peek(), "; give each op a statement of its own");
      if (!peek().is(')')) expect(',', "',' or ')'");
    }
    return typed;
  }

  // An op with its arguments, or a call. A function hides an op of its name, so that a new op
  // never changes what an old file means.
  Statement application() {
    const Token& head = next();
    if (head.type != Type::kName || contains(kKeywords, head.text)) fail("a statement", head);
    Statement statement;
    statement.location = head.location;
    std::vector<TypedArgument> typed = arguments();
    if (program_.function(head.text) != nullptr) {
      statement.op = &op_named("call");
      typed = as_call(head, typed);
    } else {
      statement.op = head.text == "call" ? nullptr : find_op(head.text);
      if (statement.op == nullptr) fail_unknown(head);
      used_ops_.insert(head.text);
    }
    statement.args = bind_arguments(*statement.op, typed, head.location);
    return statement;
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
    auto known = map_to_vector(all_ops(), [](const Op* op) { return op->name; });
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
    if (form == Form::kScope) {
      statement.body = block(depth + 1);
      expect('}', "'}', since only a function's last statement may return");
    }
    end_of_statement();
    return statement;
  }

  // From the opening brace up to the closing one or `return`.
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
    if (op == nullptr || op->form != Form::kWrapper || function.wrapper(head.text) != nullptr ||
        program_.function(head.text) != nullptr) {
      fail("'{', or each of compile, module, checkpoint and autograd at most once", head);
    }
    return application();
  }

  // In Python, assigning a name makes it local to the whole function, even above the assignment.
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
