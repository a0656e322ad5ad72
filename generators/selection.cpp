#include "generators/selection.h"

#include <fmt/core.h>

#include <algorithm>

#include "generators/inductor/near_miss.h"
#include "generators/inductor/settings.h"
#include "program/check/checker.h"
#include "program/constructs/values/opaque.h"
#include "program/language/aten_names.h"
#include "support/containers.h"
#include "support/error.h"
#include "support/numbers.h"
#include "support/text.h"

namespace gradiff {
namespace {

// The group of all custom ops, for `--ops`.
constexpr std::string_view kCustomGroup = "custom";

bool is_custom_name(const std::string& name) {
  return name == kCustomGroup || (name.find("::") != std::string::npos &&
                                  !custom_op_of(callable_of_custom_op(name)).empty());
}

// The group of all ops from OpInfo, for `--ops`.
constexpr std::string_view kOpInfoGroup = "opinfo";

bool is_opinfo_name(const std::string& name) {
  return name == kOpInfoGroup || name.starts_with("torch.");
}

// Whether `name` is the callable itself, or a module that holds it, such as "torch.linalg".
bool covers(const std::string& name, const std::string& callable) {
  return callable == name || callable.starts_with(name + ".");
}

double read_weight(std::string_view text, std::string_view flag) {
  constexpr double kHeaviest = 1e6;
  const double weight = read_whole<double>(text).value_or(-1);
  if (weight >= 0 && weight <= kHeaviest) return weight;
  throw InputError(fmt::format("{}: expected a weight from 0 to 1e6, not '{}'", flag, text));
}

// Replaces each of ATen's names in an `--ops` list, such as "-aten.convolution", with the names of
// gradiff's ops for it. gradiff's own names, which are in `known`, keep their meaning.
std::string with_own_names(std::string_view list, const std::vector<std::string>& known) {
  std::vector<std::string> items;
  for (const std::string& item : split(replace_all(std::string(list), " ", ""), ',')) {
    const size_t start = item.starts_with('-') ? 1 : 0;
    const size_t end = std::min(item.find('='), item.size());
    const std::string name = item.substr(start, end - start);
    const auto ops = contains(known, name) ? std::vector<const Op*>{} : ops_for_aten_name(name);
    const std::string custom = ops.empty() ? custom_op_of(name) : "";
    if (ops.empty())
      items.push_back(custom.empty() ? item : item.substr(0, start) + custom + item.substr(end));
    for (const Op* op : ops) items.push_back(item.substr(0, start) + op->name + item.substr(end));
  }
  return join(items, ",");
}

}  // namespace

void Selection::Weights::read(std::string_view list, const std::vector<std::string>& known,
                              std::string_view flag) {
  for (const std::string& item : split(replace_all(std::string(list), " ", ""), ',')) {
    if (item.empty()) continue;
    const bool excluded = item.starts_with('-');
    const size_t equals = excluded ? std::string::npos : item.find('=');
    const std::string name = item.substr(excluded ? 1 : 0, equals);
    const bool may_be_sampled =
        contains(known, kCustomGroup) && (is_custom_name(name) || is_opinfo_name(name));
    if (!contains(known, name) && !may_be_sampled) {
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
  std::vector<std::string> known{std::string(kCustomGroup), std::string(kOpInfoGroup)};
  for (const Op* op : ops) append(known, {op->name, op->group});
  ops_.read(with_own_names(list, known), known, "--ops");
  for (const Op* op : ops) {
    const std::optional<double> own = ops_.find(op->name);
    if (const auto stated = own ? own : ops_.find(op->group)) stated_op_weights_[op] = *stated;
  }
  const auto computes = [&](const Op* op) {
    return weight(*op) > 0 && !op->has(Trait::kInPlace) && !op->has(Trait::kNeverDrawn);
  };
  if (std::ranges::none_of(ops, computes) && !awaits_sampled_ops())
    throw InputError(
        "--ops: this leaves no op with a result that the generator draws; the ops of "
        "complex_numbers and float8_product come with --features complex and float8");
}

bool Selection::selects_any(bool (*is_kind)(const std::string&)) const {
  return std::ranges::any_of(
      ops_.by_name, [&](const auto& entry) { return is_kind(entry.first) && entry.second > 0; });
}

bool Selection::awaits_sampled_ops() const {
  return (custom_ops_.empty() && selects_any(is_custom_name)) ||
         (opinfo_ops_.empty() && selects_any(is_opinfo_name));
}

void Selection::drop_sampled_ops() {
  custom_ops_.clear();
  opinfo_ops_.clear();
  std::erase_if(ops_.by_name, [](const auto& entry) { return is_opinfo_name(entry.first); });
}

// A search for faults in the user's own code gets OpInfo's ops only if `--ops` asks for them.
double Selection::unnamed_opinfo_weight() const {
  const bool is_for_users_code = is_for_third_party_ || !custom_ops_.empty();
  return ops_.find(kOpInfoGroup).value_or(is_for_users_code ? 0 : ops_.otherwise());
}

bool Selection::wants_opinfo() const {
  return unnamed_opinfo_weight() > 0 || selects_any(is_opinfo_name);
}

double Selection::opinfo_weight(const std::string& callable) const {
  // The names are sorted, so an op's own name comes after its module's and overrides it.
  std::optional<double> stated;
  for (const auto& [name, weight] : ops_.by_name) {
    if (is_opinfo_name(name) && covers(name, callable)) stated = weight;
  }
  const auto is_excluded = [&](const Op* op) { return stated_weight(*op) == 0.0; };
  return stated.value_or(
      std::ranges::any_of(declared_ops_for(callable), is_excluded) ? 0 : unnamed_opinfo_weight());
}

void Selection::offer_opinfo(const std::vector<SampledOp>& ops, const std::string& absence) {
  for (const SampledOp& op : ops) {
    const double weight = op.samples.empty() ? 0 : opinfo_weight(op.callable);
    if (weight > 0) opinfo_ops_.emplace_back(&op, weight);
  }
  for (const auto& entry : ops_.by_name) {
    const std::string& name = entry.first;
    if (!is_opinfo_name(name) || (entry.second == 0 && ops.empty())) continue;
    if (!absence.empty())
      throw EnvironmentError(fmt::format("--ops {}: {}", printable(name), absence));
    const auto is_meant = [&](const SampledOp& op) {
      return !op.samples.empty() && covers(name, op.callable);
    };
    if (name == kOpInfoGroup || std::ranges::any_of(ops, is_meant)) continue;
    const auto known = map_to_vector(ops, [](const SampledOp& op) { return op.callable; });
    throw InputError(fmt::format("--ops: 'gradiff ops' lists no '{}'{}", printable(name),
                                 suggestion(name, known)));
  }
}

void Selection::offer_custom_ops(const std::vector<SampledOp>& ops) {
  const auto without_overload = [](const SampledOp& op) { return split(op.name, '.')[0]; };
  std::vector<std::string> known = map_to_vector(ops, without_overload);
  for (const SampledOp& op : ops) {
    known.push_back(op.name);
    std::optional<double> own = ops_.find(op.name);
    if (!own) own = ops_.find(without_overload(op));
    const double weight = own.value_or(ops_.find(kCustomGroup).value_or(ops_.otherwise()));
    if (weight > 0 && !op.samples.empty()) custom_ops_.emplace_back(&op, weight);
    if (own > 0.0 && op.samples.empty()) throw InputError("--ops: " + printable(op.limitation));
  }
  for (const auto& [name, weight] : ops_.by_name) {
    if (!is_custom_name(name) || name == kCustomGroup || contains(known, name)) continue;
    throw InputError(fmt::format("--ops: no --import defines the op '{}'{}", printable(name),
                                 suggestion(name, known)));
  }
  if (custom_ops_.empty() && selects_any(is_custom_name))
    throw InputError("--ops: no --import defines an op that can be used");
}

void Selection::select_features(std::string_view list) {
  const auto name = [](const Feature* feature) { return std::string(feature->name); };
  features_.read(list, map_to_vector(all_features(), name), "--features");
}

void Selection::suggest(const Feature& feature, double weight) {
  if (feature.is_for_inductor && !for_inductor) return;
  features_.by_name.try_emplace(std::string(feature.name), weight * features_.otherwise());
}

void Selection::aim_at(const Target& target, const InstalledCompiler* installed) {
  for_inductor = target.is_inductor();
  for_triton = target.generates_triton();
  is_for_third_party_ = target.is_third_party();
  is_for_export_ = target.exports();
  is_forward_only |= target.exports();
  installed_ = installed;
  if (installed == nullptr) return;
  harmless_settings_ = gradiff::harmless_settings(*installed, for_triton);
  pattern_weights_ = gradiff::pattern_weights(*installed);
}

void Selection::favour(const Op& op, double factor) {
  if (weight(op) > 0) stated_op_weights_[&op] = weight(op) * factor;
}

double Selection::learnt_weight(const std::string& name) const {
  return learnt_weight_ ? learnt_weight_(name) : 1;
}

double Selection::choice_weight(const std::string& name) const {
  const auto favoured = favoured_choices_.find(name);
  return (favoured == favoured_choices_.end() ? 1 : favoured->second) * learnt_weight(name);
}

double Selection::choice_chance(const std::string& name, double usual) const {
  if (usual >= 1) return 1;
  const double weighted = usual * choice_weight(name);
  return weighted / (weighted + 1 - usual);
}

std::optional<double> Selection::stated_weight(const Op& op) const {
  const auto found = stated_op_weights_.find(&op);
  return found == stated_op_weights_.end() ? std::nullopt : std::optional(found->second);
}

double Selection::weight(const Op& op) const {
  return stated_weight(op).value_or(ops_.otherwise());
}

bool Selection::excludes(const Op& op) const {
  if (op.form != Form::kTensorOp || op.has(Trait::kOpaque)) return false;
  return is_for_third_party_ ? weight(op) == 0 : stated_weight(op) == 0.0;
}

bool Selection::admits(const Program& program) const {
  if (!is_for_third_party_ && !is_forward_only) return true;
  bool is_admitted = true;
  for_each_statement(program, [&](const Statement& statement) {
    is_admitted = is_admitted && !(is_for_third_party_ && excludes(*statement.op));
  });
  if (!is_admitted || !is_forward_only) return is_admitted;
  const Checker checker = check(program, device_, Strictness::kLenient);
  return std::ranges::none_of(checker.facts().tensors, &Tensor::requires_grad);
}

double Selection::weight(const Feature& feature) const {
  if (is_for_export_ && feature.needs_dynamo) return 0;
  const std::optional<double> stated = features_.find(feature.name);
  // A feature that `--features` lists without a weight should be in most programs. The weight is
  // later multiplied by the feature's default share of programs, so this makes the product 0.9.
  if (features_.only_named && stated == 1.0) return 0.9 / feature.share;
  return stated.value_or(feature.is_for_inductor && !for_inductor ? 0 : features_.otherwise());
}

}  // namespace gradiff
