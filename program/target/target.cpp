#include "program/target/target.h"

#include "support/text.h"

namespace gradiff {

std::string Target::device_in_python() const {
  return picks_device ? "device" : python_quote(name_of(device));
}

std::string Target::backend_in_python() const {
  const std::string name = python_quote(name_in_torch(backend));
  return module_of_backend(backend).empty() ? name : "pkgutil.resolve_name(" + name + ")";
}

std::optional<Target> passes_only_target(Target target) {
  const Backend* passes_only = target.backend_record().passes_only;
  if (passes_only == nullptr) return std::nullopt;
  target.backend = passes_only->name;
  return target;
}

Target with_quick_build(Target target) {
  target.quick_build = target.is_inductor() && !target.generates_triton() && !target.exports();
  return target;
}

}  // namespace gradiff
