cmake_minimum_required(VERSION 3.22)
project(gradiff VERSION 0.1.0 LANGUAGES CXX)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()
set(CMAKE_CXX_FLAGS_RELEASE "-O2")

option(GRADIFF_TESTS "Build the tests and benchmarks" OFF)
option(GRADIFF_SANITIZE "Build with AddressSanitizer and UBSan" OFF)
option(GRADIFF_CUDA "Build the CUDA kernels, if there is a toolkit with cuDNN" ON)
option(GRADIFF_UNITY "Compile each folder as one unit, which makes a full build quicker" ON)
option(GRADIFF_WERROR "Treat warnings as errors" OFF)

if(GRADIFF_SANITIZE)
  set(CMAKE_CXX_FLAGS_RELEASE "-O1 -g1")
  add_compile_options(-fsanitize=address,undefined -fno-sanitize-recover=all -D_GLIBCXX_ASSERTIONS)
  add_link_options(-fsanitize=address,undefined)
else()
  set(GRADIFF_HOT_LOOP_FLAGS -O3 -fno-math-errno -fno-trapping-math -DEIGEN_NO_DEBUG)
endif()

find_program(CCACHE ccache)
if(CCACHE)
  # CCACHE_BASEDIR makes ccache use relative paths, so that other checkouts and the wheel's build
  # folder can reuse the cached object files.
  set(CMAKE_CXX_COMPILER_LAUNCHER env "CCACHE_BASEDIR=${PROJECT_SOURCE_DIR}" "${CCACHE}")
  set(CMAKE_CUDA_COMPILER_LAUNCHER ${CMAKE_CXX_COMPILER_LAUNCHER})
endif()

add_compile_options("$<$<COMPILE_LANGUAGE:CXX>:-Wall;-Wextra;-Wno-missing-field-initializers>"
                    $<$<AND:$<COMPILE_LANGUAGE:CXX>,$<BOOL:${GRADIFF_WERROR}>>:-Werror>)
# These two warnings are off because g++ 12 raises them inside the standard library's own string and
# variant code.
add_compile_options("$<$<COMPILE_LANG_AND_ID:CXX,GNU>:-Wno-restrict;-Wno-maybe-uninitialized>")

include(cmake/dependencies.cmake)
include(cmake/embed.cmake)
include(cmake/layers.cmake)
include(cmake/registry.cmake)

# Each source folder is built as one library, called a layer. A layer can include only its own
# headers and those of the layers that it links to.
gradiff_layer(support PUBLIC fmt::fmt PRIVATE gradiff::xxhash Boost::headers)
gradiff_layer(program PUBLIC gradiff_support)
gradiff_registry(program program/ops program/constructs)
gradiff_layer(generators PUBLIC gradiff_program)
gradiff_layer(runtime PUBLIC gradiff_program nlohmann_json::nlohmann_json Boost::headers
              PRIVATE Eigen3::Eigen ${CMAKE_DL_LIBS})
# -Wstringop-overread is off for these files, because g++ 12 raises it inside Boost's small_vector.
set_source_files_properties(runtime/native/eager/interpreter.cpp runtime/native/ops/definitions.cpp
                            PROPERTIES COMPILE_OPTIONS $<$<CXX_COMPILER_ID:GNU>:-Wno-stringop-overread>)
# These files hold the hot numeric loops. Their flags let the compiler vectorise the loops, but
# allow no optimisation that would change a floating-point result.
set_source_files_properties(runtime/native/cpu/kernels.cpp runtime/native/cpu/loops.cpp runtime/array.cpp
                            PROPERTIES COMPILE_OPTIONS "${GRADIFF_HOT_LOOP_FLAGS}")
gradiff_layer(oracles PUBLIC gradiff_runtime)
gradiff_layer(triage PUBLIC gradiff_oracles)
gradiff_layer(fuzz PUBLIC gradiff_triage gradiff_generators PRIVATE gradiff::libfuzzer)
gradiff_layer(cli PUBLIC gradiff_fuzz PRIVATE Boost::program_options)
target_compile_definitions(gradiff_cli PRIVATE GRADIFF_VERSION="${PROJECT_VERSION}")

# The fuzzer in tests/parsers replaces these files' objects by instrumented ones.
set_source_files_properties(support/text.cpp runtime/torch/replies.cpp triage/identify/cause_files.cpp
                            PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)

gradiff_embed(runtime runtime/torch/gradiff_worker runtime/torch/worker_files.h worker_files)
gradiff_embed(runtime runtime/torch/triton_on_cpu runtime/torch/worker_files.h triton_on_cpu_files)
gradiff_embed(triage triage/assets triage/assets.h triage_assets)
gradiff_embed(triage corpus/findings triage/identify/known_causes.h catalogue_files)
# These three folders are built with only -O1. They are the slowest to compile, and at run time
# their code mostly waits for PyTorch or for files.
foreach(layer triage fuzz cli)
  target_compile_options(gradiff_${layer} PRIVATE -O1)
endforeach()

add_executable(gradiff cli/main.cpp)
target_link_libraries(gradiff PRIVATE gradiff_cli)

include(cmake/cuda.cmake)
include(cmake/install.cmake)

if(GRADIFF_TESTS)
  enable_testing()
  add_subdirectory(tests)
  add_subdirectory(bench)
endif()
