// Loads the CUDA kernels from a shared library, so that gradiff itself runs without CUDA.
#include <dlfcn.h>
#include <fmt/core.h>

#include "runtime/native/core/kernels.h"
#include "support/error.h"
#include "support/files.h"

namespace gradiff::native {

std::unique_ptr<Kernels> make_cuda_kernels() {
  constexpr const char* kName = "libgradiff_cuda.so";
  // The CUDA library is beside the binary in a build folder, and under lib/gradiff once installed.
  Path file = own_binary().parent_path() / kName;
  if (!std::filesystem::exists(file)) file = own_binary().parent_path() / "../lib/gradiff" / kName;
  if (!std::filesystem::exists(file)) {
    throw EnvironmentError(
        "this gradiff was built without its CUDA kernels.\nBuild it where CUDA 12 or later and "
        "cuDNN are installed, or use --device cpu.");
  }
  // The library is never unloaded, because freeing a GPU buffer calls code inside it.
  void* module = ::dlopen(file.c_str(), RTLD_NOW | RTLD_LOCAL);
  void* create = module == nullptr ? nullptr : ::dlsym(module, "gradiff_create_cuda_kernels");
  if (create == nullptr) {
    throw EnvironmentError(fmt::format(
        "cannot load the CUDA kernels: {}\nPut cuBLAS and cuDNN on LD_LIBRARY_PATH, or use "
        "--device cpu.",
        ::dlerror()));
  }
  return std::unique_ptr<Kernels>(reinterpret_cast<Kernels* (*)()>(create)());
}

}  // namespace gradiff::native
