#include "runtime/native/ops/definitions.h"

#include "program/ir/autocast_policy.h"
#include "program/language/args.h"
#include "program/language/rules.h"

namespace gradiff::native {
namespace {

// Returns the dtype to which autocast casts the operands of `op`, or nothing if autocast is off or
// leaves this op alone.
std::optional<DType> autocast_dtype(const Op& op, const Tape& tape, const Arguments::All& all) {
  const Autocast lower = tape.modes.autocast();
  const Cast policy = op.cast_on(tape.device());
  if (!lower || policy == Cast::kKeep) return std::nullopt;
  bool widest_is_f32 = false;
  for (const Arguments::Argument& argument : all) {
    for (const Var tensor : argument.tensors) {
      widest_is_f32 |= is_autocast_eligible(tensor->dtype) && tensor->dtype != lower;
    }
  }
  const bool widened = policy == Cast::kFloat32 || (policy == Cast::kWidest && widest_is_f32);
  return widened ? DType::kF32 : *lower;
}

}  // namespace

Arguments::Arguments(const Op& op, Tape& tape, All arguments)
    : op_(op), tape_(tape), all_(std::move(arguments)) {
  const std::optional<DType> dtype = autocast_dtype(op, tape, all_);
  if (!dtype) return;
  for (Argument& argument : all_) {
    for (Var& tensor : argument.tensors) {
      if (is_autocast_eligible(tensor->dtype)) tensor = tape.autocast_to(tensor, *dtype);
    }
  }
}

std::span<const Var> Arguments::tensors(std::string_view param) const {
  const auto& found = all_[op_.index_of(param)].tensors;
  return {found.data(), found.size()};
}

Dims Arguments::integers(std::string_view param, size_t count) const {
  Dims values;
  for (const Value& item : value(param).items()) {
    if (values.size() == values.capacity()) throw Unsupported("lists this long");
    values.push_back(static_cast<int>(item.as<int64_t>()));
  }
  if (values.size() == 1) values.assign(count, int{values[0]});
  return values;
}

DType Arguments::dtype_or(std::string_view param, DType otherwise) const {
  return floating(has(param) ? find_dtype(value(param).word()).value() : otherwise);
}

int Arguments::dim(std::string_view param) const { return wrap_dim(integer(param), x().rank()); }

Axes Arguments::axes() const {
  Axes axes = 0;
  for (const int dim : integers("dim")) axes |= axis_bit(wrap_dim(dim, x().rank()));
  return axes == 0 ? axes_from(x(), 0) : axes;
}

DType Arguments::common_dtype(std::initializer_list<std::string_view> params) const {
  Promotion promotion;
  for (const std::string_view param : params) {
    for (const Var tensor : tensors(param)) promotion.add_tensor(tensor->dtype, tensor.rank());
    if (has(param) && !is_tensor(param)) promotion.add_number(value(param));
  }
  return promotion.result();
}

DType floating(DType dtype) {
  if (!kCommonDTypes.has(dtype)) throw Unsupported(std::string(torch_name(dtype)));
  if (!is_float(dtype)) throw Unsupported("arithmetic on integers and bools");
  return dtype;
}

void Definitions::add(std::string_view op, Definition definition) {
  by_op_.emplace(&op_named(op), std::move(definition));
}

void Definitions::add_fused(std::string_view op, std::function<Var(Var, const Arguments&)> wide) {
  add(op, [wide = std::move(wide)](const Arguments& a) {
    const DType dtype = floating(a.x()->dtype);
    return cast(wide(widen(a.x()), a), dtype);
  });
}

const Definition* Definitions::find(const Op& op) const {
  const auto found = by_op_.find(&op);
  return found == by_op_.end() ? nullptr : &found->second;
}

const Definitions& definitions() {
  static const Definitions all = [] {
    Definitions d;
    for (const auto define : {define_pointwise, define_reductions, define_norms, define_losses,
                              define_products, define_windows, define_views}) {
      define(d);
    }
    return d;
  }();
  return all;
}

}  // namespace gradiff::native
