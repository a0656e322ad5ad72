#include "program/target/backend.h"

#include <algorithm>
#include <array>
#include <functional>

#include "support/containers.h"

namespace gradiff {
namespace {

constexpr Backend kEager{.name = "eager",
                         .stage = "Dynamo's tracing",
                         .short_stage = "Dynamo",
                         .stage_key = "dynamo",
                         .share_of_all = 0.03,
                         .traces_backward = false};

constexpr Backend kAotEager{.name = "aot_eager",
                            .simpler = &kEager,
                            .stage = "AOTAutograd",
                            .short_stage = "AOTAutograd",
                            .stage_key = "aot_autograd",
                            .share_of_all = 0.08,
                            .has_parts = true};

constexpr Backend kDecomposed{.name = "aot_eager_decomp_partition",
                              .simpler = &kAotEager,
                              .stage = "Inductor's decompositions or the partitioner",
                              .short_stage = "decompositions",
                              .stage_key = "decompositions",
                              .share_of_all = 0.04,
                              .has_parts = true};

// gradiff's worker registers this backend, which runs the graph that Inductor's passes leave op by
// op. It only shows where to look: a divergence counts once Inductor itself shows it.
constexpr Backend kInductorPasses{.name = "inductor_passes",
                                  .simpler = &kDecomposed,
                                  .stage = "Inductor's passes",
                                  .short_stage = "Inductor",
                                  .stage_key = "inductor",
                                  .is_tried_by_doctor = false};

constexpr Backend kInductor{.name = "inductor",
                            .simpler = &kDecomposed,
                            .stage = "Inductor's passes or code generation",
                            .short_stage = "Inductor",
                            .stage_key = "inductor",
                            .cost = {.subgraphs = 3, .reduction_seconds = 120},
                            .share_of_all = 0.55,
                            .passes_only = &kInductorPasses,
                            .is_inductor = true,
                            .has_parts = true};

constexpr Backend kInductorTriton{.name = "inductor_triton",
                                  .torch_alias = kInductor.name,
                                  .simpler = &kInductor,
                                  .stage = "Inductor's Triton code or its choices for a GPU",
                                  .short_stage = "Inductor with Triton",
                                  .stage_key = "inductor",
                                  .setup = WorkerSetup::kTritonInterpreter,
                                  .cost = {.graph_in_ops = 1, .batched_subgraphs = 2},
                                  .share_of_all = 0.3,
                                  .is_inductor = true,
                                  .has_parts = true};

constexpr Backend kCudaGraphs{.name = "cudagraphs",
                              .simpler = &kDecomposed,
                              .stage = "the recording or replay of CUDA graphs",
                              .short_stage = "CUDA graphs",
                              .stage_key = "inductor",
                              .always_uses_cuda_graphs = true,
                              .is_tried_by_doctor = false};

constexpr Backend kExport{.name = "export",
                          .simpler = &kDecomposed,
                          .stage = "torch.export",
                          .short_stage = "torch.export",
                          .stage_key = "export",
                          .exports = true,
                          .traces_backward = false,
                          .is_tried_by_doctor = false};

constexpr Backend kAotInductor{
    .name = "aot_inductor",
    .simpler = &kInductor,
    .stage = "torch.export or AOTInductor",
    .short_stage = "AOTInductor",
    .stage_key = "export",
    .cost = {.graph_in_ops = 40, .subgraphs = 4, .reduction_seconds = 240},
    .is_inductor = true,
    .exports = true,
    .traces_backward = false,
    .is_tried_by_doctor = false};

constexpr Backend kNative{.name = "native", .cost = {.batched_subgraphs = 1}, .is_native = true};

// gradiff's worker registers this backend, which uses AOTAutograd with its default partitioner and
// settings, as third parties do. PyTorch's own backends use others, and so miss some of its bugs.
constexpr Backend kAotDefaults{.name = "aot_defaults",
                               .simpler = &kDecomposed,
                               .stage = "AOTAutograd with its default settings",
                               .short_stage = "AOTAutograd",
                               .stage_key = "aot_autograd",
                               .is_tried_by_doctor = false};

constexpr Backend kThirdParty{.name = "",
                              .simpler = &kAotDefaults,
                              .stage = "that backend",
                              .stage_key = "backend",
                              .is_third_party = true};

// PyTorch's further backends for debugging, such as `aot_ts`, vary between releases.
constexpr Backend kOtherOfPyTorch{
    .name = "", .simpler = &kDecomposed, .stage = "that backend", .stage_key = "backend"};

constexpr std::array kBackends{&kEager,       &kAotEager,       &kDecomposed, &kInductorPasses,
                               &kInductor,    &kInductorTriton, &kCudaGraphs, &kNative,
                               &kAotDefaults, &kExport,         &kAotInductor};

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
  if (found != kBackends.end()) return **found;
  const bool is_pytorchs = name.starts_with("aot_") || name.starts_with("eager_");
  return is_pytorchs && name.find(':') == std::string_view::npos ? kOtherOfPyTorch : kThirdParty;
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
