#include "runtime/native/aot/compiler.h"

#include <algorithm>

#include "program/check/assumption.h"
#include "runtime/native/constructs/definitions.h"

namespace gradiff::native {

CompilingInterpreter::CompilingInterpreter(const Program& program, Tape& tape, Frame globals,
                                           CompilerOptions options)
    : Interpreter(program, tape, std::move(globals)), options_(options) {
  for_each_statement(program, [&](const Statement& statement) {
    if (statement.op->form == Form::kTensorOp) return;
    has_compiled_autograd_flag_ |=
        statement.has(Trait::kSetting) && statement["compiled_autograd"] == true;
    const Construct* construct = constructs().find(*statement.op);
    if (construct != nullptr && construct->observes_intermediates != nullptr)
      observes_intermediates_ |= construct->observes_intermediates(program, statement);
  });
}

void CompilingInterpreter::execute(const Statement& statement) {
  if (statement.op->form == Form::kTensorOp) return Interpreter::execute(statement);
  const auto compiles_backward = constructs().at(*statement.op).compiles_backward;
  const int entered = compiles_backward != nullptr && compiles_backward(statement) ? 1 : 0;
  compiled_autograd_depth_ += entered;
  Interpreter::execute(statement);
  compiled_autograd_depth_ -= entered;
}

void CompilingInterpreter::run_body(const Function& function) {
  const bool is_outermost = outermost_compiled_ == nullptr;
  if (is_outermost && function.wrapper(Trait::kCompiles) == nullptr) return run(function.body);
  const Autocast outer = caller_autocast_;
  const Modes modes = tape().modes;
  if (is_outermost) {
    outermost_compiled_ = &function;
    ++calls_;
  }
  // Dynamo compiles a called function separately, instead of inlining it, if it has a graph break.
  // Such a function therefore notes the autocast state of its own call, as the outermost compiled
  // function does.
  if (is_outermost || !are_traceable(function.body)) caller_autocast_ = tape().modes.autocast();
  run_in_segments(function, function.body);
  caller_autocast_ = outer;
  tape().modes = modes;
  if (is_outermost) outermost_compiled_ = nullptr;
}

void CompilingInterpreter::run_in_segments(const Function& function, const Block& block) {
  const auto joins = [&](const Statement& statement) {
    return !observes_intermediates_ && is_traceable(statement);
  };
  for (auto next = block.begin(); next != block.end();) {
    const Statement& first = *next;
    if (first.op->form == Form::kTensorOp || joins(first)) {
      const auto end = std::find_if_not(next + 1, block.end(), joins);
      Segment& segment =
          segments_.try_emplace(&first, program(), function, std::span(next, end), options_)
              .first->second;
      graphs_built_ += segment.run(*this, tape(),
                                   assumed_context(*outermost_compiled_).value_or(caller_autocast_))
                           ? 1
                           : 0;
      next = end;
      continue;
    }
    if (first.op->form == Form::kScope) {
      in_scope(first, [&] { run_in_segments(function, first.body); });
    } else {
      execute(first);
    }
    if (options_.faults.affects(Fault::kAutocastLostAtBreak, *first.op)) {
      tape().modes.autocast_on = false;
    }
    ++next;
  }
}

bool CompilingInterpreter::is_traceable(const Statement& statement) const {
  if (statement.op->form == Form::kScope) return are_traceable(statement.body);
  if (!statement.has(Trait::kCall)) return statement.op->form == Form::kTensorOp;
  return are_traceable(program().function(statement["function"].name())->body);
}

bool CompilingInterpreter::are_traceable(const Block& block) const {
  return std::ranges::all_of(block, [&](const Statement& each) { return is_traceable(each); });
}

std::vector<RawTensor> CompilingInterpreter::run_backward(const BackwardPlan& plan,
                                                          const RawTensor& seed) {
  const bool is_captured = compiled_autograd_depth_ > 0 ||
                           (has_compiled_autograd_flag_ && outermost_compiled_ != nullptr);
  if (!is_captured) return Interpreter::run_backward(plan, seed);
  ++calls_;
  return compiled_autograd_.run(tape(), plan, seed,
                                [this](const auto&... all) { return run_hook(all...); });
}

}  // namespace gradiff::native
