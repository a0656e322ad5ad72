# Builds the native engines' CUDA kernels as a shared library, which gradiff loads at run time from
# beside its binary. No other part of gradiff needs the CUDA toolkit.
if(GRADIFF_CUDA AND NOT GRADIFF_SANITIZE)
  find_package(CUDAToolkit 12.0 QUIET)
  find_path(CUDNN_INCLUDE_DIR cudnn.h HINTS ${CUDAToolkit_INCLUDE_DIRS})
  find_library(CUDNN_LIBRARY cudnn HINTS ${CUDAToolkit_LIBRARY_DIR})
endif()
if(NOT (GRADIFF_CUDA AND CUDAToolkit_FOUND AND CUDAToolkit_NVCC_EXECUTABLE AND CUDNN_INCLUDE_DIR
        AND CUDNN_LIBRARY))
  message(STATUS "Not building the CUDA kernels, which need CUDA 12 or later with cuDNN")
  return()
endif()

set(CMAKE_CUDA_COMPILER "${CUDAToolkit_NVCC_EXECUTABLE}" CACHE FILEPATH "")
# The machine code for sm_80 also runs on sm_86 and sm_89. For GPUs newer than sm_90, the driver
# compiles the PTX that `90-virtual` embeds.
set(CMAKE_CUDA_ARCHITECTURES 80-real 90-real 90-virtual)
enable_language(CUDA)
# CMake before 3.25.2 does not know nvcc's flag for C++20.
set(CMAKE_CUDA20_STANDARD_COMPILE_OPTION -std=c++20)
set(CMAKE_CUDA20_EXTENSION_COMPILE_OPTION -std=c++20)

set(folder "${PROJECT_SOURCE_DIR}/runtime/native/cuda")
add_library(gradiff_cuda MODULE "${folder}/plans.cpp" "${folder}/module/blas.cpp"
            "${folder}/module/dnn.cpp" "${folder}/module/elements.cu" "${folder}/module/kernels.cpp")
target_include_directories(gradiff_cuda PRIVATE "${PROJECT_SOURCE_DIR}")
target_include_directories(gradiff_cuda SYSTEM PRIVATE "${CUDNN_INCLUDE_DIR}")
target_compile_options(gradiff_cuda PRIVATE
                       $<$<COMPILE_LANGUAGE:CUDA>:--expt-relaxed-constexpr>)
target_link_libraries(gradiff_cuda PRIVATE CUDA::cudart_static CUDA::cublas CUDA::cublasLt
                      "${CUDNN_LIBRARY}")
target_link_options(gradiff_cuda PRIVATE LINKER:--no-undefined)
