#include "fuzz/search/feedback.h"

#include <fmt/core.h>

#include "fuzz/search/libfuzzer.h"
#include "program/check/checker.h"
#include "support/text.h"

namespace gradiff {
namespace {

// The lines have the rest of libFuzzer's counters.
constexpr uint32_t kFeatureCounters = 1U << 16U;

// Each has a range of values to itself, so that a plentiful one does not crowd out a rare one.
enum class Aspect : uint8_t { kOp, kOption, kContext, kBackward, kCount };

uint32_t value_of(Aspect aspect, const std::string& description) {
  constexpr uint32_t kRange = kFeatureCounters / static_cast<uint32_t>(Aspect::kCount);
  return static_cast<uint32_t>(aspect) * kRange + hash64(description) % kRange;
}

std::string_view name_of(Autocast autocast) { return autocast ? name_of(*autocast) : "off"; }

std::string describe(const Context& context) {
  return fmt::format("{} {} {} {} {}", name_of(context.autocast()), context.grad, context.inference,
                     context.managed, context.compiled_autograd);
}

}  // namespace

std::vector<uint32_t> features_of(const Program& program, Device device) {
  std::vector<uint32_t> values;
  Checker checker(program, device, Strictness::kLenient);
  checker.observe({}, [&](const Statement& statement, const Checker& now) {
    const Op& op = *statement.op;
    if (op.form == Form::kTensorOp && now.context().compiled.empty()) return;
    if (op.form == Form::kTensorOp && !statement.results.empty()) {
      values.push_back(value_of(
          Aspect::kOp, op.name + std::string(name_of(now.tensor(statement.results[0]).dtype))));
    }
    for (size_t i = 0; i < op.params.size(); ++i) {
      if (!statement.has_default(i))
        values.push_back(value_of(Aspect::kOption, op.name + op.params[i].name));
    }
    const std::string& kind = op.form == Form::kTensorOp ? op.group : op.name;
    values.push_back(value_of(Aspect::kContext, kind + describe(now.context())));
  });
  try {
    checker.run_program();
  } catch (const ProgramError&) {
    return {};
  }
  for (const BackwardStep& step : checker.facts().backward_steps) {
    if (step.forward.compiled.empty()) continue;
    values.push_back(
        value_of(Aspect::kBackward,
                 fmt::format("{} {} {} {}", step.op->group, name_of(step.forward.around_compiled),
                             name_of(step.forward.autocast()), describe(step.backward))));
  }
  return values;
}

Feedback::Feedback() : has_feature_(kFeatureCounters) {}

Feedback::Gain Feedback::add(const std::vector<uint32_t>& features,
                             const std::vector<uint32_t>& lines) {
  Gain gain{features};
  for (const uint32_t feature : features) {
    gain.new_features += has_feature_[feature] ? 0 : 1;
    has_feature_[feature] = true;
  }
  for (const uint32_t line : lines) {
    const auto next = static_cast<uint32_t>(lines_.size() % (kCounters - kFeatureCounters));
    const bool is_new = lines_.insert(line).second;
    // A new worker reports every line again, which says nothing of this program.
    if (!is_new) continue;
    gain.counters.push_back(kFeatureCounters + next);
    gain.new_lines.push_back(line);
  }
  return gain;
}

}  // namespace gradiff
