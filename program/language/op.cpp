#include "program/language/op.h"

#include <stdexcept>

#include "program/language/domains.h"
#include "support/containers.h"
#include "support/text.h"

namespace gradiff {

Op& Op::input(DTypes dtypes, Ranks ranks, Range range) {
  first = Input{dtypes, ranks, range};
  return arg("x", {Kind::kTensor, [wanted = *first](Draw& draw) { return draw.pick(wanted); }});
}

Op& Op::also_takes(DTypes dtypes) {
  first.value().dtypes = first.value().dtypes | dtypes;
  return *this;
}

Op& Op::arg(std::string param, Domain domain) {
  params.push_back({std::move(param), std::move(domain), std::nullopt});
  return *this;
}

Op& Op::option(std::string param, Value default_value, Domain domain) {
  params.push_back({std::move(param), std::move(domain), std::move(default_value)});
  return *this;
}

Op& Op::flag(std::string param, bool default_value) {
  return option(std::move(param), default_value,
                {Kind::kFlag, [default_value](Draw&) { return Value(!default_value); }});
}

Op& Op::choice(std::string param, std::vector<std::string> words) {
  Word default_word{words.front()};
  return option(std::move(param), std::move(default_word), one_of(std::move(words)));
}

Op& Op::autocast(Cast cpu, Cast cuda) {
  cpu_cast = cpu;
  cuda_cast = cuda;
  return *this;
}

Op& Op::with(Trait trait) {
  traits |= uint64_t{1} << static_cast<unsigned>(trait);
  return *this;
}

Op& Op::weighs(double relative_weight) {
  weight = relative_weight;
  return *this;
}

Op& Op::gives(std::function<TensorType(const Args&)> one_result) {
  return gives_many([one = std::move(one_result)](const Args& args) { return Types{one(args)}; });
}

Op& Op::gives_many(decltype(rule) results) {
  rule = std::move(results);
  return *this;
}

Op& Op::enters(decltype(enter) function) {
  enter = std::move(function);
  return *this;
}

Op& Op::does(decltype(effect) function) {
  effect = std::move(function);
  return *this;
}

Op& Op::counts_results(decltype(result_count) function) {
  result_count = std::move(function);
  return *this;
}

Op& Op::spelled(decltype(speller) function) {
  speller = std::move(function);
  return *this;
}

Op& Op::lifted(decltype(lift) function) {
  lift = std::move(function);
  return *this;
}

Op& Op::printed(decltype(printer) function) {
  printer = std::move(function);
  return *this;
}

Op& Op::compiles(decltype(compilation) function) {
  compilation = std::move(function);
  return *this;
}

Op& Op::simplified(decltype(simplifications) function) {
  simplifications = std::move(function);
  return *this;
}

Op& Op::identified(decltype(signature_terms) function) {
  signature_terms = std::move(function);
  return *this;
}

Op& Op::titled(std::string phrase) {
  title_phrase = std::move(phrase);
  return *this;
}

Op& Op::has_one_result() {
  return counts_results([](const Statement&, const Checker&) { return size_t{1}; });
}

Op& Op::wraps(WrapperHooks hooks) {
  wrapper = std::move(hooks);
  return *this;
}

Op& Op::not_in_signatures() {
  return identified([](const Statement&, const Program&) { return std::vector<std::string>(); });
}

std::optional<size_t> Op::find_param(std::string_view param) const {
  for (size_t i = 0; i < params.size(); ++i) {
    if (params[i].name == param) return i;
  }
  return std::nullopt;
}

size_t Op::index_of(std::string_view param) const {
  if (const auto index = find_param(param)) return *index;
  throw std::logic_error(name + " has no parameter " + std::string(param));
}

std::string signature(const Op& op) {
  const auto describe = [](const Param& param) {
    return param.default_value ? param.name + "=" + to_string(*param.default_value) : param.name;
  };
  return op.name + "(" + join(map_to_vector(op.params, describe)) + ")";
}

}  // namespace gradiff
