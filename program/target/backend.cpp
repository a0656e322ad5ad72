#include "program/target/backend.h"

#include <algorithm>
#include <array>
#include <functional>

#include "support/containers.h"

namespace gradiff {
namespace {

constexpr Backend kEager{
    .name = "eager", .stage = "Dynamo's tracing", .share_of_all = 0.03, .traces_backward = false};

constexpr Backend kAotEager{
    .name = "aot_eager", .simpler = &kEager, .stage = "AOTAutograd", .share_of_all = 0.08};

constexpr Backend kDecomposed{.name = "aot_eager_decomp_partition",
                              .simpler = &kAotEager,
                              .stage = "Inductor's decompositions or the partitioner",
                              .share_of_all = 0.04,
                              .can_be_bisected = true};

// gradiff's worker registers this backend, which runs the graph that Inductor's passes leave op by
// op. It only shows where to look: a divergence counts once Inductor itself shows it.
constexpr Backend kInductorPasses{.name = "inductor_passes",
                                  .simpler = &kDecomposed,
                                  .stage = "Inductor's passes",
                                  .is_tried_by_doctor = false};

constexpr Backend kInductor{.name = "inductor",
                            .simpler = &kDecomposed,
                            .stage = "Inductor's passes or code generation",
                            .cost = {.subgraphs = 3, .reduction_seconds = 120},
                            .share_of_all = 0.55,
                            .passes_only = &kInductorPasses,
                            .is_inductor = true,
                            .can_be_bisected = true};

constexpr Backend kInductorTriton{.name = "inductor_triton",
                                  .torch_alias = kInductor.name,
                                  .simpler = &kInductor,
                                  .stage = "Inductor's Triton code or its choices for a GPU",
                                  .setup = WorkerSetup::kTritonInterpreter,
                                  .cost = {.graph_in_ops = 1, .batched_subgraphs = 2},
                                  .share_of_all = 0.3,
                                  .is_inductor = true,
                                  .can_be_bisected = true};

constexpr Backend kCudaGraphs{.name = "cudagraphs",
                              .simpler = &kDecomposed,
                              .stage = "the recording or replay of CUDA graphs",
                              .always_uses_cuda_graphs = true,
                              .is_tried_by_doctor = false};

constexpr Backend kNative{.name = "native", .cost = {.batched_subgraphs = 1}, .is_native = true};

constexpr Backend kThirdParty{.name = "", .simpler = &kDecomposed, .stage = "that backend"};

constexpr std::array kBackends{&kEager,    &kAotEager,       &kDecomposed, &kInductorPasses,
                               &kInductor, &kInductorTriton, &kCudaGraphs, &kNative};

}  // namespace

const Backend& default_backend() { return kAotEager; }
const Backend& inductor_backend() { return kInductor; }
const Backend& interpreted_backend() { return kInductorTriton; }
const Backend& native_backend() { return kNative; }

std::vector<const Backend*> builtin_backends() {
  return filter(std::vector(kBackends.begin(), kBackends.end()),
                std::mem_fn(&Backend::is_tried_by_doctor));
}

const Backend& backend_named(std::string_view name) {
  const auto* found = std::ranges::find(kBackends, name, &Backend::name);
  return found == kBackends.end() ? kThirdParty : **found;
}

std::vector<const Backend*> simpler_backends(const Backend& backend) {
  std::vector<const Backend*> below;
  for (const Backend* each = backend.simpler; each != nullptr; each = each->simpler)
    below.insert(below.begin(), each);
  return below;
}

std::string_view name_in_torch(std::string_view backend) {
  const std::string_view alias = backend_named(backend).torch_alias;
  return alias.empty() ? backend : alias;
}

}  // namespace gradiff
