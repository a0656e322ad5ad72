#pragma once

#include <span>
#include <string_view>

namespace gradiff {

inline constexpr std::string_view kInductorBackend = "inductor";
// Inductor as it compiles for a GPU, with its kernels run in Triton's interpreter on the CPU.
inline constexpr std::string_view kTritonBackend = "inductor_triton";

struct Backend {
  std::string_view name;
  // What it adds to the backends before it, as a phrase.
  std::string_view stage;
};

// PyTorch's own backends, from the simplest up.
std::span<const Backend> builtin_backends();

bool is_inductor(std::string_view backend);

// What `torch.compile` calls the backend.
std::string_view name_in_torch(std::string_view backend);

}  // namespace gradiff
