find_package(GTest REQUIRED)
find_package(rapidcheck REQUIRED)
include(GoogleTest)

file(GLOB_RECURSE unit_sources CONFIGURE_DEPENDS support/*.cpp program/*.cpp generators/*.cpp oracles/*.cpp
     triage/*.cpp fuzz/*.cpp runtime/native/*.cpp)
list(FILTER unit_sources EXCLUDE REGEX "/kernels_test\\.cpp$")
file(GLOB torch_sources CONFIGURE_DEPENDS runtime/*.cpp)

function(gradiff_test name)
  add_executable(${name} ${ARGN})
  target_include_directories(${name} PRIVATE .)
  target_compile_definitions(${name} PRIVATE GRADIFF_SOURCE_DIR="${PROJECT_SOURCE_DIR}")
  # Tests wait on the libraries and on PyTorch, never on their own code.
  target_compile_options(${name} PRIVATE -O0)
  target_link_libraries(${name} PRIVATE gradiff_fuzz GTest::gmock GTest::gtest_main rapidcheck)
endfunction()

# These share one PyTorch, so they run as one process.
gradiff_test(torch_tests ${torch_sources})
add_test(NAME torch_tests COMMAND torch_tests)
set_tests_properties(torch_tests PROPERTIES LABELS torch)

gradiff_test(unit_tests ${unit_sources})
gtest_discover_tests(unit_tests PROPERTIES LABELS unit TIMEOUT 300 DISCOVERY_MODE PRE_TEST)

# Apart, so that scripts/gpu-check can carry it. The CUDA module is looked for beside the binary.
gradiff_test(kernel_tests runtime/native/kernels_test.cpp)
set_target_properties(kernel_tests PROPERTIES RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}")
gtest_discover_tests(kernel_tests PROPERTIES LABELS unit DISCOVERY_MODE PRE_TEST)

add_subdirectory(parsers)

# The command line and the worker, tested from Python with the PyTorch that scripts/setup chose.
file(GLOB python_tests CONFIGURE_DEPENDS cli/test_*.py runtime/test_*.py)
foreach(file IN LISTS python_tests)
  cmake_path(GET file STEM name)
  add_test(NAME ${name} COMMAND sh -c [[exec "$GRADIFF_PYTHON" "$0" "$1"]]
           "${CMAKE_CURRENT_SOURCE_DIR}/run_unittest.py" "${file}")
  set_tests_properties(${name} PROPERTIES LABELS torch SKIP_RETURN_CODE 77 ENVIRONMENT
    "GRADIFF=$<TARGET_FILE:gradiff>;BUILT_BY=${CMAKE_CXX_COMPILER};PYTHONPATH=${PROJECT_SOURCE_DIR}/runtime/torch")
endforeach()

add_test(NAME corpus COMMAND gradiff replay "${PROJECT_SOURCE_DIR}/corpus")
set_tests_properties(corpus PROPERTIES LABELS torch COST 1000)
