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
  // The fixed cost of compiling a graph, measured in the cost of one more op.
  double graph_in_ops = 8;
  // How many independent subgraphs share one compile, in an ordinary and in a batched program.
  int subgraphs = 1;
  int batched_subgraphs = 8;
  // A campaign sets a reduction aside after this long, so that one case cannot use all its time.
  double reduction_seconds = 60;
};

struct Backend {
  // The value of `--backend`.
  std::string_view name;
  // The value of `torch.compile(backend=...)`, if that is not `name`.
  std::string_view torch_alias = {};
  // The backend that does all the same work except for `stage`. Null for the simplest.
  const Backend* simpler = nullptr;
  // What gets the blame for a divergence that `simpler` does not show, as a phrase.
  std::string_view stage = {};
  WorkerSetup setup = WorkerSetup::kNone;
  BackendCost cost = {};
  // A cheaper backend that runs this one's graph passes but generates no code, or null.
  const Backend* passes_only = nullptr;

  // gradiff's own AOT engine compiles the program, and PyTorch does not.
  bool is_native = false;
  // It reads Inductor's modes and settings, and it needs a toolchain to build its kernels.
  bool is_inductor = false;
  // It traces the backward pass ahead of time, and so must assume that pass's autocast.
  bool traces_backward = true;
  // PyTorch's `CompilerBisector` can switch parts of it off.
  bool can_be_bisected = false;
  bool always_uses_cuda_graphs = false;
  // `gradiff doctor` compiles a small program with the backend. This is false for a backend that is
  // internal or that needs a GPU.
  bool is_tried_by_doctor = true;

  bool is_interpreted() const { return setup == WorkerSetup::kTritonInterpreter; }
};

// The records that commands choose when the user names no backend.
const Backend& default_backend();
const Backend& inductor_backend();
const Backend& native_backend();

// The backends that `gradiff doctor` tries, from the simplest up.
std::vector<const Backend*> builtin_backends();

// A name without a record is taken for a third party's backend that builds on AOTAutograd.
const Backend& backend_named(std::string_view name);

// The backends below `backend`, from the simplest up.
std::vector<const Backend*> simpler_backends(const Backend& backend);

// What `torch.compile` calls the backend of this name.
std::string_view name_in_torch(std::string_view backend);

}  // namespace gradiff
