#pragma once

// What gradiff knows about each compiler that it can test. To add a backend, add a record to the
// list in backend.cpp. Other code reads the record's fields and never compares a backend's name.

#include <cstdint>
#include <string_view>
#include <vector>

namespace gradiff {

// What a PyTorch worker must switch on before it compiles with a backend.
enum class WorkerSetup : uint8_t {
  kNone,
  // Inductor writes Triton kernels for the CPU's tensors, and Triton's interpreter runs them.
  kTritonInterpreter,
};

// Estimates that decide how large a backend's programs are, and how long triage waits for it.
struct BackendCost {
  // The fixed time that compiling any graph takes, as a multiple of the time that each op adds.
  double graph_in_ops = 8;
  // How many independent subgraphs share one compile, in an ordinary and in a batched program.
  int subgraphs = 1;
  int batched_subgraphs = 8;
  // A campaign sets the reduction of a program aside after this many seconds, so that one
  // divergence cannot use up the campaign's time.
  double reduction_seconds = 60;
};

struct Backend {
  // The value of `--backend`.
  std::string_view name;
  // The value of `torch.compile(backend=...)`, if that is not `name`.
  std::string_view torch_alias = {};
  // The previous backend in the chain, which does all that this one does except for the compiler
  // stage named in `stage`. Null for the simplest backend.
  const Backend* simpler = nullptr;
  // A phrase for the compiler stage that this backend adds, such as "AOTAutograd". The stage is
  // blamed for a divergence that this backend shows and the next simpler backend does not.
  std::string_view stage = {};
  // A word or two for that stage in a finding's title.
  std::string_view short_stage = {};
  // The name of that stage in `finding.json`.
  std::string_view stage_key = {};
  WorkerSetup setup = WorkerSetup::kNone;
  BackendCost cost = {};
  // The backend's part of a campaign's time under `--backend all`, which leaves it out if this is
  // 0.
  double share_of_all = 0;
  // A cheaper backend that runs this one's graph passes but generates no code, or null.
  const Backend* passes_only = nullptr;

  // True if gradiff's native engine compiles the program instead of PyTorch.
  bool is_native = false;
  // True for a backend that gradiff has no record of. It may support only some ops.
  bool is_third_party = false;
  // True if the backend is Inductor, and so takes Inductor's modes and settings and needs a
  // toolchain to build its kernels.
  bool is_inductor = false;
  // True if `torch.export` captures the code in place of Dynamo. Such a backend gets no backward
  // pass, and its compiled code holds a copy of the weights.
  bool exports = false;
  // True if the backend traces the backward pass ahead of time, and so must assume the autocast
  // state under which that pass will run.
  bool traces_backward = true;
  // True if parts of this backend, such as decompositions, can be turned off to locate a bug.
  bool has_parts = false;
  bool always_uses_cuda_graphs = false;
  // `gradiff doctor` compiles a small program with the backend. This is false for a backend that is
  // internal or that needs a GPU.
  bool is_tried_by_doctor = true;

  bool is_interpreted() const { return setup == WorkerSetup::kTritonInterpreter; }
};

// The backend that commands use when the user names none, which is `aot_eager`.
const Backend& default_backend();
const Backend& inductor_backend();
const Backend& interpreted_backend();
const Backend& native_backend();

// The backends that `gradiff doctor` tries, from the simplest up.
std::vector<const Backend*> builtin_backends();

// Returns the record of the backend with this name. An unknown name gets a generic record for a
// third-party backend, which is assumed to build on AOTAutograd.
const Backend& backend_named(std::string_view name);

// Lists the backends that precede `backend` in the chain of compiler stages, simplest first.
std::vector<const Backend*> simpler_backends(const Backend& backend);

// What `torch.compile` calls the backend of this name.
std::string_view name_in_torch(std::string_view backend);

}  // namespace gradiff
