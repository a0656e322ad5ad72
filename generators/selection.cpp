#include "generators/selection.h"

#include <fmt/core.h>

#include <algorithm>

#include "support/containers.h"
#include "support/error.h"
#include "support/numbers.h"
#include "support/text.h"

namespace gradiff {
namespace {

double read_weight(std::string_view text, std::string_view flag) {
  constexpr double kHeaviest = 1e6;
  const double weight = read_whole<double>(text).value_or(-1);
  if (weight >= 0 && weight <= kHeaviest) return weight;
  throw InputError(fmt::format("{}: expected a weight from 0 to 1e6, not '{}'", flag, text));
}

}  // namespace

void Selection::Weights::read(std::string_view list, const std::vector<std::string>& known,
                              std::string_view flag) {
  for (const std::string& item : split(replace_all(std::string(list), " ", ""), ',')) {
    if (item.empty()) continue;
    const bool excluded = item.starts_with('-');
    const size_t equals = excluded ? std::string::npos : item.find('=');
    const std::string name = item.substr(excluded ? 1 : 0, equals);
    if (!contains(known, name)) {
      throw InputError(
          fmt::format("{}: 'gradiff ops' lists no '{}'{}", flag, name, suggestion(name, known)));
    }
    if (equals != std::string::npos) {
      by_name[name] = read_weight(std::string_view(item).substr(equals + 1), flag);
    } else {
      by_name[name] = excluded ? 0 : 1;
      only_named = only_named || !excluded;
    }
  }
}

std::optional<double> Selection::Weights::find(std::string_view name) const {
  const auto found = by_name.find(name);
  return found == by_name.end() ? std::nullopt : std::optional(found->second);
}

void Selection::select_ops(std::string_view list) {
  const auto ops = filter(all_ops(), [](const Op* op) { return op->form == Form::kTensorOp; });
  std::vector<std::string> known;
  for (const Op* op : ops) append(known, {op->name, op->group});
  ops_.read(list, known, "--ops");
  for (const Op* op : ops) {
    const std::optional<double> own = ops_.find(op->name);
    if (const auto stated = own ? own : ops_.find(op->group)) stated_op_weights_[op] = *stated;
  }
  const auto computes = [&](const Op* op) {
    return weight(*op) > 0 && !op->has(Trait::kInPlace) && !op->has(Trait::kNeverDrawn);
  };
  if (std::ranges::none_of(ops, computes))
    throw InputError("--ops: this leaves no op with a result");
}

void Selection::select_features(std::string_view list) {
  const auto name = [](const Feature* feature) { return std::string(feature->name); };
  features_.read(list, map_to_vector(all_features(), name), "--features");
}

void Selection::suggest(const Feature& feature, double weight) {
  features_.by_name.try_emplace(std::string(feature.name), weight * features_.otherwise());
}

std::optional<double> Selection::stated_weight(const Op& op) const {
  const auto found = stated_op_weights_.find(&op);
  return found == stated_op_weights_.end() ? std::nullopt : std::optional(found->second);
}

double Selection::weight(const Op& op) const {
  return stated_weight(op).value_or(ops_.otherwise());
}

bool Selection::excludes(const Op& op) const {
  return op.form == Form::kTensorOp && stated_weight(op) == 0.0;
}

double Selection::weight(const Feature& feature) const {
  const std::optional<double> stated = features_.find(feature.name);
  // A feature that `--features` lists without a weight should be in most programs. The weight is
  // later multiplied by the feature's default share of programs, so this makes the product 0.9.
  if (features_.only_named && stated == 1.0) return 0.9 / feature.share;
  return stated.value_or(features_.otherwise());
}

}  // namespace gradiff
