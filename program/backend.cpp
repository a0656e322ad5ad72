#include "program/backend.h"

#include <array>

namespace gradiff {

std::span<const Backend> builtin_backends() {
  static constexpr std::array<Backend, 5> kBackends{{
      {"eager", "Dynamo's tracing"},
      {"aot_eager", "AOTAutograd"},
      {"aot_eager_decomp_partition", "Inductor's decompositions or the partitioner"},
      {kInductorBackend, "Inductor's passes or code generation"},
      {kTritonBackend, "Inductor's Triton code or its choices for a GPU"},
  }};
  return kBackends;
}

bool is_inductor(std::string_view backend) {
  return backend == kInductorBackend || backend == kTritonBackend;
}

std::string_view name_in_torch(std::string_view backend) {
  return is_inductor(backend) ? kInductorBackend : backend;
}

}  // namespace gradiff
