#include "runtime/native/core/primitives.h"
#include "program/ir/autocast_policy.h"

namespace gradiff::native {
namespace {

using scalar::Part;

struct Evaluation {
  Kernels& kernels;
  const KernelOptions& options;
  const Operands& operands;
  Buffer out;

  const Buffer& operator[](size_t index) const { return operands[index]->buffer; }
};

// Each primitive has three overloaded functions below: `aten` names the ATen op that it resembles,
// `run` calls its kernel, and `back` computes an operand's gradient. A primitive that is never
// differentiated has no `back`.

std::string_view aten(const Placeholder&) { return "clone"; }
void run(const Placeholder&, const Evaluation&) {
  throw std::logic_error("an input was evaluated");
}

std::string_view aten(const Ramp&) { return "full"; }
void run(const Ramp& ramp, const Evaluation& e) { e.kernels.ramp(ramp.start, ramp.step, e.out); }

std::string_view aten(const Convert&) { return "_to_copy"; }
void run(const Convert&, const Evaluation& e) { e.kernels.convert(e[0], e.out); }
RawTensor back(const Convert&, size_t, const Pullback& p) { return p.gradient; }

std::string_view aten(const Reshape&) { return "clone"; }
RawTensor back(const Reshape&, size_t, const Pullback& p) {
  return p.executor.apply({Reshape{}, *p.operands[0]}, {p.gradient});
}

std::string_view aten(const Map& map) { return scalar::All::traits(map.function).aten; }
void run(const Map& map, const Evaluation& e) {
  const bool is_derivative = map.part != Part::kValue;
  const bool has_y = e.operands.size() == (is_derivative ? 3 : 2);
  e.kernels.map(map, e[0], has_y ? &e[1] : nullptr,
                is_derivative ? &e.operands.back()->buffer : nullptr, e.out);
}
RawTensor back(Map map, size_t operand, const Pullback& p) {
  if (map.function == kPlainSum.function && (operand == 0 || map.a == 1)) return p.gradient;
  Operands operands = p.operands;
  const scalar::Reads reads = scalar::All::traits(map.function).reads;
  if (reads != scalar::Reads::kOperand) {
    operands = {reads == scalar::Reads::kResult ? p.result : p.gradient};
  }
  operands.push_back(p.gradient);
  map.part = operand == 0 ? Part::kByX : Part::kByY;
  return p.executor.apply({map, *p.gradient}, operands);
}

std::string_view aten(const Accumulate&) { return "add"; }
void run(const Accumulate&, const Evaluation& e) {
  e.kernels.map(kPlainSum, e[0], &e[1], nullptr, e.out);
}

std::string_view aten(const Gather&) { return "clone"; }
void run(const Gather& gather, const Evaluation& e) {
  e.kernels.gather(gather.layout, e[0], e.out);
}
RawTensor back(const Gather& gather, size_t, const Pullback& p) {
  return p.executor.apply({Scatter{gather.layout}, *p.operands[0]}, {p.gradient});
}

std::string_view aten(const Scatter& scatter) {
  return scatter.combine == Combine::kSum ? "sum" : "amax";
}
void run(const Scatter& scatter, const Evaluation& e) {
  e.kernels.scatter(scatter.layout, scatter.combine, e[0], e.out);
}
RawTensor back(const Scatter& scatter, size_t, const Pullback& p) {
  Executor& executor = p.executor;
  const auto spread = [&](const RawTensor& raw) {
    return executor.apply({Gather{scatter.layout}, *p.operands[0]}, {raw});
  };
  if (scatter.combine == Combine::kSum) return spread(p.gradient);
  // Elements that tie for the maximum share its gradient equally, as in `torch.amax`.
  const auto map = [&](MapSpec spec, const RawTensor& x, const RawTensor& y) {
    return executor.apply({Map{spec}, *x}, {x, y});
  };
  using scalar::All;
  const RawTensor is_max =
      map({All::id_of<scalar::Compare>(), Part::kValue, scalar::Compare::kEqual}, p.operands[0],
          spread(p.result));
  const RawTensor ties = executor.apply({Scatter{scatter.layout}, *p.result}, {is_max});
  const RawTensor share = map({All::id_of<scalar::Div>()}, p.gradient, ties);
  return map({All::id_of<scalar::Mul>()}, spread(share), is_max);
}

std::string_view aten(const Product&) { return "mm"; }
void run(const Product& product, const Evaluation& e) {
  e.kernels.product(product, e.options, e[0], e[1], e.operands.size() > 2 ? &e[2] : nullptr, e.out);
}
RawTensor back(const Product& s, size_t operand, const Pullback& p) {
  Type type = *p.operands[operand];
  if (operand == 2) {
    return p.executor.apply({Scatter{broadcasting({s.n}, {s.m, s.n})}, type}, {p.gradient});
  }
  if (p.autocast && s.gradient_is_autocast && is_autocast_eligible(type.dtype)) {
    type.dtype = *p.autocast;
  }
  const RawTensor g = p.executor.convert(p.gradient, type.dtype);
  const RawTensor other = p.executor.convert(p.operands[1 - operand], type.dtype);
  const auto times = [&](ProductSpec spec, const RawTensor& left, const RawTensor& right) {
    return p.executor.apply({Product{spec}, type}, {left, right});
  };
  if (operand == 0) {
    return s.transpose_left ? times({s.batch, s.k, s.m, s.n, s.transpose_right, true}, other, g)
                            : times({s.batch, s.m, s.k, s.n, false, !s.transpose_right}, g, other);
  }
  return s.transpose_right ? times({s.batch, s.n, s.k, s.m, true, s.transpose_left}, g, other)
                           : times({s.batch, s.k, s.n, s.m, !s.transpose_left, false}, other, g);
}

std::string_view aten(const Convolution&) { return "convolution"; }
void run(const Convolution& convolution, const Evaluation& e) {
  e.kernels.convolve(convolution.spec, convolution.wanted, e.options, e[0], e[1], e.out);
}
// Computes the gradient of a convolution's input (operand 0) or weight (operand 1). It ignores
// autocast, because PyTorch's autocast does not cast `convolution_backward`.
RawTensor back(const Convolution& convolution, size_t operand, const Pullback& p) {
  const auto wanted = operand == 0 ? ConvolutionPart::kInput : ConvolutionPart::kWeight;
  return p.executor.apply({Convolution{convolution.spec, wanted}, *p.operands[operand]},
                          {p.operands[1 - operand], p.gradient});
}

}  // namespace

RawTensor Executor::convert(const RawTensor& raw, DType dtype) {
  return raw->dtype == dtype ? raw : apply({Convert{}, {dtype, raw->shape}}, {raw});
}

RawTensor Executor::accumulate(const RawTensor& sum, const RawTensor& more) {
  if (!sum || !more) return sum ? sum : more;
  return apply({Accumulate{}, *sum}, {sum, more});
}

Buffer evaluate(const Call& call, const Operands& operands, DType stored, Kernels& kernels,
                const KernelOptions& options) {
  return std::visit(
      [&]<class T>(const T& primitive) {
        if constexpr (std::is_same_v<T, Reshape>) {
          return operands[0]->buffer;
        } else {
          Evaluation evaluation{kernels, options, operands,
                                kernels.allocate(stored, count_of(call.result.shape))};
          run(primitive, evaluation);
          return std::move(evaluation.out);
        }
      },
      call.primitive);
}

RawTensor gradient(const Call& call, size_t operand, const Pullback& pullback) {
  return std::visit(
      [&](const auto& primitive) -> RawTensor {
        if constexpr (requires { back(primitive, operand, pullback); }) {
          return back(primitive, operand, pullback);
        }
        throw std::logic_error("a primitive without a gradient was differentiated");
      },
      call.primitive);
}

std::string_view aten_name(const Call& call) {
  return std::visit([](const auto& primitive) { return aten(primitive); }, call.primitive);
}

}  // namespace gradiff::native
