#include "triage/report/repro.h"

#include <fmt/core.h>

#include "program/check/checker.h"
#include "runtime/torch/standalone.h"
#include "support/containers.h"
#include "support/text.h"
#include "triage/report/title.h"
#include "triage/report/wording.h"

namespace gradiff {
namespace {

constexpr std::string_view kEager = "with torch.compiler.set_stance(\"force_eager\"):\n    ";

constexpr std::string_view kFloat64Mode = R"(
class Float64(torch.overrides.TorchFunctionMode):
    def __torch_function__(self, func, types, args=(), kwargs=None):
        result = func(*args, **(kwargs or {}))
        is_float = isinstance(result, torch.Tensor) and result.is_floating_point()
        if not is_float or result.dtype == torch.float64:
            return result
        if result.is_leaf:
            return result.detach().double().requires_grad_(result.requires_grad)
        return result.double()

)";

// Writes the last lines of a repro script, which run the program in eager and compiled and test
// whether the divergence is still there. It has one overload for each type of test in `Witness`.
class Ending {
 public:
  Ending(const Divergence& divergence, std::string tensor, const Target& target,
         const ReproOptions& options)
      : divergence_(divergence), tensor_(std::move(tensor)), target_(target), options_(options) {}

  std::string operator()(const witness::Element& element) const {
    const std::string index = element.index.empty() ? "" : to_string(element.index);
    return both_tensors() +
           fmt::format(
               "eager, compiled = eager{0}.item(), compiled{0}.item()\n"
               "print(f\"{1}{0}: eager {{eager}}, compiled {{compiled}}\")\n",
               index, divergence_.label) +
           (element.bound > 0 ? fmt::format("sys.exit(not abs(compiled - eager) <= {:.3g})  # "
                                            "rounding stays within this\n",
                                            element.bound)
                              : "sys.exit(eager != compiled and repr(eager) != repr(compiled))\n");
  }
  std::string operator()(const witness::Scale& scale) const {
    return in_bulk("((compiled - eager) * eager.sign()).sum().abs() / eager.abs().sum()",
                   scale.bound);
  }
  std::string operator()(const witness::Distance& distance) const {
    return in_bulk("(compiled - eager).norm() / eager.norm()", distance.bound);
  }
  std::string operator()(const witness::Precision& precision) const {
    const std::string_view dtype = torch_name(precision.dtype);
    return observed(fmt::format("    t = {}\n"
                                "    return not (t - t.to(torch.{})).nan_to_num().any()\n",
                                tensor_, dtype),
                    fmt::format("{} is rounded to {}", divergence_.label, dtype));
  }
  std::string operator()(const witness::Property& property) const {
    return observed(fmt::format("    t = run()\n    return {}\n", property.expression),
                    divergence_.label + property.expression.substr(1));
  }
  std::string operator()(const witness::Alias& alias) const {
    return observed("    return torch._C._is_alias_of(*run())\n",
                    fmt::format("{} shares memory with {}", divergence_.label, alias.other));
  }
  std::string operator()(const witness::State& state) const {
    const bool picks_device = target_.picks_device || target_.is_interpreted();
    const std::string expression =
        picks_device ? replace_all(state.expression, "\"cpu\"", "device") : state.expression;
    return observed(fmt::format("    try:\n        run()\n    except Exception as error:\n        "
                                "print(error)\n    return {}\n",
                                expression),
                    "state afterwards");
  }
  std::string operator()(const witness::Outcome& outcome) const {
    if (outcome.eager_fails) {
      return observed(
          "    try:\n        run()\n    except Exception as error:\n        print(error)\n        "
          "return True\n    return False\n",
          "raises");
    }
    return fmt::format("\n{}run()\nprint(\"eager is fine\", flush=True)\n{}run()\n", kEager,
                       divergence_.kind == DivergenceKind::kHang
                           ? "__import__(\"faulthandler\").dump_traceback_later(180, exit=True)\n"
                           : "");
  }
  std::string operator()(const witness::CustomOpCheck& check) const {
    return fmt::format(
        "\n\n# The rest repeats each call of the op, and checks it.\n{}\n\n"
        "{}calls = record_calls(run, [{}])\n"
        "faults = [fault for call in calls if (fault := {}(call))]\n"
        "print(faults[0] if faults else \"the op passes the check\")\nsys.exit(bool(faults))\n",
        custom_op_check_source(check.function), kEager, python_quote(check.op), check.function);
  }

 private:
  std::string both_tensors() const {
    const std::string tensor = tensor_ + "\n";
    std::string text = options_.with_same ? std::string(kFloat64Mode) : "\n";
    text += fmt::format("{0}eager = {1}compiled = {1}", kEager, tensor);
    if (!options_.with_same) return text;
    return text + fmt::format(
                      "with torch.compiler.set_stance(\"force_eager\"), Float64():\n    exact = {}"
                      "print(\"torch._dynamo.utils.same:\", torch._dynamo.utils.same(eager, "
                      "compiled, exact))\n",
                      tensor);
  }

  std::string in_bulk(std::string_view measure, double bound) const {
    return both_tensors() +
           fmt::format(
               "finite = eager.isfinite() & compiled.isfinite()\n"
               "eager, compiled = eager[finite].double(), compiled[finite].double()\n"
               "error = ({}).item()\n"
               "print(f\"{}: compiled is {{error:.3g}} from eager\")\n"
               "sys.exit(error > {:.3g})  # rounding stays within this\n",
               measure, divergence_.label, bound);
  }

  static std::string observed(const std::string& body, const std::string& caption) {
    return fmt::format(
        "\ndef observe():\n{}\n{}eager = observe()\ncompiled = observe()\n"
        "print(f\"{}: eager {{eager}}, compiled {{compiled}}\")\nsys.exit(eager != compiled)\n",
        body, kEager, caption);
  }

  const Divergence& divergence_;
  std::string tensor_;
  const Target& target_;
  const ReproOptions& options_;
};

// Returns Python that runs the program and gives the labelled tensor as the oracle sees it, which
// is with real and imaginary parts in a last dim, and with float8 widened.
std::string values_of(const Program& program, const std::string& label) {
  std::string tensor = "run()";
  const Checker finished = check(program);
  const Name name = label.substr(0, label.find('.'));
  if (!contains(finished.visible_tensors(), name)) return tensor;
  if (is_complex(finished.tensor(name).dtype))
    return "torch.view_as_real(" + tensor + ".resolve_conj())";
  return is_float8(finished.tensor(name).dtype) ? tensor + ".float()" : tensor;
}

std::string docstring(const Program& program, const Target& target, const Explanation& explanation,
                      const ReproOptions& options) {
  // The repro's docstring does not say which run gradiff's native engine agrees with, because that
  // means nothing to someone who has only the script.
  Explanation brief = explanation;
  brief.native_agrees_with.clear();
  std::vector<std::string> paragraphs = in_words(brief);
  paragraphs.push_back(fmt::format(
      "Found by gradiff with {}. Exits 1 while the divergence is there.{}", options.seen_on,
      target.is_interpreted() ? " It uses a GPU if there is one, and the interpreter if not."
                              : ""));
  constexpr size_t kWidth = 97;
  std::string text = wrap(printable(title_of(program, target, explanation)), kWidth) + "\n\n";
  for (const std::string& paragraph : paragraphs) text += wrap(printable(paragraph), kWidth) + "\n";
  // Backslashes and quotes are escaped, because an exception's message could otherwise end the
  // docstring and inject code.
  return R"(""")" + replace_all(replace_all(text, "\\", "\\\\"), R"(""")", R"(\"\"\")") +
         "\"\"\"\n";
}

}  // namespace

std::string write_repro(const Program& program, const Target& target,
                        const Explanation& explanation, const ReproOptions& options) {
  const Divergence& divergence = explanation.judgement.divergence.value();
  std::vector<std::string> labels;
  if (!divergence.label.empty()) labels.push_back(divergence.label);
  if (const auto* alias = std::get_if<witness::Alias>(&divergence.witness))
    labels.push_back(alias->other);
  Target stated = target;
  // A custom op is checked in eager, so its script need not carry Triton's interpreter.
  if (divergence.symptom.blames_custom_op()) stated.backend = default_backend().name;
  // The interpreter takes a thousand lines, which a repro carries only if it needs them.
  if (stated.is_interpreted() && !explanation.first_backend.empty())
    stated.backend = explanation.first_backend;
  stated.omits_seed = !explanation.draws_random;
  if (options.with_same && (stated.omits_seed || !uses(program, Trait::kRandom)))
    stated.settings.push_back({"torch._inductor.config.fallback_random", "True"});
  const std::string ending =
      std::visit(Ending(divergence, values_of(program, divergence.label), stated, options),
                 divergence.witness);
  const bool lacks_sys = target.imports.empty() && ending.find("sys.") != std::string::npos;
  return docstring(program, stated, explanation, options) + (lacks_sys ? "import sys\n" : "") +
         standalone_script(program, stated, ending, labels);
}

}  // namespace gradiff
